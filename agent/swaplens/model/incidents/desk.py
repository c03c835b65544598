"""The one way in which a collector opens, updates and ends an incident."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct, structs

from swaplens.model.incidents.schema import Cause, Ending, MemoryIncident, WatchedSpan
from swaplens.model.incidents.stored import decode_incident
from swaplens.model.journal import Entry


class Draft(NamedTuple):
    incident: MemoryIncident
    with_culprits: bool


class Marker(NamedTuple):
    time: float
    end: float | None


class Filed(Struct, frozen=True):
    """What is on file after a step, kills aside."""

    entries: tuple[Entry, ...] = ()  # Oldest first.
    watched: tuple[WatchedSpan, ...] = ()  # The last one ends about now.
    dropped_until: float | None = None  # The time of the newest incident that made room.
    markers: Mapping[tuple[str, ...], Marker] = {}  # The recent ones, by container and cause.
    unseen: tuple[Cause, ...] = ()


class Desk:
    """Shared by the collectors. The last one in a step completes the drafts, and files them."""

    def __init__(self) -> None:
        self.drafts: dict[str, Draft] = {}
        self.entries: dict[str, Entry] = {}  # Oldest first, with those of earlier runs.
        # Whether each of these can be seen. Its collector says so, if that runs at all.
        self.sees: dict[Cause, bool] = {"eviction": False, "cuda_oom": False, "shm_full": True}

    def report(self, incident: MemoryIncident, *, with_culprits: bool = False) -> None:
        """Open an incident, or replace the one with its ID. One with an `end` has ended.

        What it leaves empty is kept from the earlier version, or else filled in by `pod_uid` and
        `container`: node, names, workload, request, limits, history and processes.
        """
        self.drafts[incident.id] = Draft(incident, with_culprits)

    def end(self, key: str, ending: Ending) -> None:
        """End an episode at the time when it was last seen."""
        if incident := self.find(key):
            end = incident.last_seen or incident.time
            self.report(structs.replace(incident, end=end, ending=ending))

    def knows(self, key: str) -> bool:
        return key in self.drafts or key in self.entries

    def find(self, key: str) -> MemoryIncident | None:
        if draft := self.drafts.get(key):
            return draft.incident
        entry = self.entries.get(key)
        return decode_incident(entry.json) if entry else None
