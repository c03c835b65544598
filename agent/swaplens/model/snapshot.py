"""The immutable state of a node that every view reads.

Sizes are bytes and times are seconds. `None` means that a value cannot be read, and `math.inf`
that a limit is not set.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from swaplens.model.entitlement import NoSwapReason
from swaplens.model.identity.pods import Pod
from swaplens.model.uncounted import NodeFaults

ContainerKey = tuple[str, str, str]  # Namespace, pod, container.
PodKey = tuple[str, str]
Boundary = Literal["container", "pod", "allocatable", "unit", "node", "unknown"]
SwapVerdict = Literal["none", "exhausted", "device_full", "unused", "unknown"]
DeviceKind = Literal["nvme", "ssd", "rotating", "zram", "unknown"]


class ContainerMemory(Struct, frozen=True, gc=False):
    """A running container, as of the last full reading."""

    key: ContainerKey
    working_set: int | None
    demand_peak: int | None
    need_max: int | None  # Since it started.
    unevictable_max: int | None  # None also where it is too little to matter.
    mapped: int | None
    zswap: int | None
    anon: int | None
    file: int | None
    shmem: int | None
    limit: float | None
    swap_peak: int | None
    swap_limit: float | None
    swap_disabled: NoSwapReason | None
    headroom: int | None
    growth: float | None  # Of its demand, in bytes a second over the last 30 s, if it is a trend.
    swap_in: int | None
    swap_out: int | None
    thrash: float | None
    stall_some: float | None
    stall_full: float | None
    stall_ratio: float | None  # Share of the last 30 s with some task stalled.
    io_stall: float | None
    io_stall_ratio: float | None
    refault_rate: float | None  # Bytes of files read again, a second.
    major_faults: int | None
    file_refault: int | None
    high_events: int | None
    swap_max_events: int | None
    swap_fail_events: int | None


class PodMemory(Struct, frozen=True, gc=False):
    key: PodKey
    usage: int | None
    limit: float | None
    swap: int | None
    max_events: int | None
    oom_events: int | None


class UnitMemory(Struct, frozen=True, gc=False):
    key: tuple[str]
    usage: int | None
    swap: int | None
    limit: float | None = None
    swap_limit: float | None = None
    swap_in: int | None = None


class SwapDevice(Struct, frozen=True):
    path: str
    disk: str  # The block device that holds it; empty if unknown.
    kind: DeviceKind
    size: int
    used: int
    reads: int | None = None
    writes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    busy: float | None = None
    ram: int | None = None  # What a zram device takes.


class NodeMemory(Struct, frozen=True):
    total: int | None = None
    available: int | None = None
    free: int | None = None
    hugepages: int | None = None
    swap_total: int | None = None
    swap_free: int | None = None
    swappiness: int | None = None
    is_zswap_on: bool = False
    zswap: int | None = None
    zswapped: int | None = None
    swap_in: int | None = None
    swap_out: int | None = None
    faults: NodeFaults | None = None
    stall_some: float | None = None
    stall_full: float | None = None
    devices: tuple[SwapDevice, ...] = ()
    thrash: float | None = None
    stall_ratio: float | None = None
    swap_entitled: int | None = None
    unnamed_pods: int | None = None


class Memory(Struct, frozen=True):
    """Everything that one full reading gives."""

    node: NodeMemory = NodeMemory()
    containers: tuple[ContainerMemory, ...] = ()
    pods: tuple[PodMemory, ...] = ()
    units: tuple[UnitMemory, ...] = ()


class LastKill(Struct, frozen=True):
    time: float
    boundary: Boundary
    swap: SwapVerdict


class Kills(Struct, frozen=True):
    """Each total includes the levels below it. `last` holds a kill at its finest level only."""

    containers: Mapping[ContainerKey, int] = {}
    pods: Mapping[PodKey, int] = {}
    units: Mapping[tuple[str], int] = {}
    node: Mapping[tuple[Boundary], int] = {}
    last_by_container: Mapping[ContainerKey, LastKill] = {}
    last_by_pod: Mapping[PodKey, LastKill] = {}
    last_by_unit: Mapping[tuple[str], LastKill] = {}
    last_on_node: LastKill | None = None


class Gpu(Struct, frozen=True):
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


class Gpus(Struct, frozen=True):
    devices: tuple[Gpu, ...] = ()
    containers: Mapping[tuple[str, str, str, str], int] = {}  # By container key and GPU UUID.


class Status(Struct, frozen=True):
    """The health of one source or sink."""

    name: str
    up: bool
    last_success: float | None
    errors: int
    problem: str = ""


class Snapshot(Struct, frozen=True):
    time: float
    pods: tuple[Pod, ...]  # One for each name, running or not, with those lately gone.
    memory: Memory
    usage: Sequence[int | None]  # At most 1 s old, in the order of `memory.containers`.
    swap: Sequence[int | None]
    kills: Kills
    gpus: Gpus
    sources: tuple[Status, ...]
