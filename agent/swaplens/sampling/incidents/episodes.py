"""Finds episodes of thrashing, node pressure and throttling, and who is to blame."""

import math
from collections.abc import Iterable, Mapping

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Member
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.episode import Episode, Mark, Patient, Setting
from swaplens.model.incidents.growth import Growth
from swaplens.model.incidents.harm import Hits
from swaplens.model.incidents.pressure import Blame
from swaplens.model.incidents.schema import Culprit, Ending
from swaplens.model.incidents.wording import Circumstances, episode_id, episode_incident
from swaplens.model.processes import Inspected
from swaplens.model.readings import Events, Reading
from swaplens.model.series import CONTAINER_LABELS, POD_LABELS, Metric, by_key, ones
from swaplens.sampling.kill_watch import KillSigns
from swaplens.sampling.memory import Measured

_UNREAD, _NO_HITS = Reading(), Hits()
_BURST_SECONDS = 2.5  # After a first sign of harm, what comes this soon may be the same burst.


def _taken(culprit: Culprit) -> int | None:
    return culprit.grew_bytes or culprit.over_request_bytes


class EpisodeCollector(Collector[Blame]):
    """Judges the readings of each full pass, and reads no file unless it suspects harm."""

    metrics = (
        Metric(
            "swaplens_container_pushed_out",
            CONTAINER_LABELS,
            "1 while most of its swap got there under its limits, because the node ran short.",
            lambda blame: ones(sorted(blame.pushed_out)),
        ),
        Metric(
            "swaplens_pod_culprit_growth_bytes",
            POD_LABELS,
            "What a pod that stands out grew by in the last hour, or else holds over its request."
            " Only while the node is short of memory.",
            lambda blame: by_key(
                {(c.namespace, c.pod): _taken(c) for c in blame.culprits if c.pod}
            ),
        ),
        Metric(
            "swaplens_unit_culprit_growth_bytes",
            ("unit",),
            "What a service that stands out grew by in the last hour. Only while the node is short"
            " of memory.",
            lambda blame: by_key({(c.unit,): _taken(c) for c in blame.culprits if c.unit}),
        ),
    )

    def __init__(self, health: Health, files: CgroupFiles, desk: Desk, growth: Growth) -> None:
        super().__init__(health)
        self._files = files
        self._desk = desk
        self._growth = growth
        self._patients: dict[str, tuple[Member, Patient]] = {}  # By cgroup.
        self._events: Mapping[str, Events] = {}
        self._suspected: list[str] = []
        self._last_pass = -math.inf

    def collect(self, step: Step, records: Records) -> Blame:
        measured, now = records.of(Measured), step.now.steady
        if self._suspected and not step.is_full and now >= self._last_pass + _BURST_SECONDS:
            self._look_again(step)
        if not step.is_full or now < self._last_pass + 1 or measured.memory.node.total is None:
            return records.of(Blame)
        self._last_pass = now
        members, node = records.of(Census).members, measured.memory.node
        self._growth.note(now, members, measured.recorder.tracks, measured.readings)
        suspects = self._growth.culprits(node.total)
        least = (node.total or 0) * thresholds.NODE_SHORT_RATIO
        is_short = node.available is not None and node.available < least
        for member, episode in self._follow(step, records, is_short=is_short):
            self._report(member, episode, suspects, records)

        patients = self._patients.values()
        self._suspected = [m.path for m, p in patients if p.is_suspected]
        suffering = {m.key: p.episode.cause for m, p in patients if p.episode}
        return Blame(
            suspects=suspects,
            culprits=suspects if is_short or "node_pressure" in suffering.values() else (),
            suffering=suffering,
            pushed_out=frozenset(m.key for m, p in patients if p.is_pushed_out),
            troubled=frozenset(m.path for m, p in patients if p.is_troubled),
        )

    def _look_again(self, step: Step) -> None:
        paths, self._suspected = self._suspected, []
        for path, reading in zip(paths, self._files.containers(paths), strict=True):
            if reading.usage is not None and path in self._patients:
                self._patients[path][1].look_again(Mark(step.now, reading))

    def _follow(
        self, step: Step, records: Records, *, is_short: bool
    ) -> Iterable[tuple[Member, Episode]]:
        measured, members = records.of(Measured), records.of(Census).members
        tracks, events = measured.recorder.tracks, dict(records.of(KillSigns).events)
        hits = _own_hits(self._events, events, members.containers)
        gone, self._events = set(self._patients), events
        for member in members.containers:
            if not (track := tracks.get(member.path)) or track.reading.usage is None:
                continue
            mark, pod_path = Mark(step.now, track.reading, track.uncounted), member.pod_path or ""
            gone.discard(member.path)
            if known := self._patients.get(member.path):
                if not (patient := known[1]).rests(mark):
                    setting = Setting(
                        pod=measured.readings.get(pod_path, _UNREAD),
                        hits=hits.get(member.path, _NO_HITS),
                        pod_hits=hits.get(pod_path, _NO_HITS),
                        is_node_short=is_short,
                    )
                    for episode in patient.follow(mark, setting):
                        yield member, episode
            else:
                ever = events.get(pod_path) or events.get(member.path)
                patient = Patient(mark, has_met_limit=not ever or bool(ever.max or ever.high))
            self._patients[member.path] = (member, patient)
        ending: Ending = "container_ended" if self.health.is_up else "unwatched"
        for member, patient in map(self._patients.pop, gone):
            yield from ((member, episode) for episode in patient.end(ending))

    def _report(
        self, member: Member, episode: Episode, suspects: tuple[Culprit, ...], records: Records
    ) -> None:
        earlier = self._desk.find(episode_id(episode, member))
        if earlier and episode.ending:
            self._desk.end(earlier.id, episode.ending)
            return
        measured = records.of(Measured)
        inspection = records.of(Inspected).cgroups.get(member.path)
        around = Circumstances(
            pod_limit=measured.readings.get(member.pod_path or "", _UNREAD).limit,
            node_memory=measured.memory.node.total,
            mapped_files=inspection.mapped_files if inspection else None,
            # The first culprits stay at their largest, also once they have let go or gone.
            culprits=max(earlier.culprits if earlier else (), suspects, key=_all_taken),
        )
        self._desk.report(episode_incident(episode, member, around))


def _all_taken(culprits: Iterable[Culprit]) -> int:
    return sum(_taken(culprit) or 0 for culprit in culprits)


def _own_hits(
    old: Mapping[str, Events], new: Mapping[str, Events], containers: Iterable[Member]
) -> dict[str, Hits]:
    """By cgroup. memory.events counts all below it, so a pod's are those left by its containers."""
    hits = {
        path: Hits((now.max or 0) - (then.max or 0), (now.high or 0) - (then.high or 0))
        for path, now in new.items()
        if (then := old.get(path)) and then != now
    }
    for member in containers:
        if (own := hits.get(member.path)) and (pod := hits.get(member.pod_path or "")):
            left = Hits(max(pod.max - own.max, 0), max(pod.high - own.high, 0))
            hits[member.pod_path or ""] = left
    return hits
