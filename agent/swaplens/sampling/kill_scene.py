"""Gathers what the flight recorder and the surviving cgroups know about a kill."""

from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.identity.layout import parent
from swaplens.model.oom.incident import History
from swaplens.model.oom.ledger import Kill
from swaplens.model.oom.limit_hits import Domain
from swaplens.model.oom.verdict import Scene
from swaplens.model.readings import Reading
from swaplens.model.recorder import Recorder
from swaplens.sampling.memory import Measured

HISTORY_SECONDS = 120
_LAST_SECONDS = 2.0


def victim_path(kill: Kill, recorder: Recorder) -> str:
    """The recorder's name for the victim's cgroup, of which a pod's status gives only the ID."""
    return next((path for path in recorder.tracks if kill.ended and kill.ended in path), kill.path)


class SceneFinder:
    def __init__(self, files: CgroupFiles, node_files: NodeFiles) -> None:
        self._files = files
        self._node_files = node_files
        # By pod: its last regular reading, and the newer one that was taken at a kill.
        self._at_last_kill: dict[str, tuple[Reading | None, Reading]] = {}

    def find(
        self,
        path: str,
        *,
        moment: float | None,
        domain: Domain | None,
        census: Census,
        measured: Measured,
    ) -> Scene:
        """`moment` is when a kill that the agent watched took place, on the recorder's clock."""
        recorder, cgroup = measured.recorder, census.layout.locate(path)
        reading = Reading()
        if path in recorder.tracks:
            reading = recorder.tracks[path].reading
        elif cgroup.kind == "unit":
            reading = measured.readings.get(path, reading)

        pod_path = parent(path) if cgroup.kind == "container" else path
        pod = now = Reading()
        peak = None
        if cgroup.pod_uid and pod_path == census.members.pod_paths.get(cgroup.pod_uid):
            (now,) = self._files.totals([pod_path])
            peak = self._files.swap_peak(pod_path)
            pod = self._pod_before(pod_path, now, measured)

        swap = siblings_swap = free_before = None
        if moment is not None:
            swap = _last_swap(recorder, path, moment)
            free_before = min(recorder.node_swap_free(moment - _LAST_SECONDS), default=None)
            others = [m.path for m in census.members.containers if m.pod.uid == cgroup.pod_uid]
            if cgroup.kind == "container" or not others:
                siblings_swap = sum(
                    _last_swap(recorder, p, moment) or 0 for p in others if p != path
                )
        was_refused = (now.swap_max_events or 0) > (pod.swap_max_events or 0)
        return Scene(
            domain=domain,
            reading=reading,
            pod_limit=pod.limit,
            swap=swap,
            siblings_swap=siblings_swap,
            pod_swap_peak=peak,
            entitlement_refused=was_refused and siblings_swap == 0,
            node_swap_total=measured.memory.node.swap_total,
            node_swap_free_before=free_before,
            node_swap_free_after=self._node_files.swap_free(),
        )

    def _pod_before(self, path: str, now: Reading, measured: Measured) -> Reading:
        """The pod's newest earlier reading, so that a kill is judged from the one before it."""
        readings = measured.readings
        fresh = {p: pair for p, pair in self._at_last_kill.items() if pair[0] is readings.get(p)}
        before = fresh[path][1] if path in fresh else readings.get(path, now)
        self._at_last_kill = fresh | ({path: (readings[path], now)} if path in readings else {})
        return before


def _last_swap(recorder: Recorder, path: str, moment: float) -> int | None:
    """The larger of the last samples, since the very last may show the victim's exit."""
    samples = recorder.samples(path, moment - _LAST_SECONDS, moment)
    return max((sample.swap for sample in samples if sample.swap is not None), default=None)


def find_history(recorder: Recorder, path: str, moment: float) -> History | None:
    start = moment - HISTORY_SECONDS
    if not (samples := recorder.samples(path, start, moment)):
        return None
    track = recorder.tracks.get(path)
    points = [point for point in track.points if start <= point.time <= moment] if track else []
    return History(
        seconds=tuple(round(sample.time - moment, 1) for sample in samples),
        usage_bytes=tuple(sample.usage for sample in samples),
        swap_bytes=tuple(sample.swap for sample in samples),
        counter_seconds=tuple(round(point.time - moment, 1) for point in points),
        swap_in_bytes_total=tuple(point.swap_in for point in points),
        stall_seconds_total=tuple(point.stall for point in points),
        file_refault_bytes_total=tuple(point.file_refault for point in points),
    )
