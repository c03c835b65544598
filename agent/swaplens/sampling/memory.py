"""Reads the memory of the node and of its cgroups, each at its own pace."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct, field, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kernel.node import NodeFiles
from swaplens.kernel.swappiness import Swappiness
from swaplens.model.figures.memory import derive_memory
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Member, Members
from swaplens.model.processes import Inspected
from swaplens.model.readings import Reading
from swaplens.model.recorder import Point, Recorder, Track, undipped
from swaplens.model.snapshot import Memory, NodeMemory
from swaplens.sampling.fast_pass import Counts, FastPass
from swaplens.sampling.kill_watch import KillSigns

# A container whose demand may have outgrown its recent peak by this much is read ahead of its turn.
_BURST_SHARE, _BURST_BYTES = 0.05, 4 << 20
_MOST_READ_AHEAD = 16  # In one tick.
_POD_OVERHEAD = 4 << 20  # More than a pause container and its like take.
_UNREAD = Reading()


class NodeCollector(Collector[NodeMemory]):
    def __init__(self, health: Health, files: NodeFiles) -> None:
        super().__init__(health)
        self._files = files
        self._node, self._track = NodeMemory(), Track()

    def collect(self, step: Step, records: Records) -> NodeMemory:
        if records.of(Census).is_reading_due(is_tick=step.is_tick, is_full=step.is_full):
            node = self._files.read(step.now.wall)
            self._track.add_point(Point(step.now.steady, node.swap_in, node.stall_some))
            rates = self._track.rates()
            self._node = structs.replace(
                node,
                swappiness=records.of(Swappiness).value,
                swap_out=undipped(self._node.swap_out, node.swap_out),
                thrash=rates.thrash,
                stall_ratio=rates.stall,
            )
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
        self._fast_pass = FastPass(files)
        self._recorder = Recorder()
        self._readings: dict[str, Reading] = {}
        self._memory = Memory()
        self._usage: Sequence[int | None] = ()
        self._swap: Sequence[int | None] = ()
        self._columns: dict[str, int] = {}
        self._calm: list[tuple[float, float]] = []  # For each column, see `_calm_range`.

    def collect(self, step: Step, records: Records) -> Measured:
        now, census = step.now.steady, records.of(Census)
        self._recorder.note_step(now)
        if census.has_changed:
            self._note_cgroups(census, now)
        if step.is_full:
            self._recorder.forget_gone(census.layout.cgroups, now)
        if census.is_reading_due(is_tick=step.is_tick, is_full=step.is_full):
            self._note_borrowed(records.of(Inspected))
            self._read_cgroups(census, records.of(NodeMemory), now, step.is_full)
            self._derive(census, records)
        if step.is_tick or step.is_full or census.has_changed:
            self._usage, self._swap = self._just_read() if step.is_full else self._fast_pass.read()
        if step.is_tick:
            counts = [*self._usage, *self._swap]
            self._recorder.add_frame(now, self._columns, counts, self._node_files.swap_free())
            self._catch_bursts(now)
        return Measured(self._memory, self._usage, self._swap, self._recorder, self._readings)

    def after_error(self, last: Measured) -> Measured:
        """No figures, but the history that explains a kill stays."""
        return Measured(recorder=self._recorder, readings=self._readings)

    def _note_cgroups(self, census: Census, now: float) -> None:
        self._recorder.note_cgroups(census.layout.cgroups, replaced=census.replaced, now=now)
        for path in census.replaced:
            self._files.forget(path)
            self._readings.pop(path, None)

    def _note_borrowed(self, inspected: Inspected) -> None:
        for path, found in inspected.cgroups.items():
            if found.borrowed is not None and (track := self._recorder.tracks.get(path)):
                track.set_borrowed(found.borrowed)

    def _just_read(self) -> tuple[Counts, Counts]:
        readings = [self._recorder.tracks[path].reading for path in self._columns]
        return [each.usage for each in readings], [each.swap for each in readings]

    def _read_cgroups(self, census: Census, node: NodeMemory, now: float, is_full: bool) -> None:
        members = census.members

        def due(paths: list[str]) -> list[str]:
            return paths if is_full else [path for path in paths if path in census.young]

        paths = due([member.path for member in members.containers])
        for path, reading in zip(paths, self._files.containers(paths), strict=True):
            self._recorder.add_reading(path, now, reading, node.faults)
        paths = due(members.totals)
        self._readings.update(zip(paths, self._files.totals(paths), strict=True))
        paths = due([*members.pod_roots, *self._pods_with_leftovers(members)])
        for path, stat in zip(paths, self._files.stats(paths), strict=True):
            self._readings[path] = structs.replace(self._readings[path], stat=stat)
        paths = due([unit.path for unit in members.units])
        self._readings.update(zip(paths, self._files.units(paths), strict=True))

    def _pods_with_leftovers(self, members: Members) -> list[str]:
        """Pods that hold more than their containers do, such as the cache of an earlier run.

        In any other, what can be dropped is the containers' own, which spares a memory.stat.
        """
        held: Counter[str] = Counter()
        for member in members.containers:
            if member.pod_path:
                held[member.pod_path] += self._recorder.tracks[member.path].reading.usage or 0
        return [
            path
            for path, usage in held.items()
            if (self._readings[path].usage or 0) > usage + _POD_OVERHEAD
        ]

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
        self._follow_fast(running, census.members.pod_roots)

    def _follow_fast(self, running: Sequence[Member], pod_roots: Sequence[str]) -> None:
        paths = [member.path for member in running]
        if paths != list(self._columns):
            self._columns = {path: column for column, path in enumerate(paths)}
        tracks = self._recorder.tracks
        self._fast_pass.follow({path: tracks[path].reading for path in paths}, pod_roots)
        self._calm = [_calm_range(tracks[path]) for path in paths]

    def _catch_bursts(self, now: float) -> None:
        """Read ahead where demand may be at a new peak, which could be over in ten seconds."""
        tracks = self._recorder.tracks
        rows = zip(self._columns, self._usage, self._swap, self._calm, strict=True)
        due = [
            (tracks[path].points[-1].time, path)
            for path, usage, swap, (least, most) in rows
            if not least <= (usage or 0) + (swap or 0) <= most
        ]
        # Where there are too many, they take turns.
        if not (paths := [path for last, path in sorted(due)[:_MOST_READ_AHEAD] if last < now]):
            return
        for path, reading in zip(paths, self._files.containers(paths), strict=True):
            self._recorder.add_reading(path, now, reading)
            self._calm[self._columns[path]] = _calm_range(tracks[path])


def _calm_range(track: Track) -> tuple[float, float]:
    """The usage plus swap within which a container's demand cannot be at a new peak."""
    reading, demand_peak = track.reading, track.demand_peak or 0
    usage, margin = reading.usage or 0, demand_peak * _BURST_SHARE + _BURST_BYTES
    total, rise = usage + (reading.swap or 0), demand_peak - (reading.demand or 0) + margin
    if reading.spare <= margin:
        return 0, total + rise
    if usage + rise > (reading.limit or math.inf):
        return math.inf, 0  # None: at the limit, a burst only takes the place of cache.
    return total - margin, total + rise  # Cache that goes makes room for a burst to hide in.


def _is_measured(reading: Reading) -> bool:
    """A sandboxed runtime leaves the container's cgroup empty, and its zeros would mislead."""
    return reading != _UNREAD and (reading.usage != 0 or bool(reading.swap))
