"""Gives each new kill what other incidents have: its largest processes, and culprits."""

from msgspec import Struct

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.schema import MemoryIncident, ProcessUse
from swaplens.model.incidents.stored import ANNEX_SUFFIX
from swaplens.model.journal import Entry
from swaplens.model.oom.stored import decode_incident
from swaplens.sampling.kill_tracker import KillRecord
from swaplens.sampling.kill_watch import KillSigns

_MOST_AT_ONCE = 100  # More reports than the kernel's log holds.


class Annexed(Struct, frozen=True):
    kills: tuple[Entry, ...] = ()  # Those that have been looked at.


class AnnexCollector(Collector[Annexed]):
    def __init__(self, health: Health, desk: Desk) -> None:
        super().__init__(health)
        self._desk = desk
        self._tasks: dict[
            tuple[int, int], tuple[ProcessUse, ...]
        ] = {}  # By the victim's PID and size.

    def collect(self, step: Step, records: Records) -> Annexed:
        if (evidence := records.of(KillSigns).evidence) and evidence.reports:
            self._tasks |= {(r.victim.pid, r.victim.anon): r.tasks for r in evidence.reports}
            self._tasks = dict(list(self._tasks.items())[-_MOST_AT_ONCE:])
        kills, done = records.of(KillRecord).incidents, records.of(Annexed)
        if kills is done.kills:
            return done
        seen = set(done.kills)
        for entry in [entry for entry in kills if entry not in seen][-_MOST_AT_ONCE:]:
            self._annex(entry)
        return Annexed(kills)

    def _annex(self, entry: Entry) -> None:
        kill = decode_incident(entry.json)
        victim = kill.victim
        tasks = self._tasks.get((victim.pid, victim.anon_bytes), ()) if victim else ()
        annex = MemoryIncident(
            id=kill.id + ANNEX_SUFFIX,
            cause="oom_kill",
            time=kill.time,
            end=kill.time,
            pod_uid=kill.pod_uid,
            container=kill.container,
            container_id=kill.container_id,
            unit=kill.unit,
            processes=tasks,
            processes_time=kill.time if tasks else None,
        )
        self._desk.report(annex, with_culprits=kill.boundary in ("node", "allocatable"))
