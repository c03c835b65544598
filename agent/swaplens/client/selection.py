"""Finds the incidents and pods that someone at a terminal asks about."""

import difflib
import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

from swaplens.api.incident_query import names_of, qualified
from swaplens.api.schema.top import Top, TopRow
from swaplens.model.identity.pods import Pod
from swaplens.model.incidents.schema import MemoryIncident
from swaplens.model.oom.incident import Incident
from swaplens.model.thresholds import RECENT_SECONDS

AnyIncident = TypeVar("AnyIncident", Incident, MemoryIncident)


def oldest_first(incidents: Iterable[AnyIncident]) -> list[AnyIncident]:
    """A kill of unknown time is from before the agent started."""
    return sorted(incidents, key=lambda each: each.time.timestamp() if each.time else -math.inf)


def latest(incidents: Sequence[AnyIncident]) -> AnyIncident:
    """Of incidents oldest first. A pod's pause process may fall just after the real victim."""
    before, last = incidents[:-1], incidents[-1]
    if before and last.time and last.pod and not last.container:
        cause = before[-1]
        is_same_moment = cause.time and last.time.timestamp() - cause.time.timestamp() < 1
        if is_same_moment and cause.container and cause.pod_uid == last.pod_uid:
            return cause
    return last


def rows_of(top: Top, pods: Iterable[Pod]) -> list[TopRow]:
    keys = {(pod.namespace, pod.name) for pod in pods}
    return [row for row in top.containers if (row.namespace, row.pod) in keys]


def counted_kills(top: Top, name: str | None, namespace: str | None, pods: Iterable[Pod]) -> int:
    """How many kills the metrics count for what was asked. `pods` are those that `name` means."""
    rows = [row for row in top.containers if namespace in (None, row.namespace)]
    if name is None:
        return sum(row.oom_kills for row in rows) if namespace else top.node.oom_kills
    container = name.split("/")[2] if name.count("/") == 2 else None
    rows = [row for row in rows_of(top, pods) if container in (None, row.container)]
    units = [u for u in top.units if name in (u.unit, u.unit.removesuffix(".service"))]
    return sum(row.oom_kills for row in rows) + sum(u.oom_kills for u in units if not namespace)


def incidents_named(
    incidents: list[AnyIncident], name: str, pods: Iterable[Pod]
) -> list[AnyIncident]:
    """By ID, pod, container or unit, or else by workload, unless a pod has that very name.

    A LeaderWorkerSet's workers are a StatefulSet named after the leader, which is paged for them.
    """
    if found := [each for each in incidents if name in names_of(each)]:
        return found
    found = [each for each in incidents if name in qualified(each.namespace, each.workload)]
    is_pod = bool(pods_named(pods, name))
    return [each for each in found if not is_pod or each.workload_kind == "StatefulSet"]


def has_the_latest(times: Iterable[float], pods: Iterable[Pod]) -> bool:
    """Whether a node's incidents, by their ends, are of its present pod or the one just before.

    After an older one, a pod of that name may have run and suffered on another node.
    """
    created = max((pod.created for pod in pods), default=0)
    return any(time >= created - RECENT_SECONDS for time in times)


def closest_name(name: str, pod_names: set[str]) -> str | None:
    """The pod that a mistyped name may mean."""
    bare = name.rpartition("/")[2]
    return next(iter(difflib.get_close_matches(bare, pod_names - {bare}, n=1)), None)


def pods_named(pods: Iterable[Pod], name: str) -> list[Pod]:
    return [pod for pod in pods if name in _pod_names(pod)]


def pods_of_workload(pods: Iterable[Pod], name: str) -> list[Pod]:
    return [pod for pod in pods if name in qualified(pod.namespace, pod.workload)]


def _pod_names(pod: Pod) -> set[str]:
    containers = {f"{pod.namespace}/{pod.name}/{spec.name}" for spec in pod.containers}
    return containers | qualified(pod.namespace, pod.name)
