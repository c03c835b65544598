"""Finds episodes of thrashing, node pressure and throttling, and who is to blame."""

from collections.abc import Iterable, Mapping

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Member
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.episode import Episode, Mark, Patient, Setting
from swaplens.model.incidents.growth import Growth
from swaplens.model.incidents.harm import Hits
from swaplens.model.incidents.pressure import Blame
from swaplens.model.incidents.schema import Culprit
from swaplens.model.incidents.wording import Circumstances, episode_id, episode_incident
from swaplens.model.processes import Inspected
from swaplens.model.readings import Events, Reading
from swaplens.model.series import CONTAINER_LABELS, POD_LABELS, Metric, by_key, ones
from swaplens.sampling.kill_watch import KillSigns
from swaplens.sampling.memory import Measured

_UNREAD, _NO_HITS = Reading(), Hits()


def _taken(culprit: Culprit) -> int | None:
    return culprit.grew_bytes or culprit.over_request_bytes


class EpisodeCollector(Collector[Blame]):
    """Works only in a full pass, on the readings that were just taken."""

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

    def __init__(self, health: Health, desk: Desk, growth: Growth) -> None:
        super().__init__(health)
        self._desk = desk
        self._growth = growth
        self._patients: dict[str, tuple[Member, Patient]] = {}  # By cgroup.
        self._events: Mapping[str, Events] = {}
        self._last_pass: float | None = None

    def collect(self, step: Step, records: Records) -> Blame:
        measured, now = records.of(Measured), step.now.steady
        is_too_soon = self._last_pass is not None and now - self._last_pass < 1
        if not step.is_full or is_too_soon or measured.memory.node.total is None:
            return records.of(Blame)
        self._last_pass = now
        members, node = records.of(Census).members, measured.memory.node
        self._growth.note(now, members, measured.recorder.tracks, measured.readings)
        suspects = self._growth.culprits(node.total)
        least = (node.total or 0) * thresholds.NODE_SHORT_RATIO
        is_short = node.available is not None and node.available < least
        for member, episode in list(self._follow(step, records, is_short=is_short)):
            self._report(member, episode, suspects, records)

        patients = self._patients.values()
        suffering = {m.key: p.episode.cause for m, p in patients if p.episode}
        return Blame(
            suspects=suspects,
            culprits=suspects if is_short or "node_pressure" in suffering.values() else (),
            suffering=suffering,
            pushed_out=frozenset(m.key for m, p in patients if p.is_pushed_out),
            troubled=frozenset(m.path for m, p in patients if p.is_troubled),
        )

    def _follow(
        self, step: Step, records: Records, *, is_short: bool
    ) -> Iterable[tuple[Member, Episode]]:
        measured, members = records.of(Measured), records.of(Census).members
        tracks, events = measured.recorder.tracks, dict(records.of(KillSigns).events)
        hits = _own_hits(self._events, events, members.containers)
        earlier, self._patients, self._events = self._patients, {}, events
        for member in members.containers:
            if not (track := tracks.get(member.path)) or track.reading.usage is None:
                continue
            mark, pod_path = Mark(step.now, track.reading), member.pod_path or ""
            own_hits, pod_hits = hits.get(member.path, _NO_HITS), hits.get(pod_path, _NO_HITS)
            if known := earlier.pop(member.path, None):
                patient, pod = known[1], measured.readings.get(pod_path, _UNREAD)
                setting = Setting(pod, own_hits, pod_hits, is_short)
                yield from ((member, episode) for episode in patient.follow(mark, setting))
            else:
                ever = events.get(pod_path) or events.get(member.path)
                patient = Patient(mark, has_met_limit=not ever or bool(ever.max or ever.high))
            self._patients[member.path] = (member, patient)
        for member, patient in earlier.values():
            yield from ((member, episode) for episode in patient.end("container_ended"))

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
