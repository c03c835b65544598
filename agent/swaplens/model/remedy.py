"""What limit mends a container that was killed or starved, and the command that sets it."""

import json
import math
import shlex
from collections.abc import Sequence

ROOM = 1.3  # A limit over what the container needs.
AFTER_KILL = 1.5
BLIND_STEP = 2  # Where nothing says how much is missing.
_MIB = 1 << 20


def need_after_kill(reached: int, *, crash_loop: bool) -> int:
    """A kill cuts the record short, so the true peak is above the `reached` bytes.

    A container that never gets through its start may be far from it, and takes a larger step.
    """
    return math.ceil(reached * (BLIND_STEP if crash_loop else AFTER_KILL))


def need_when_starved(
    *, demand: int, mapped_files: int | None, limit: int, node_memory: int
) -> int | None:
    """What a container needs that keeps reading files again at its limit.

    None where the files that it maps do not explain it: they fit already, or never could.
    """
    need = demand + (mapped_files or 0)
    return need if mapped_files and limit < need * ROOM <= node_memory else None


def mending_limit(*, need: int | None, limit: int) -> int:
    """The limit, in whole MiB, for a container that thrashes under `limit`."""
    wanted = need * ROOM if need and need * ROOM > limit else limit * BLIND_STEP
    return math.ceil(round(wanted) / _MIB) * _MIB


def resize_command(
    *,
    namespace: str,
    pod: str,
    container: str,
    limit: int,
    guaranteed: bool = False,
    sidecar: bool = False,
    kubectl: Sequence[str] = ("kubectl",),
) -> str:
    """A shell command that raises a running container's limit with no restart.

    The kubelet refuses a new request for a container that may swap. A Guaranteed one does not
    swap, and its request must follow, as a pod's QoS class cannot change.
    """
    amount = {"memory": _mebibytes(limit)}
    resources = {"limits": amount} | ({"requests": amount} if guaranteed else {})
    field = "initContainers" if sidecar else "containers"
    change = {"spec": {field: [{"name": container, "resources": resources}]}}
    words = [*kubectl, "patch", "pod", pod, "-n", namespace, "--subresource", "resize"]
    return shlex.join([*words, "-p", json.dumps(change, separators=(",", ":"))])


def template_command(
    *,
    namespace: str,
    kind: str,
    name: str,
    container: str,
    request: int | None = None,
    limit: int | None = None,
    kubectl: Sequence[str] = ("kubectl",),
) -> str:
    """A shell command that sets a container's memory in its workload, which replaces the pods.

    Unlike a patch, it finds a sidecar too, and can add no container.
    """
    amounts = {"requests": request, "limits": limit}
    flags = [f"--{field}=memory={_mebibytes(count)}" for field, count in amounts.items() if count]
    target = [f"{kind.lower()}/{name}", "-n", namespace, "-c", container]
    return shlex.join([*kubectl, "set", "resources", *target, *flags])


def _mebibytes(count: int) -> str:
    return f"{math.ceil(count / _MIB)}Mi"
