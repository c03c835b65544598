"""Turns evidence of kills into incidents and counts, and hands them to the journal."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.journal import Entry, Journal, Kept, News, surplus
from swaplens.model.oom import stored
from swaplens.model.oom.explain import bare_incident, notice_of
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import Kill, Ledger
from swaplens.model.oom.naming import name_new_kills
from swaplens.model.oom.reconciler import Reconciler
from swaplens.model.oom.report import Report
from swaplens.model.oom.tally import Tally
from swaplens.model.readings import Moment
from swaplens.model.snapshot import Kills
from swaplens.sampling.kill_explainer import KillExplainer
from swaplens.sampling.kill_scene import SceneFinder
from swaplens.sampling.kill_watch import Evidence, KillSigns

MAX_INCIDENTS = 1000
_MOST_TRIES = 3  # A kill that still cannot be explained is counted without an explanation.


class KillRecord(Struct, frozen=True):
    kills: Kills = Kills()
    incidents: tuple[Entry, ...] = ()  # Oldest first.
    is_counting: bool = False  # A kill may be half seen.
    killed_pods: Collection[str] = ()  # UIDs.


def is_counting(records: Records) -> bool:
    return records.of(KillRecord).is_counting


def killed_pods(records: Records) -> Collection[str]:
    return records.of(KillRecord).killed_pods


class KillTracker(Collector[KillRecord]):
    """Work leaves its queue only once it is done, so after an error the next step finishes it."""

    def __init__(
        self,
        health: Health,
        scenes: SceneFinder,
        node_files: NodeFiles,
        *,
        node_name: str | None,
        journal: Journal | None,
    ) -> None:
        super().__init__(health)
        self._journal = journal or Journal()
        self._node_name = node_name
        self._explainer = KillExplainer(scenes, node_name, node_files.page_size)
        self._boot_id = node_files.line("proc/sys/kernel/random/boot_id")
        self._boot_time = node_files.boot_time()
        self._first_step: Moment | None = None
        self._census, self._record = Census(), KillRecord()
        self._ledger = Ledger(self._boot_id)
        self._entries: dict[str, Entry] = {}
        self._reports: list[Report] = []
        self._news: list[News] = []
        self._owes_look = False
        self._resume(self._journal.recall(stored.COLLECTOR) or Kept((), None))

    def _resume(self, kept: Kept) -> None:
        """Count on from what was kept. What was found before a store opened is found again."""
        self._reports += [kill.report for kill in self._ledger.kills if kill.report]
        self._reports.sort(key=lambda report: report.sequence)
        # Incidents that the ledger does not know. A kill that is found again takes its own back.
        self._orphans, self._entries = self._entries, {entry.id: entry for entry in kept.entries}
        if kept.state:
            ledger, self._tally = stored.decode_state(kept.state)
            self._ledger = ledger.after_boot(self._boot_id)
            self._orphans = {k: e for k, e in self._orphans.items() if k not in self._entries}
        else:
            self._ledger, self._tally = Ledger(self._boot_id), Tally()
            self._count_from_incidents()
        self._ledger.follow_clock(self._boot_time)
        self._reconciler = Reconciler(self._ledger, self._boot_time)
        self._untold = [kill for kill in self._ledger.kills if kill.counted_on is None]
        self._incomplete = {kill.id for kill in self._ledger.kills}
        self._failures: Counter[str] = Counter()
        self._explainer.start_over()
        self._looks = 0
        self._has_new_names = True
        self._is_unsaved = False
        self._served = tuple(self._entries.values())

    def _count_from_incidents(self) -> None:
        """With the counts lost, earlier boots' kills are known only from their incidents."""
        for entry in self._entries.values():
            if entry.id.startswith(self._boot_id[:8]):
                self._orphans[entry.id] = entry
                continue
            incident = stored.decode_incident(entry.json)
            self._tally.add(incident, None, entry.time or 0)
            if incident.container_id:
                self._ledger.mark_counted(incident.container_id)

    def collect(self, step: Step, records: Records) -> KillRecord:
        evidence = records.of(KillSigns).evidence
        self._reports += evidence.reports if evidence else ()
        if kept := self._journal.recall(stored.COLLECTOR):
            self._resume(kept)
            self._owes_look = True
        self._census = records.of(Census)
        self._has_new_names |= self._census.has_changed
        self._explainer.follow(step.now, records)
        if evidence:
            self._look(step.now, evidence)
        has_changed = bool(evidence or self._untold or self._is_unsaved)
        try:
            self._tell_all(step.now)
        finally:  # One kill that cannot be explained does not hold up the others.
            if has_changed:
                self._publish(step.now)
        is_counting = self._owes_look or not self._reconciler.is_settled
        return structs.replace(self._record, is_counting=is_counting)

    def after_error(self, last: KillRecord) -> KillRecord:
        """No count ever falls."""
        return self._record

    def _look(self, now: Moment, evidence: Evidence) -> None:
        self._looks += 1
        self._owes_look = True  # Stays so if this one is cut short by an error.
        first = self._first_step = self._first_step or now
        if self._boot_time is not None:
            stepped = (now.wall - first.wall) - (now.steady - first.steady)
            self._ledger.follow_clock(self._boot_time + stepped)
        self._untold += self._reconciler.look(
            now.wall, self._reports, evidence.events, evidence.ended, self._is_named
        )
        self._reports = []
        self._is_unsaved |= bool(self._untold)
        name_new_kills(self._ledger, evidence.events, self._entries.keys() - self._orphans.keys())
        if self._has_new_names:
            self._untold += [kill for kill in self._ledger.kills if kill.id in self._incomplete]
            self._has_new_names = False
        self._owes_look = False

    def _is_named(self, path: str) -> bool:
        cgroup = self._census.layout.locate(path)
        return bool(self._census.roster.container_name(cgroup.pod_uid, cgroup.container_id))

    def _tell_all(self, now: Moment) -> None:
        named = {kill.id: kill for kill in self._untold if kill.id}
        self._untold = [kill for kill in self._untold if not kill.id]
        failure = None
        for kill in named.values():
            try:
                self._tell(kill, now)
                del self._failures[kill.id]
            except Exception as error:
                self._untold.append(kill)
                self._failures[kill.id] += 1
                failure = error
        if failure:
            raise failure

    def _tell(self, kill: Kill, now: Moment) -> None:
        known = self._entries.get(kill.id) or self._orphans.get(kill.id)
        earlier = stored.decode_incident(known.json) if known else None
        if self._failures[kill.id] < _MOST_TRIES:
            incident = self._explainer.explain(kill, earlier)
        else:
            incident = earlier or bare_incident(kill, self._census.layout, self._node_name)
        if incident.container_id:
            self._ledger.mark_counted(incident.container_id)
        if incident.pod_uid and not (incident.container and incident.workload):
            self._incomplete.add(kill.id)
        else:
            self._incomplete.discard(kill.id)
        if incident != earlier or kill.counted_on is None:
            self._keep(kill, incident, earlier, now)

    def _keep(self, kill: Kill, incident: Incident, earlier: Incident | None, now: Moment) -> None:
        news = News(stored.entry_of(incident), notice_of(incident))
        kill.counted_on = self._tally.add(incident, kill.counted_on, now.wall, kill.number)
        self._is_unsaved = True
        self._orphans.pop(kill.id, None)
        if kill.number == 1:
            self._entries[kill.id] = news.entry
            if earlier is None or incident.findings != earlier.findings:
                self._news.append(news)

    def _publish(self, now: Moment) -> None:
        if self._is_unsaved:
            self._close_old()
        census, kills = self._census, self._record.kills
        pods = {*census.roster.uids, *census.members.pod_paths}
        units = [cgroup.unit for cgroup in census.members.units]
        if self._looks <= 1:
            # The source of pods may be slow to name those that ended while the agent was down.
            self._tally.expire(self._tally.pods, self._tally.units, now.wall)
        self._tally.expire(pods, units, now.wall)
        # After a store has opened late, it takes two looks to find the kills that it lacks.
        if self._looks > 1 or self._reconciler.is_settled or not kills.node:
            kills = self._tally.kills(census.roster.shown, units, now.wall)
        self._record = KillRecord(kills, self._served, killed_pods=self._tally.pods.keys())
        if self._is_unsaved:
            state = stored.encode_state(self._ledger, self._tally)
            self._journal.record(stored.COLLECTOR, Kept(self._served, state), self._news)
            self._news, self._is_unsaved = [], False

    def _close_old(self) -> None:
        for key in surplus(self._entries.values(), MAX_INCIDENTS):
            del self._entries[key]
        self._served = tuple(self._entries.values())
        ledger = self._ledger
        ledger.kills = [k for k in ledger.kills if k.id in self._entries or not k.counted_on]
        ledger.trim()
        still_open = {kill.id for kill in ledger.kills}
        self._explainer.keep_only(still_open)
        self._incomplete &= still_open
