"""The workload that a pod belongs to, as users name it."""

import re
from typing import NamedTuple

_CRON_RUN = re.compile(r"(.+)-(\d{8})", re.ASCII)
_LATEST_CRON_START = 7 * 86400


class WorkloadName(NamedTuple):
    kind: str
    name: str


def workload_of(
    *,
    pod: str,
    owner_kind: str = "",
    owner_name: str = "",
    template_hash: str = "",
    rollout_hash: str = "",
    created: float = 0.0,
) -> WorkloadName:
    """Follow the controlling owner one step up by its name, which needs no further API rights.

    The hashes are the labels `pod-template-hash` and `rollouts-pod-template-hash`.
    """
    if owner_kind in ("", "Node"):
        return WorkloadName("Pod", pod)
    if owner_kind == "ReplicaSet":
        for kind, suffix in (("Rollout", rollout_hash), ("Deployment", template_hash)):
            if suffix and owner_name.endswith(f"-{suffix}"):
                return WorkloadName(kind, owner_name.removesuffix(f"-{suffix}"))
    # A CronJob names each Job after the minute it was due. That tells it from "backup-20270102".
    run = _CRON_RUN.fullmatch(owner_name) if owner_kind == "Job" else None
    if run and -60 <= created - int(run[2]) * 60 < _LATEST_CRON_START:
        return WorkloadName("CronJob", run[1])
    return WorkloadName(owner_kind, owner_name)
