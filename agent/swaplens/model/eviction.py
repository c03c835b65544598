"""How near the kubelet is to evicting, and whom it or the kernel would take first.

The formulas are in the kubelet's pkg/kubelet/eviction/helpers.go and qos/policy.go, and in the
kernel's mm/oom_kill.c.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from swaplens.model.identity.pods import Pod
from swaplens.model.readings import Reading
from swaplens.model.snapshot import ContainerKey

_NODE_CRITICAL_PRIORITY = 2_000_001_000
_PROTECTED, _LEAST_BURSTABLE, _MOST_BURSTABLE, _BEST_EFFORT = -997, 3, 999, 1000


class Allocatable(Struct, frozen=True, omit_defaults=True):
    """From the Node's status. Captures hold it, so its field names are fixed."""

    memory: int
    hugepages: int = 0
    is_hugepage_aware: bool = False  # Before, the kubelet took huge pages to be available.


class RankedPod(NamedTuple):
    """What the kubelet ranks a pod by. Swap is no part of it."""

    pod: Pod
    working_set: int

    @property
    def excess(self) -> int:
        return self.working_set - self.pod.request


class KillScore(NamedTuple):
    key: ContainerKey
    held: int  # In RAM and in swap.
    adjustment: int  # oom_score_adj.


class Outlook(Struct, frozen=True):
    headroom: int | None = None  # Below 0 once the threshold is passed.
    threshold: int | None = None  # 0 on a node that has none for memory.
    evicted_next: Sequence[RankedPod] = ()
    killed_next: Sequence[KillScore] = ()


def hard_threshold(allocatable: Allocatable, all_pods: Reading) -> int | None:
    """Both figures leave out what is reserved. Only allocatable leaves out the threshold too."""
    if all_pods.limit is None or math.isinf(all_pods.limit):
        return None
    return max(int(all_pods.limit) - allocatable.memory - allocatable.hugepages, 0)


def working_set(usage: int, inactive_file: int) -> int:
    return max(usage - inactive_file, 0)


def least_available(
    *, total: int, root: Reading, all_pods: Reading, allocatable: Allocatable
) -> int | None:
    """The lower of the signals memory.available and allocatableMemory.available."""
    usage = root.usage  # The root has one only where the node is itself a container.
    if usage is None and root.stat.anon is not None and root.stat.file is not None:
        usage = root.stat.anon + root.stat.file
    if usage is None or all_pods.usage is None or all_pods.limit is None:
        return None
    if allocatable.is_hugepage_aware:
        total -= allocatable.hugepages
    on_node = total - working_set(usage, root.stat.inactive_file or 0)
    for_pods = all_pods.limit - working_set(all_pods.usage, all_pods.stat.inactive_file or 0)
    return int(max(min(on_node, for_pods), 0))


def eviction_order(ranked_pods: Iterable[RankedPod]) -> list[RankedPod]:
    """Those over their requests, then the lower priority, then the greater excess."""
    evictable = (each for each in ranked_pods if not each.pod.critical)
    return sorted(evictable, key=lambda each: (each.excess <= 0, each.pod.priority, -each.excess))


def score_adjustment(pod: Pod, request: int | None, node_memory: int) -> int:
    if pod.qos == "Guaranteed" or pod.priority >= _NODE_CRITICAL_PRIORITY:
        return _PROTECTED
    if pod.qos == "BestEffort":
        return _BEST_EFFORT
    unassigned = max(pod.request - sum(each.request or 0 for each in pod.containers), 0)
    own = (request or 0) + unassigned // len(pod.containers)
    return min(max(1000 - 1000 * own // node_memory, _LEAST_BURSTABLE), _MOST_BURSTABLE)


def kill_order(scores: Iterable[KillScore], ram_and_swap: int) -> list[KillScore]:
    return sorted(scores, key=lambda each: -(each.held + each.adjustment * ram_and_swap / 1000))
