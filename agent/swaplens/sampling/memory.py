"""Reads the memory of the node and of its cgroups, each at its own pace."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Member
from swaplens.model.memory import derive_memory
from swaplens.model.readings import Reading
from swaplens.model.recorder import Point, Recorder, Track
from swaplens.model.snapshot import Memory, NodeMemory
from swaplens.sampling.kill_watch import KillSigns

# A container that outgrows its recent sizes by this much is read ahead of its turn.
_BURST_SHARE, _BURST_BYTES, _MAX_BURSTS = 1.05, 4 << 20, 16
_UNREAD = Reading()


class NodeCollector(Collector[NodeMemory]):
    def __init__(self, health: Health, files: NodeFiles) -> None:
        super().__init__(health)
        self._files = files
        self._node, self._track = NodeMemory(), Track()

    def collect(self, step: Step, records: Records) -> NodeMemory:
        if records.of(Census).is_reading_due(is_tick=step.is_tick, is_full=step.is_full):
            node = self._files.read(step.now.wall)
            self._track.add_point(Point(step.now.steady, node.swap_in, node.stall_some, None))
            rates = self._track.rates()
            self._node = structs.replace(node, thrash=rates.thrash, stall_ratio=rates.stall)
        return self._node


class Measured(Struct, frozen=True):
    memory: Memory = Memory()
    usage: Sequence[int | None] = ()  # At most 1 s old, in the order of `memory.containers`.
    swap: Sequence[int | None] = ()
    recorder: Recorder = field(default_factory=Recorder)  # Has the containers' readings.
    readings: Mapping[str, Reading] = {}  # Those of every other cgroup.


class MemoryCollector(Collector[Measured]):
    """Reads usage and swap on each tick, and the rest in a full pass."""

    def __init__(self, health: Health, files: CgroupFiles, node_files: NodeFiles) -> None:
        super().__init__(health)
        self._files = files
        self._node_files = node_files
        self._recorder = Recorder()
        self._readings: dict[str, Reading] = {}
        self._memory = Memory()
        self._usage: Sequence[int | None] = ()
        self._swap: Sequence[int | None] = ()
        self._columns: dict[str, int] = {}
        self._burst_levels: list[float] = []

    def collect(self, step: Step, records: Records) -> Measured:
        now, census = step.now.steady, records.of(Census)
        self._forget_replaced(census)
        if step.is_full:
            self._recorder.forget_gone(census.layout.cgroups, now)
        if census.is_reading_due(is_tick=step.is_tick, is_full=step.is_full):
            self._read_cgroups(census, now, step.is_full)
            self._derive(census, records)
        if step.is_tick or step.is_full or census.has_changed:
            counts = self._usage_and_swap(step.is_full)
            self._usage, self._swap = counts[: len(self._columns)], counts[len(self._columns) :]
        if step.is_tick:
            self._recorder.add_frame(now, self._columns, counts, self._node_files.swap_free())
            self._catch_bursts(now)
        return Measured(self._memory, self._usage, self._swap, self._recorder, self._readings)

    def after_error(self, last: Measured) -> Measured:
        """No figures, but the history that explains a kill stays."""
        return Measured(recorder=self._recorder, readings=self._readings)

    def _forget_replaced(self, census: Census) -> None:
        for path in census.replaced:
            self._files.forget(path)
            self._readings.pop(path, None)
            if path in census.layout.cgroups:
                self._recorder.tracks.pop(path, None)

    def _usage_and_swap(self, was_just_read: bool) -> list[int | None]:
        if not was_just_read:
            return self._files.usage_and_swap(list(self._columns))
        readings = [self._recorder.tracks[path].reading for path in self._columns]
        return [each.usage for each in readings] + [each.swap for each in readings]

    def _read_cgroups(self, census: Census, now: float, is_full: bool) -> None:
        members = census.members

        def due(paths: list[str]) -> list[str]:
            return paths if is_full else [path for path in paths if path in census.young]

        paths = due([member.path for member in members.containers])
        for path, reading in zip(paths, self._files.containers(paths), strict=True):
            self._recorder.add_reading(path, now, reading)
        paths = due(members.totals)
        self._readings.update(zip(paths, self._files.totals(paths), strict=True))
        paths = due([unit.path for unit in members.units])
        self._readings.update(zip(paths, self._files.units(paths), strict=True))

    def _derive(self, census: Census, records: Records) -> None:
        tracks = self._recorder.tracks
        running = [m for m in census.members.containers if _is_measured(tracks[m.path].reading)]
        self._memory = derive_memory(
            census.members,
            running,
            tracks,
            self._readings,
            records.of(KillSigns).events,
            records.of(NodeMemory),
            self._files.page_size,
        )
        self._follow_fast(running)

    def _follow_fast(self, running: Sequence[Member]) -> None:
        paths = [member.path for member in running]
        if paths != list(self._columns):
            self._columns = {path: column for column, path in enumerate(paths)}
        self._burst_levels = [self._burst_level(path) for path in paths]

    def _burst_level(self, path: str) -> float:
        """Page cache counts as it last stood, so that only a rise in demand can reach this."""
        track = self._recorder.tracks[path]
        reading = track.reading
        slack = (track.demand_peak or 0) - (reading.demand or 0)
        return ((reading.usage or 0) + (reading.swap or 0) + slack) * _BURST_SHARE + _BURST_BYTES

    def _catch_bursts(self, now: float) -> None:
        """Read ahead where demand may be at a new peak, which could be over in ten seconds."""
        rows = zip(self._columns, self._usage, self._swap, self._burst_levels, strict=True)
        grown = [path for path, usage, swap, level in rows if (usage or 0) + (swap or 0) > level]
        if not (paths := grown[:_MAX_BURSTS]):
            return
        for path, reading in zip(paths, self._files.containers(paths), strict=True):
            self._recorder.add_reading(path, now, reading)
            self._burst_levels[self._columns[path]] = self._burst_level(path)


def _is_measured(reading: Reading) -> bool:
    """A sandboxed runtime leaves the container's cgroup empty, and its zeros would mislead."""
    return reading != _UNREAD and (reading.usage != 0 or bool(reading.swap))
