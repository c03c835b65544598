"""The JSON of one OOM kill, which users read and keep.

Every struct here is part of that format, and nothing else is: a field is never renamed, and a new
one has a default. `explain` fills them from the model's own records.
"""

import math
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, structs

from swaplens.model.snapshot import Boundary, SwapVerdict

if TYPE_CHECKING:
    from swaplens.model.incidents.schema import MemoryIncident

FORMAT = 1

Limit = int | Literal["max"] | None
Witness = Literal["kernel_log", "counters", "pod_status"]


def to_limit(value: float | None) -> Limit:
    """JSON has no infinity."""
    return None if value is None else "max" if math.isinf(value) else int(value)


def from_limit(limit: Limit) -> float | None:
    return math.inf if limit == "max" else limit


def subject_of(incident: "Incident | MemoryIncident") -> str:
    """The finest thing known to have held the victim."""
    if incident.pod:
        return "/".join(filter(None, (incident.namespace, incident.pod, incident.container)))
    return f"pod {incident.pod_uid}" if incident.pod_uid else incident.unit or "the node"


class Victim(Struct, frozen=True):
    name: str
    pid: int
    anon_bytes: int
    oom_score_adj: int | None = None


class MakeUp(Struct, frozen=True):
    anon_bytes: int | None
    file_bytes: int | None
    shmem_bytes: int | None
    kernel_bytes: int | None
    unevictable_bytes: int | None


class History(Struct, frozen=True, omit_defaults=True):
    """Times are seconds from the kill, so none is above 0."""

    seconds: tuple[float, ...]
    usage_bytes: tuple[int | None, ...]
    swap_bytes: tuple[int | None, ...]
    counter_seconds: tuple[float, ...]
    swap_in_bytes_total: tuple[int | None, ...]
    stall_seconds_total: tuple[float | None, ...]
    file_refault_bytes_total: tuple[int | None, ...] = ()  # Absent in those of 0.1.0.


class GpuUse(Struct, frozen=True):
    """The last reading before the kill."""

    gpu_uuid: str
    memory_bytes: int
    utilization_ratio: float | None


class Incident(Struct, frozen=True, tag_field="kind", tag="oom_incident"):
    id: str
    format: int = FORMAT
    time: datetime | None = None
    node: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    unit: str | None = None
    boundary: Boundary = "unknown"
    swap: SwapVerdict = "unknown"
    advice: str = ""
    approximate: bool = False
    witnesses: tuple[Witness, ...] = ()
    workload_kind: str | None = None
    workload: str | None = None
    qos: str | None = None
    pod_uid: str | None = None
    container_id: str | None = None
    victim: Victim | None = None
    processes: int | None = None
    request_bytes: int | None = None
    limit_bytes: Limit = None
    entitlement_bytes: Limit = None
    swap_used_bytes: int | None = None
    memory: MakeUp | None = None
    gpus: tuple[GpuUse, ...] = ()
    history: History | None = None
    limit_cgroup: str | None = None  # Where the limit was, if outside pods and not on `unit`.
    numa_nodes: str | None = None  # Where only these ran out, and not the whole node.
    memory_volumes: tuple[str, ...] = ()
    swappiness: int | None = None

    @property
    def subject(self) -> str:
        return subject_of(self)

    @property
    def findings(self) -> tuple[object, ...]:
        """What is worth telling again when it changes."""
        return (
            self.subject,
            self.workload,
            self.boundary,
            self.swap,
            self.time is None,
            self.victim,
        )

    def filled_from(self, earlier: "Incident") -> "Incident":
        """Keep what an earlier version knew and this one does not."""
        if earlier.pod_uid not in (None, self.pod_uid):
            return self
        known = {
            name: getattr(earlier, name)
            for name in self.__struct_fields__
            if name != "unit" and getattr(self, name) in (None, (), "unknown")
        }
        return structs.replace(self, **known)
