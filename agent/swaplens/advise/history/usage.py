"""What containers used: the records that history is read into."""

from operator import attrgetter

from msgspec import Struct

from swaplens.advise.spec import Node, Resource, WorkloadKey
from swaplens.model.entitlement import Qos

PERCENTILE = 0.95


class KillsSeen(Struct, frozen=True):
    count: int = 0
    ceiling: int | None = None  # The highest limit plus usable swap that was not enough.
    by_node: bool = False  # Each came from a node out of memory, not from a limit.
    swap_unused: bool = False  # One left swap unused: the memory could not go there.


class Paging(Struct, frozen=True):
    """Pages that were lost and read again, from files or from swap."""

    rate: int = 0  # Bytes a second at the worst; 0 where it never passed the threshold.
    stalled: bool = False  # Its server slowed or, without one, it waited: that is thrashing.
    limit: int | None = None  # The highest limit at which it stalled; None if it was under it.
    slowdown: float | None = None  # Its server's latency meanwhile, over the baseline.


class Vram(Struct, frozen=True):
    """Of a container's fullest GPU."""

    peak: int
    total: int
    headroom: int
    shared: bool
    kv_cache: float | None = None  # The most of it that was in use, where the server tells.
    preempted: bool = False
    utilization: float | None = None  # The --gpu-memory-utilization that it runs with.


class Usage(Struct, frozen=True, kw_only=True):
    """One container under one revision, in one pod or across several."""

    revision: str = ""
    pods: int = 1
    observed: float = 0.0  # Seconds.
    settled: bool = True  # It was seen past its start. If not, `p95` is that of the start.
    p95: int | None = None  # These four are of demand.
    peak: int | None = None
    startup_peak: int | None = None
    steady_peak: int | None = None
    mapped: int | None = None  # The highest outside its starts.
    mapped_peak: int | None = None
    need_max: int | None = None  # Since it started. Never too low, but it may count page cache.
    resident: int | None = None  # The p95 of its RAM, page cache included.
    shmem: int | None = None
    locked: int | None = None  # The kernel's count lags, and may show only half.
    swapped: int | None = None
    slowdown_in_swap: float | None = None  # Of its server, while it had pages there.
    mapped_files: int | None = None
    refaults: Paging = Paging()
    swap_ins: Paging = Paging()
    evictions: int = 0
    kills: KillsSeen = KillsSeen()
    vram: Vram | None = None


def trouble(usage: Usage) -> str | None:
    """What makes its need unknown and higher than seen, as the end of a sentence."""
    happened = {
        "was killed": usage.kills.count,
        "was evicted": usage.evictions,
        "read from swap": usage.swap_ins.rate,
        "read files again": usage.refaults.rate,
    }
    return next((what for what, did in happened.items() if did), None)


class Run(Struct, kw_only=True):
    """One container of one pod under one revision, across its restarts."""

    workload: WorkloadKey
    pod: str
    container: str
    revision: str
    qos: Qos
    first_seen: float
    last_seen: float
    node: Node | None = None
    critical: bool = False
    running: bool = False
    memory: Resource = Resource()  # The latest; of an ended run only if it is the newest.
    usage: Usage = Usage()


# During a rollout two revisions were last seen at once, and the later pod decides.
recency = attrgetter("last_seen", "first_seen", "running", "revision", "pod")
