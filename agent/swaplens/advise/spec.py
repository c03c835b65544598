"""Workloads and nodes, reduced to what sizing needs."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.model.entitlement import Entitlement, Qos, entitlement
from swaplens.model.identity.pods import Role as Role
from swaplens.model.identity.pods import scheduled_total

PAGE = 4096
MIB = 1 << 20
GIB = 1 << 30

_compiled = cache(re.compile)  # A fleet has more patterns than the cache of `re` holds.

# The kinds that Kubernetes itself makes pods from, with their API versions.
KINDS = {
    **dict.fromkeys(("Pod", "PodTemplate", "ReplicationController"), "v1"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
}
BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")


class Node(Struct, frozen=True):
    memory: int
    swap: int
    kubelet_swaps: bool = True  # Only the agent can tell: no API object shows swapBehavior.
    swap_known: bool = True  # If not, `swap` is 0, so that nothing is sized to rely on it.
    swappiness: int | None = None  # vm.swappiness, where metrics tell.


class Resource(Struct, frozen=True):
    request: int | None = None
    limit: int | None = None


class MemoryRange(Struct, frozen=True):
    """What the namespace's LimitRanges admit for one container, or for a whole pod."""

    least: int | None = None  # Request.
    most: int | None = None  # Limit.
    ratio: float | None = None  # The highest of limit to request.

    def least_request(self, limit: int | None) -> int:
        """The lowest request, in whole MiB, that is admitted with this limit."""
        by_ratio = math.ceil(limit / self.ratio) if limit and self.ratio else 0
        return whole_mebibytes(max(self.least or 0, by_ratio))


class HostBuffer(Struct, frozen=True):
    """Host memory that a server takes because of one setting. Sizes are for all its workers."""

    server: str
    setting: str
    bytes: int
    at_most: int  # Once the allocator has rounded it up.
    pinned: bool = True  # Pinned or locked, so that it cannot swap.
    in_shm: bool = False


class ServerMemory(Struct, frozen=True):
    """What a container's command line and env tell of its memory. No text of them is kept."""

    buffers: tuple[HostBuffer, ...] = ()
    findings: tuple[Finding, ...] = ()  # Those that hold whatever the limit is.
    gpu_memory_utilization: float | None = None
    locks_model: bool = False  # The model is locked in RAM, and the spec does not give its size.

    @property
    def pinned(self) -> int:
        """The most that the buffers hold which cannot swap."""
        return sum(buffer.at_most for buffer in self.buffers if buffer.pinned)

    @property
    def least_limit(self) -> int:
        """The lowest limit that exceeds what is pinned; 0 where nothing is."""
        return whole_mebibytes(self.pinned + 1) if self.pinned else 0


class Container(Struct, frozen=True):
    name: str
    role: Role | None = "app"  # None where only metrics tell of it.
    memory: Resource = Resource()
    cpu: Resource = Resource()  # In thousandths of a core.
    allowed: MemoryRange = MemoryRange()
    gpus: dict[str, Resource] = {}  # By resource name.
    memory_backed_shm: bool = False
    # The most that init containers can leave in its memory-backed volumes. That counts against
    # the pod's limit, and in no running container's figures.
    preloaded: float = 0
    server: ServerMemory = ServerMemory()
    resources_at: str = ""  # The field that sizes it, such as spec.predictor.model.resources.
    autoscaler_recreates: bool = False  # To change its memory request, where it may swap.
    injected: bool = False  # In the pod, but not in its template.


class WorkloadKey(NamedTuple):
    namespace: str
    kind: str
    name: str


class PodNames(NamedTuple):
    """How the agent labels the pods that an operator makes. Each is a regular expression."""

    kind: str
    workload: str
    pod: str = ".*"


