"""Completes the incidents on the desk, hands them to the journal, and notes when it watched."""

import math

from msgspec import json, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.model.identity.census import Census
from swaplens.model.identity.roster import RETENTION
from swaplens.model.incidents import stored
from swaplens.model.incidents.desk import Desk, Draft, Filed, Marker
from swaplens.model.incidents.growth import Growth
from swaplens.model.incidents.schema import MemoryIncident, WatchedSpan, clock_time
from swaplens.model.journal import Journal, Kept, News, surplus
from swaplens.model.series import CONTAINER_LABELS, Metric, by_key, ones
from swaplens.sampling.incidents.context import filled, with_context
from swaplens.sampling.memory import Measured

MAX_INCIDENTS = 1000  # And as many annexes to kills.
MAX_SPANS = 200
_GAP_SECONDS = 30  # With no reading for longer, an episode could have come and gone.
# How much of the watching a crash of the agent can lose.
_SAVE_SECONDS, _SAVE_SECONDS_WHILE_OPEN = 300, 60
_CULPRIT_SECONDS = 120  # Who is large now says nothing of an older incident.
_LABELS = (*CONTAINER_LABELS, "cause")


class FilingCollector(Collector[Filed]):
    metrics = (
        Metric(
            "swaplens_incident_open",
            _LABELS,
            "1 while an episode lasts, and for the minute that it takes to know that it has ended.",
            lambda filed: ones(key for key, marker in filed.markers.items() if marker.end is None),
        ),
        Metric(
            "swaplens_incident_start_timestamp_seconds",
            _LABELS,
            "When its latest incident of this cause began, kills aside. Stays 15 min past the end.",
            lambda filed: by_key({key: marker.time for key, marker in filed.markers.items()}),
        ),
    )

    def __init__(
        self,
        health: Health,
        desk: Desk,
        growth: Growth,
        *,
        node_name: str | None,
        journal: Journal | None,
    ) -> None:
        super().__init__(health)
        self._desk = desk
        self._growth = growth
        self._node_name = node_name
        self._journal = journal or Journal()
        self._watched: list[WatchedSpan] = []
        self._is_watching = False
        self._dropped_until: float | None = None
        self._markers: dict[str, tuple[tuple[str, ...], Marker]] = {}  # By incident.
        self._news: list[News] = []
        self._filed, self._saved = Filed(), -math.inf
        self._recall()

    def collect(self, step: Step, records: Records) -> Filed:
        has_changed = self._recall() or bool(self._desk.drafts)
        if step.is_tick:
            self._note_watching(step, records)
        try:
            while self._desk.drafts:  # A draft that raises is lost, and holds up no other.
                self._file(self._desk.drafts.pop(next(iter(self._desk.drafts))), step, records)
        finally:
            if has_changed or step.is_full:
                self._publish(step, has_changed=has_changed)
        unseen = tuple(cause for cause, is_seen in self._desk.sees.items() if not is_seen)
        return structs.replace(self._filed, watched=tuple(self._watched), unseen=unseen)

    def after_error(self, last: Filed) -> Filed:
        return self._filed

    def _recall(self) -> bool:
        if not (kept := self._journal.recall(stored.COLLECTOR)):
            return False
        state = stored.decode_state(kept.state) if kept.state else stored.FilingState()
        self._watched[:0], self._dropped_until = state.watched, state.dropped_until
        own = self._desk.entries
        self._desk.entries = {entry.id: entry for entry in kept.entries} | own
        newest = max((entry.end or 0 for entry in kept.entries), default=0)
        for entry in kept.entries:
            if entry.id in own or entry.cause == "oom_kill" or entry.time is None:
                continue
            if entry.end is None:
                self._desk.end(entry.id, "unwatched")
            elif entry.end > newest - RETENTION:
                self._mark(stored.decode_incident(entry.json))
        self._filed = Filed(tuple(self._desk.entries.values()))
        return True

    def _note_watching(self, step: Step, records: Records) -> None:
        census, node = records.of(Census), records.of(Measured).memory.node
        if census.trouble or node.total is None or not self.health.is_up:
            return
        now = clock_time(step.now.wall)
        last = self._watched[-1] if self._is_watching else None
        if last and 0 <= (now - last.end).total_seconds() <= _GAP_SECONDS:
            self._watched[-1] = WatchedSpan(last.start, now)
        else:
            self._watched = [*self._watched[1 - MAX_SPANS :], WatchedSpan(now, now)]
        self._is_watching = True

    def _file(self, draft: Draft, step: Step, records: Records) -> None:
        incident, earlier = draft.incident, self._desk.find(draft.incident.id)
        if earlier:
            incident = filled(incident, structs.asdict(earlier))
            if earlier.culprits_sought:
                incident = structs.replace(incident, culprits_sought=True)
        if incident.ending != "unwatched":
            incident = with_context(filled(incident, {"node": self._node_name}), step.now, records)
        if draft.with_culprits and not incident.culprits_sought:
            incident = self._with_culprits(incident, step, records)
        is_empty_annex = incident.cause == "oom_kill" and not (
            incident.processes or incident.culprits_sought
        )
        if incident == earlier or is_empty_annex:
            return
        self._desk.entries[incident.id] = entry = stored.entry_of(incident)
        if incident.cause == "oom_kill":
            self._saved = -math.inf  # No news, but to be stored at once, as its kill is.
            return
        self._mark(incident)
        if earlier is None or _findings(incident) != _findings(earlier):
            pod = records.of(Census).roster.pod(incident.pod_uid or "")
            notice = None if earlier else stored.notice_of(incident, pod.api_uid if pod else None)
            self._news.append(News(entry, notice))

    def _with_culprits(
        self, incident: MemoryIncident, step: Step, records: Records
    ) -> MemoryIncident:
        if not (incident.time and self._watched):
            return incident
        is_recent = step.now.wall - incident.time.timestamp() < _CULPRIT_SECONDS
        if not is_recent or incident.time < self._watched[-1].start.replace(microsecond=0):
            return incident
        measured, members = records.of(Measured), records.of(Census).members
        self._growth.note(step.now.steady, members, measured.recorder.tracks, measured.readings)
        culprits = self._growth.culprits(measured.memory.node.total)
        return structs.replace(incident, culprits=culprits, culprits_sought=True)

    def _mark(self, incident: MemoryIncident) -> None:
        if incident.time and incident.namespace and incident.pod:
            key = (incident.namespace, incident.pod, incident.container or "", incident.cause)
            end = incident.end.timestamp() if incident.end else None
            self._markers[incident.id] = (key, Marker(incident.time.timestamp(), end))

    def _publish(self, step: Step, *, has_changed: bool) -> None:
        entries = self._filed.entries
        if has_changed:
            self._make_room()
            entries = tuple(self._desk.entries.values())
        self._markers = {
            incident: (key, marker)
            for incident, (key, marker) in self._markers.items()
            if incident in self._desk.entries
            and (marker.end or math.inf) > step.now.wall - RETENTION
        }
        # Of those with the same labels, one that is open wins, and else the latest.
        ranked = sorted(self._markers.values(), key=lambda m: (m[1].end is None, m[1].time))
        self._filed = Filed(entries, tuple(self._watched), self._dropped_until, dict(ranked))

        state = stored.FilingState(self._filed.watched, self._dropped_until)
        kept = Kept(entries, json.encode(state))
        is_open = any(marker.end is None for _, marker in ranked)
        pause = _SAVE_SECONDS_WHILE_OPEN if is_open else _SAVE_SECONDS
        if self._news or step.now.steady >= self._saved + pause:
            news, self._news, self._saved = self._news, [], step.now.steady
            self._journal.record(stored.COLLECTOR, kept, news)
        else:
            self._journal.note(stored.COLLECTOR, kept)

    def _make_room(self) -> None:
        entries = self._desk.entries
        annexes = [entry for entry in entries.values() if entry.cause == "oom_kill"]
        others = [entry for entry in entries.values() if entry.cause != "oom_kill"]
        ended = [entry for entry in others if entry.end or not entry.time]
        for key in surplus(annexes, MAX_INCIDENTS):
            del entries[key]
        for key in surplus(ended, MAX_INCIDENTS):
            self._dropped_until = max(self._dropped_until or 0, entries.pop(key).end or 0)


def _findings(incident: MemoryIncident) -> tuple[object, ...]:
    """What is worth another log line when it changes."""
    return (incident.end, incident.subject, incident.culprits[:1] and incident.culprits[0].subject)
