"""How near the kubelet is to evicting, and whom it or the kernel would take first.

The formulas are in the kubelet's pkg/kubelet/eviction/helpers.go and qos/policy.go, and in the
kernel's mm/oom_kill.c.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from swaplens.model.identity.members import Members
from swaplens.model.identity.pods import Pod
from swaplens.model.readings import Reading
from swaplens.model.snapshot import ContainerKey, NodeMemory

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
    # What the rankings are made from. They are seldom asked for, so not made in each pass.
    members: Members | None = None
    readings: Mapping[str, Reading] = {}  # By cgroup.
    node: NodeMemory = NodeMemory()

    @property
    def evicted_next(self) -> list[RankedPod]:
        return eviction_order(_ranked_pods(self.members, self.readings)) if self.members else []

    @property
    def killed_next(self) -> list[KillScore]:
        if not self.members or not (total := self.node.total):
            return []
        scores = _scores(self.members, self.readings, total)
        return kill_order(scores, total + (self.node.swap_total or 0))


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


def _ranked_pods(members: Members, readings: Mapping[str, Reading]) -> Iterator[RankedPod]:
    inactive: Counter[str] = Counter()
    for member in members.containers:
        inactive[member.pod.uid] += readings[member.path].stat.inactive_file or 0
    for pod in members.pods:
        reading = readings.get(members.pod_paths.get(pod.uid, ""))
        if pod.has_spec and not pod.eviction and reading and reading.usage is not None:
            # A pod's own memory.stat is read only where it holds more than its containers.
            own = reading.stat.inactive_file
            yield RankedPod(
                pod, working_set(reading.usage, inactive[pod.uid] if own is None else own)
            )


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


def _scores(
    members: Members, readings: Mapping[str, Reading], node_memory: int
) -> Iterator[KillScore]:
    """The kernel scores each process. This takes a container to be one."""
    for member in members.containers:
        reading = readings[member.path]
        if member.pod.has_spec and (stat := reading.stat).anon is not None:
            swapped = max((reading.swap or 0) - (stat.swapcached or 0), 0)
            adjustment = score_adjustment(member.pod, member.spec.request, node_memory)
            yield KillScore(member.key, stat.anon + (stat.file_mapped or 0) + swapped, adjustment)


def kill_order(scores: Iterable[KillScore], ram_and_swap: int) -> list[KillScore]:
    return sorted(scores, key=lambda each: -(each.held + each.adjustment * ram_and_swap / 1000))
