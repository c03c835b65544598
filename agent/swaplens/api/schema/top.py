"""/api/v1/top, and `swaplens top --output json`."""

import math
from typing import Literal

from msgspec import Struct

from swaplens.model.entitlement import NoSwapReason
from swaplens.model.incidents.schema import Culprit, ProcessUse
from swaplens.model.oom.incident import Limit, from_limit
from swaplens.model.snapshot import Boundary, SwapVerdict

FORMAT = 1

# The gravest first.
Concern = Literal[
    "killed", "thrashing", "file_thrashing", "kill_soon", "swap_high", "stalled", "near_limit"
]


class TopKill(Struct, frozen=True):
    time: float
    boundary: Boundary
    swap: SwapVerdict


class TopGpu(Struct, frozen=True):
    """A whole GPU, or one MIG device of `parent_uuid`."""

    uuid: str
    model: str = ""
    driver: str = ""
    parent_uuid: str = ""
    used: int | None = None
    total: int | None = None
    reserved: int | None = None
    peak: int | None = None
    unattributed: int | None = None
    utilization: float | None = None
    xid_errors: int | None = None
    last_xid: int | None = None


class TopProblem(Struct, frozen=True):
    """A source or sink that does not work."""

    name: str
    up: bool
    last_success: float | None
    errors: int
    problem: str = ""


class TopRow(Struct, frozen=True, gc=False):
    """With no `container`, a pod: no container of it is measured, or a kill is tied to none."""

    namespace: str
    pod: str
    container: str | None
    running: bool = True
    concerns: tuple[Concern, ...] = ()
    memory_usage_bytes: int | None = None
    memory_working_set_bytes: int | None = None
    memory_limit_bytes: Limit = None
    swap_usage_bytes: int | None = None
    swap_limit_bytes: Limit = None
    swap_disabled: NoSwapReason | None = None
    thrash_bytes_per_second: float | None = None
    stall_ratio: float | None = None
    gpu_memory_bytes: int | None = None
    headroom_bytes: int | None = None
    seconds_to_kill: float | None = None  # If its demand has grown for 30 s, and goes on so.
    oom_kills: int = 0
    last_kill: TopKill | None = None
    is_gone: bool = False  # Its pod has ended or was deleted.
    file_refault_bytes_per_second: float | None = None
    io_stall_ratio: float | None = None
    memory_request_bytes: int | None = None
    is_culprit: bool = False  # Its pod took the memory that others are losing.
    is_victim: bool = False  # Under its limit, it loses pages because the node is short.
    processes: tuple[ProcessUse, ...] | None = None  # Only `top POD` asks for them.

    @property
    def worst_stall(self) -> float | None:
        """Waits for swap and for files often show as I/O stall, and not as memory stall."""
        known = (ratio for ratio in (self.stall_ratio, self.io_stall_ratio) if ratio is not None)
        return max(known, default=None)

    @property
    def read_back(self) -> float | None:
        """The higher of the rates from swap and from files."""
        rates = self.thrash_bytes_per_second, self.file_refault_bytes_per_second
        return max((rate for rate in rates if rate is not None), default=None)

    @property
    def working_set_ratio(self) -> float | None:
        return share(self.memory_working_set_bytes, from_limit(self.memory_limit_bytes))

    @property
    def swap_ratio(self) -> float | None:
        return share(self.swap_usage_bytes, from_limit(self.swap_limit_bytes))


class TopNode(Struct, frozen=True):
    name: str | None
    memory_total_bytes: int | None
    memory_available_bytes: int | None
    swap_total_bytes: int | None
    swap_free_bytes: int | None
    swap_entitled_bytes: int | None
    thrash_bytes_per_second: float | None
    stall_ratio: float | None
    oom_kills: int
    unnamed_pods: int | None
    eviction_headroom_bytes: int | None = None
    eviction_threshold_bytes: int | None = None  # 0 where the kubelet has none for memory.


class TopEvictee(Struct, frozen=True):
    namespace: str
    pod: str
    working_set_bytes: int
    request_bytes: int
    priority: int


class TopKillCandidate(Struct, frozen=True):
    namespace: str
    pod: str
    container: str
    held_bytes: int  # In RAM and in swap.
    oom_score_adj: int


class TopUnit(Struct, frozen=True):
    """A system service that holds swap or had a kill."""

    unit: str
    swap_usage_bytes: int | None
    oom_kills: int


class Top(Struct, frozen=True):
    format: int
    time: float
    is_recording: bool
    node: TopNode
    gpus: tuple[TopGpu, ...]
    units: tuple[TopUnit, ...]
    down: tuple[TopProblem, ...]
    containers: tuple[TopRow, ...]
    culprits: tuple[Culprit, ...] = ()  # Only while the node is short of memory.
    evicted_next: tuple[TopEvictee, ...] = ()  # The first few, in the kubelet's order.
    killed_next: tuple[TopKillCandidate, ...] = ()  # In the kernel's, were the node to run out.


def share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole and math.isfinite(whole) else None
