"""The JSON of /api/v1/incidents. A field is never renamed, and a new one has a default."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from swaplens.model.incidents.schema import Cause, MemoryIncident, ProcessUse, WatchedSpan


class IncidentQuery(Struct, frozen=True, omit_defaults=True):
    """?namespace=ai&name=vllm-0&since=1798859040&limit=50&brief=true"""

    namespace: str | None = None
    name: str | None = None  # An ID, a victim, its workload, or a culprit.
    since: int | None = None  # Both in seconds since 1970.
    until: int | None = None
    limit: Annotated[int, Meta(ge=0)] | None = None
    brief: bool = False


class LeftOut(Struct, frozen=True):
    """How many incidents of the namespace and name that were asked about a page lacks."""

    over_limit: int = 0
    kills: int = 0  # For any reason.
    timeless_kills: int = 0


class IncidentPage(Struct, frozen=True):
    time: datetime  # The agent's clock.
    format: int = 1
    node: str | None = None
    is_capture: bool = False
    watched: tuple[WatchedSpan, ...] = ()  # Oldest first. Between them, only kills are found.
    dropped_until: datetime | None = None  # Up to here, incidents may have made room for newer.
    sources_down: tuple[str, ...] = ()
    unseen: tuple[Cause, ...] = ()  # The causes that this agent has no means to see.
    left_out: LeftOut = LeftOut()
    incidents: tuple[MemoryIncident, ...] = ()  # Oldest first.


class ContainerProcesses(Struct, frozen=True):
    """One item of /api/v1/processes."""

    namespace: str
    pod: str
    container: str
    processes: tuple[ProcessUse, ...]  # The largest first.
    time: datetime | None = None  # When they were read.