class Workload(Struct, frozen=True):
    """One kind of pod. An object with several roles or worker groups gives one for each."""

    key: WorkloadKey
    containers: tuple[Container, ...]
    qos: Qos
    api_version: str = ""
    critical: bool = False
    pod_memory: Resource = Resource()  # Pod-level resources.
    allowed: MemoryRange = MemoryRange()
    surges: bool = False
    node_name: str = ""
    node_selector: dict[str, str] = {}
    part: str = ""  # The role or worker group, where the object has several.
    replicas: int | None = None  # Pods of this part; None where the input does not say.
    pod_names: PodNames | None = None  # None where the agent labels its pods with `key`.
    patchable: bool = True  # False for a custom kind, even one with a built-in kind's name.
    findings: tuple[Finding, ...] = ()  # About the whole pod. `check_workload` gives them too.

    def has_pod(self, owner: WorkloadKey, pod: str) -> bool:
        """Whether a pod that the agent labels so is one of these."""
        if self.pod_names is None:
            return owner == self.key
        if owner.namespace != self.key.namespace:
            return False
        names = zip(self.pod_names, (owner.kind, owner.name, pod), strict=True)
        return all(_compiled(pattern).fullmatch(name) for pattern, name in names)

    def entitlement(self, memory: Resource, node: Node) -> Entitlement:
        """What a container with this request and limit gets in this pod."""
        entitled = entitlement(
            request=memory.request or 0,  # Already defaulted, and never from the pod's limit.
            limit=memory.limit,
            qos=self.qos,
            critical=self.critical,
            node_memory=node.memory,
            node_swap=node.swap if node.swap_known else node.memory,
            page_size=PAGE,
        )
        if entitled.bytes and not node.kubelet_swaps:
            return Entitlement(0, "kubelet_no_swap")
        if entitled.bytes and not node.swap_known:
            return Entitlement(0, "unknown")
        return entitled

    def limit_of(self, container: Container) -> int | None:
        """A limit of 0 is none, and a container without one has its pod's."""
        return container.memory.limit or self.pod_memory.limit or None

    def totals(self) -> tuple[int, int]:
        """The containers' memory requests and limits. One with no limit counts at its request."""
        requests = pod_total(self.containers, lambda c: c.memory.request)
        return requests, pod_total(self.containers, lambda c: c.memory.limit or c.memory.request)

    @property
    def memory(self) -> Resource:
        """Of the whole pod: its own resources, or else its containers' totals."""
        requests, limits = self.totals()
        return Resource(self.pod_memory.request or requests, self.pod_memory.limit or limits)

    def resized(self, memory: Mapping[str, Resource]) -> "Workload":
        """With new sizes for some containers. Pod-level resources grow to hold them."""
        if not memory:
            return self
        containers = (replace(c, memory=memory.get(c.name, c.memory)) for c in self.containers)
        resized = replace(self, containers=tuple(containers))
        pod, (requests, limits) = self.pod_memory, resized.totals()
        limit = pod.limit and max(pod.limit, limits)
        request = limit if pod.request == pod.limit else max(pod.request or 0, requests)
        return replace(resized, pod_memory=Resource(request, limit))


class Problem(Struct, frozen=True):
    """A file or an object that could not be judged. An error means that the input is wrong."""

    origin: str
    key: WorkloadKey | None
    finding: Finding  # Its reason names the file and the object.


class Inventory(NamedTuple):
    workloads: list[Workload]
    problems: list[Problem]


def pod_spec_path(kind: str) -> tuple[str, ...]:
    template = ("spec", "template", "spec")
    return {
        "Pod": ("spec",),
        "PodTemplate": template[1:],
        "CronJob": ("spec", "jobTemplate", *template),
    }.get(kind, template)


def least_swap(nodes: Iterable[Node], *, holding: int | None = None) -> Node | None:
    """The node on which a request is entitled to least, so that advice holds on the others too.

    One too small for the request `holding` comes last, as the scheduler would pass it over.
    """

    def rank(node: Node) -> tuple[int, float, bool, int]:
        swaps = node.kubelet_swaps and node.swappiness != 0
        lacking = max((holding or 0) - node.memory, 0)
        return lacking, swaps * node.swap / node.memory, not node.swap_known, node.memory

    return min(nodes, key=rank, default=None)


def gpu_count(gpus: dict[str, Resource]) -> int:
    return sum(gpu.limit or gpu.request or 0 for gpu in gpus.values())


def pod_total(containers: Iterable[Container], amount: Callable[[Container], int | None]) -> int:
    return scheduled_total((c.role or "app", amount(c) or 0) for c in containers)


def qos_of(pairs: Iterable[Resource]) -> Qos:
    """The class of a pod, from the CPU and memory of all its containers or else of itself."""
    pairs = list(pairs)
    if not any(pair.request or pair.limit for pair in pairs):
        return "BestEffort"
    fixed = all(pair.limit and pair.request == pair.limit for pair in pairs)
    return "Guaranteed" if fixed else "Burstable"


def whole_mebibytes(count: float) -> int:
    return -(-round(count) // MIB) * MIB


def quantity(count: int) -> str:
    """The exact Kubernetes quantity."""
    for suffix, unit in (("Gi", GIB), ("Mi", MIB)):
        if count and count % unit == 0:
            return f"{count // unit}{suffix}"
    return str(count)
