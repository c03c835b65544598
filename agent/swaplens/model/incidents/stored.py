"""Incidents other than kills, and the spans of watching, as they are kept between runs."""

from msgspec import Struct, json

from swaplens.model.incidents.schema import Cause, MemoryIncident, WatchedSpan
from swaplens.model.journal import Entry, Notice, pack

COLLECTOR = "incidents"
# A kill's culprits and processes are no part of its own format, so they are filed beside it.
ANNEX_SUFFIX = "+annex"

_EVENT_REASONS: dict[Cause, str] = {
    "eviction": "EvictedForMemory",
    "swap_thrash": "SwapThrashing",
    "file_thrash": "FileThrashing",
    "node_pressure": "NodeMemoryPressure",
    "throttled": "MemoryThrottled",
    "cuda_oom": "GPUOutOfMemory",
    "shm_full": "MemoryVolumeFull",
}


class FilingState(Struct, frozen=True):
    """A field is never renamed, and a new one has a default."""

    watched: tuple[WatchedSpan, ...] = ()
    dropped_until: float | None = None


def decode_state(text: bytes) -> FilingState:
    return json.decode(text, type=FilingState)


def decode_incident(text: bytes) -> MemoryIncident:
    return json.decode(text, type=MemoryIncident)


def entry_of(incident: MemoryIncident) -> Entry:
    name = incident.workload or incident.pod
    return Entry(
        id=incident.id,
        cause=incident.cause,
        owner=f"{incident.namespace}/{name}" if name else incident.subject,
        time=incident.time.timestamp() if incident.time else None,
        end=incident.end.timestamp() if incident.end else None,
        packed=pack(json.encode(incident)),
    )


def notice_of(incident: MemoryIncident, api_uid: str | None) -> Notice | None:
    if not (incident.namespace and incident.pod):
        return None
    return Notice(
        node=incident.node,
        namespace=incident.namespace,
        pod=incident.pod,
        pod_uid=api_uid or incident.pod_uid,
        container=incident.container,
        reason=_EVENT_REASONS[incident.cause],
        message=f"{incident.summary} {incident.advice}".strip(),
    )
