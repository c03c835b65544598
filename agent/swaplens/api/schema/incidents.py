"""The JSON of /api/v1/incidents. A field is never renamed, and a new one has a default."""

from datetime import datetime

from msgspec import Struct

from swaplens.model.incidents.schema import Cause, MemoryIncident, ProcessUse, WatchedSpan


class IncidentPage(Struct, frozen=True):
    time: datetime  # The agent's clock.
    format: int = 1
    node: str | None = None
    is_capture: bool = False
    watched: tuple[WatchedSpan, ...] = ()  # Oldest first. Between them, only kills are found.
    dropped_until: datetime | None = None  # Up to here, incidents may have made room for newer.
    sources_down: tuple[str, ...] = ()
    unseen: tuple[Cause, ...] = ()  # The causes that this agent has no means to see.
    incidents: tuple[MemoryIncident, ...] = ()  # Oldest first.


class ContainerProcesses(Struct, frozen=True):
    """One item of /api/v1/processes."""

    namespace: str
    pod: str
    container: str
    processes: tuple[ProcessUse, ...]  # The largest first.
    time: datetime | None = None  # When they were read.
