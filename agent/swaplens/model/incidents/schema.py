"""The JSON of an incident of any cause, which users read and keep.

A field is never renamed, and a new one has a default. `None` is a value that is not known.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, structs

from swaplens.model.oom.incident import History, Incident, Limit, subject_of

FORMAT = 1
MAX_PROCESSES = 5

Cause = Literal[
    "oom_kill",
    "eviction",
    "swap_thrash",
    "file_thrash",
    "node_pressure",
    "throttled",
    "cuda_oom",
    "shm_full",
]
# `changed`: an incident of another cause took over. `unwatched`: the agent stopped while it lasted,
# so `end` is only when it was last seen.
Ending = Literal["recovered", "changed", "container_ended", "unwatched"]
LimitLevel = Literal["container", "pod"]


class Culprit(Struct, frozen=True):
    """A pod, or else a service of the node, that took the memory which others lost."""

    namespace: str | None = None
    pod: str | None = None
    unit: str | None = None
    usage_bytes: int = 0  # RAM and swap, without the cache that can be dropped.
    grew_bytes: int | None = None  # None where it was that large an hour ago, or at first sight.
    grew_seconds: float | None = None  # Since it last had its earlier size.
    request_bytes: int | None = None
    over_request_bytes: int | None = None
    is_new: bool = False  # It started within `grew_seconds`.
    workload_kind: str | None = None
    workload: str | None = None
    qos: str | None = None
    vram_bytes: int | None = None  # For `cuda_oom`: what it held of the same GPU.

    @property
    def subject(self) -> str:
        return f"{self.namespace}/{self.pod}" if self.pod else self.unit or ""


class ProcessUse(Struct, frozen=True, gc=False):
    name: str
    pid: int  # As the node sees it.
    ram_bytes: int
    swap_bytes: int | None = None


class EvictionDetails(Struct, frozen=True):
    """As the kubelet told it."""

    threshold_bytes: int | None = None
    available_bytes: int | None = None
    usage_bytes: dict[str, int] = {}  # By container, for those over their request.
    priority: int | None = None


class VramHolder(Struct, frozen=True):
    gpu_uuid: str
    memory_bytes: int
    namespace: str | None = None  # None for what no pod holds.
    pod: str | None = None
    container: str | None = None


class CudaDetails(Struct, frozen=True):
    """The sizes in the error, and never its text."""

    library: str | None = None
    requested_bytes: int | None = None
    free_bytes: int | None = None
    total_bytes: int | None = None
    exit_code: int | None = None
    holders: tuple[VramHolder, ...] = ()


class VolumeDetails(Struct, frozen=True):
    name: str  # "/dev/shm" for the one that a pod has by default.
    size_bytes: int
    used_bytes: int  # The most that was seen.
    mount_path: str | None = None
    bound: Literal["size", "memory_limit"] = "size"  # Which of the two it meets first.


class MemoryIncident(Struct, frozen=True, tag_field="kind", tag="incident"):
    id: str
    cause: Cause
    format: int = FORMAT
    time: datetime | None = None  # When the harm began.
    end: datetime | None = None  # None while it lasts. A kill or an eviction ends at `time`.
    ending: Ending | None = None
    last_seen: datetime | None = None  # Of an episode: the latest reading that showed it.
    node: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    unit: str | None = None
    culprits: tuple[Culprit, ...] = ()  # The largest first.
    advice: str = ""
    summary: str = ""  # What happened, in one sentence.
    culprits_sought: bool = False  # True with no culprits: no one stands out.
    workload_kind: str | None = None
    workload: str | None = None
    qos: str | None = None
    pod_uid: str | None = None
    container_id: str | None = None
    boundary: LimitLevel | Literal["node"] | None = None  # Of an episode: what it ran into.
    request_bytes: int | None = None
    limit_bytes: Limit = None
    entitlement_bytes: Limit = None
    suggested_limit_bytes: int | None = None  # Only where a higher limit is the lever.
    demand_bytes: int | None = None
    mapped_bytes: int | None = None
    swap_read_bytes: int | None = None  # Read back from swap while it lasted.
    file_read_bytes: int | None = None  # Read again from files.
    stall_seconds: float | None = None  # With some task waiting for memory.
    io_stall_seconds: float | None = None
    processes: tuple[ProcessUse, ...] = ()  # The largest first.
    processes_time: datetime | None = None  # When they were listed.
    history: History | None = None  # In seconds from `time`, which are above 0 once it has begun.
    kill: Incident | None = None  # Without its history, which is above.
    eviction: EvictionDetails | None = None
    cuda: CudaDetails | None = None
    volume: VolumeDetails | None = None

    @property
    def subject(self) -> str:
        return subject_of(self)

    @property
    def is_open(self) -> bool:
        return self.time is not None and self.end is None

    def as_kill(self) -> Incident | None:
        return structs.replace(self.kill, history=self.history) if self.kill else None


class WatchedSpan(Struct, frozen=True):
    start: datetime
    end: datetime


def largest(processes: Iterable[ProcessUse]) -> tuple[ProcessUse, ...]:
    ranked = sorted(processes, key=lambda each: -each.ram_bytes - (each.swap_bytes or 0))
    return tuple(ranked[:MAX_PROCESSES])


def clock_time(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(round(epoch_seconds, 3), UTC)


def from_kill(kill: Incident) -> MemoryIncident:
    return MemoryIncident(
        id=kill.id,
        cause="oom_kill",
        time=kill.time,
        end=kill.time,
        node=kill.node,
        namespace=kill.namespace,
        pod=kill.pod,
        container=kill.container,
        unit=kill.unit,
        advice=kill.advice,
        summary=f"The kernel killed a process of {kill.subject} for lack of memory.",
        workload_kind=kill.workload_kind,
        workload=kill.workload,
        qos=kill.qos,
        pod_uid=kill.pod_uid,
        container_id=kill.container_id,
        request_bytes=kill.request_bytes,
        limit_bytes=kill.limit_bytes,
        entitlement_bytes=kill.entitlement_bytes,
        history=kill.history,
        kill=structs.replace(kill, history=None),
    )
