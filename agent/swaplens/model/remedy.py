"""What limit mends a container that was killed or starved, and the command that sets it."""

import json
import math
import shlex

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
) -> str:
    """A shell command that raises a running container's limit with no restart.

    The kubelet refuses a new request for a container that may swap. A Guaranteed one does not
    swap, and its request must follow, as a pod's QoS class cannot change.
    """
    amount = {"memory": f"{math.ceil(limit / _MIB)}Mi"}
    resources = {"limits": amount} | ({"requests": amount} if guaranteed else {})
    field = "initContainers" if sidecar else "containers"
    change = {"spec": {field: [{"name": container, "resources": resources}]}}
    words = ["kubectl", "patch", "pod", pod, "-n", namespace, "--subresource", "resize"]
    return shlex.join([*words, "-p", json.dumps(change, separators=(",", ":"))])
