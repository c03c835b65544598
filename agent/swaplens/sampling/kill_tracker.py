"""Turns evidence of kills into incidents and counts, and holds what must survive a restart."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.gpu.tracker import GpuRecord
from swaplens.health import Health
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.oom.explain import Surroundings, explain
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import NOTHING, Kill, Ledger
from swaplens.model.oom.limit_hits import LimitHits
from swaplens.model.oom.reconciler import Reconciler
from swaplens.model.oom.state import MAX_INCIDENTS, KillState, Saved, Update
from swaplens.model.oom.tally import Tally
from swaplens.model.oom.verdict import Scene
from swaplens.model.readings import Moment
from swaplens.model.snapshot import Kills
from swaplens.sampling.kill_scene import SceneFinder, find_history, victim_path
from swaplens.sampling.kill_watch import Evidence, KillSigns
from swaplens.sampling.memory import Measured

_MAX_DELAY = 1.0  # From a kill that the agent watches to the look that finds it.


class KillRecord(Struct, frozen=True):
    kills: Kills = Kills()
    incidents: tuple[bytes, ...] = ()  # JSON, oldest first.
    update: Update | None = None  # What this step changed.
    is_counting: bool = False  # A kill may be half seen.
    killed_pods: Collection[str] = ()  # UIDs.


def is_counting(records: Records) -> bool:
    return records.of(KillRecord).is_counting


def killed_pods(records: Records) -> Collection[str]:
    return records.of(KillRecord).killed_pods


class _Sighting(NamedTuple):
    path: str
    moment: float | None
    scene: Scene


class KillTracker(Collector[KillRecord]):
    def __init__(
        self,
        health: Health,
        scenes: SceneFinder,
        node_files: NodeFiles,
        *,
        node_name: str | None,
        saved: Saved | None,
    ) -> None:
        super().__init__(health)
        self._scenes = scenes
        self._node_name = node_name
        self._page_size = node_files.page_size
        self._census, self._measured, self._gpus = Census(), Measured(), GpuRecord()
        self._has_new_names = False
        boot_id = node_files.line("proc/sys/kernel/random/boot_id")
        state, self._incidents = saved or (KillState(Ledger(boot_id), Tally()), {})
        self._tally = state.tally
        self._ledger = state.ledger.after_boot(boot_id)
        self._reconciler = Reconciler(self._ledger, node_files.boot_time())
        self._hits = LimitHits()
        self._sightings: dict[str, _Sighting] = {}
        self._incomplete = {kill.id for kill in self._ledger.kills}
        self._looks = 0
        self._served = tuple(self._incidents.values())
        self._kills = Kills()

    def collect(self, step: Step, records: Records) -> KillRecord:
        self._census, self._measured = records.of(Census), records.of(Measured)
        self._gpus = records.of(GpuRecord)
        self._has_new_names |= self._census.has_changed
        update = None
        if evidence := records.of(KillSigns).evidence:
            update = self._add(step.now, evidence)
            self._has_new_names = False
        is_counting = not self._reconciler.is_settled
        return KillRecord(self._kills, self._served, update, is_counting, self._tally.pods.keys())

    def after_error(self, last: KillRecord) -> KillRecord:
        """No count ever falls."""
        return structs.replace(last, update=None, is_counting=False)

    def _add(self, now: Moment, evidence: Evidence) -> Update | None:
        self._looks += 1
        self._hits.follow(now.wall, evidence.events)
        reports, events, ended, has_backlog = evidence
        found = self._reconciler.look(now.wall, reports, events, ended, self._is_named)
        kills = {kill.id: kill for kill in found}
        if self._has_new_names:
            kills |= {k.id: k for k in self._ledger.kills if k.id in self._incomplete}
        update = Update({}, [], KillState(self._ledger, self._tally))
        for kill in kills.values():
            self._explain(kill, now, has_backlog, update)
        if kills:
            self._close_old()
        self._count(now)
        return update if found or update.incidents else None

    def _is_named(self, path: str) -> bool:
        cgroup = self._census.layout.locate(path)
        return bool(self._census.roster.container_name(cgroup.pod_uid, cgroup.container_id))

    def _explain(self, kill: Kill, now: Moment, has_backlog: bool, update: Update) -> None:
        census = self._census
        stored = self._incidents.get(kill.id)
        earlier = msgspec.json.decode(stored, type=Incident) if stored else None
        path, moment, scene = self._sight(kill, now, has_backlog, is_new=earlier is None)
        around = Surroundings(
            self._node_name,
            census.layout,
            census.roster,
            self._measured.memory.node,
            self._page_size,
        )
        incident = explain(kill, scene, around, earlier)
        if moment is not None:
            incident = structs.replace(
                incident,
                history=incident.history or find_history(self._measured.recorder, path, moment),
                gpus=incident.gpus or self._gpus.before(path, moment),
            )
        if incident.container_id:
            self._ledger.mark_counted(incident.container_id)
        if incident.pod_uid and not (incident.container and incident.workload):
            self._incomplete.add(kill.id)
        else:
            self._incomplete.discard(kill.id)
        if incident == earlier:
            return
        self._tally.add(incident, earlier, now.wall, kill.number)
        if kill.number == 1:
            self._incidents[kill.id] = update.incidents[kill.id] = msgspec.json.encode(incident)
            if earlier is None or incident.findings != earlier.findings:
                update.news.append(incident)

    def _sight(self, kill: Kill, now: Moment, has_backlog: bool, is_new: bool) -> _Sighting:
        """The scene as it was when the kill was found, or when its cgroup became known."""
        path = victim_path(kill, self._measured.recorder)
        if first := self._sightings.get(kill.id):
            if first.path == path:
                return first
            moment, domain = first.moment, first.scene.domain
        elif not is_new:
            return _Sighting(path, None, Scene())  # From before a restart: the scene has changed.
        else:
            moment = domain = None
            is_old = self._looks <= 2 or (kill.report is not None and has_backlog)
            if kill.booked != NOTHING:
                if kill.time is not None and not is_old:
                    moment = now.steady - min(max(now.wall - kill.time, 0), _MAX_DELAY)
                domain = self._hits.domain(kill, self._census.layout, moment is not None)
        scene = self._scenes.find(
            path, moment=moment, domain=domain, census=self._census, measured=self._measured
        )
        self._sightings[kill.id] = _Sighting(path, moment, scene)
        return self._sightings[kill.id]

    def _close_old(self) -> None:
        for incident_id in list(self._incidents)[:-MAX_INCIDENTS]:
            del self._incidents[incident_id]
        self._served = tuple(self._incidents.values())
        self._ledger.kills = [kill for kill in self._ledger.kills if kill.id in self._incidents]
        still_open = {kill.id for kill in self._ledger.kills}
        self._sightings = {key: each for key, each in self._sightings.items() if key in still_open}
        self._incomplete &= still_open

    def _count(self, now: Moment) -> None:
        census = self._census
        pods = {*census.roster.uids, *census.members.pod_paths}
        units = [cgroup.unit for cgroup in census.members.units]
        if self._looks == 1:
            # The source of pods may be slow to name those that ended while the agent was down.
            self._tally.expire(self._tally.pods, self._tally.units, now.wall)
        self._tally.expire(pods, units, now.wall)
        self._kills = self._tally.kills(census.roster.shown, units, now.wall)
