"""The flight recorder: the last minutes of each container, in bounded memory."""

import math
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack, structs

from swaplens.model.figures.need import need_between, need_so_far
from swaplens.model.readings import Reading
from swaplens.model.uncounted import JointReading, NodeFaults, uncounted_between

KEPT_SECONDS = 180
RATE_SECONDS = 30
PEAK_SECONDS = 120
MAX_GONE_TRACKS = 256
_SHORTEST_RATE_SPAN = 0.9
_JITTER = 0.5
_BLIND_SECONDS = 5  # After a longer gap, a burst may have come and gone.
_START_UP_SECONDS = 60
_LATELY_SECONDS = 10
_LEVEL_BYTES = 1 << 20  # A rise of less over the rate's span is noise.
_MOST_IN_WRITEBACK = 1 << 20


class Point(Struct, frozen=True, gc=False):
    time: float
    swap_in: int | None
    stall: float | None
    demand: int | None = None
    file_refault: int | None = None
    io_stall: float | None = None


class Rates(Struct, frozen=True, gc=False):
    thrash: float | None = None
    stall: float | None = None
    growth: float | None = None
    refault: float | None = None
    io_stall: float | None = None


class Track:
    """The full readings of one cgroup."""

    __slots__ = (
        "_joint",
        "borrowed",
        "demand_peak",
        "need_max",
        "points",
        "reading",
        "started",
        "uncounted",
        "unevictable_max",
    )

    def __init__(self, started: float = -math.inf) -> None:
        """`started` is when the cgroup appeared, if that was seen."""
        self.started = started
        self.points: list[Point] = []
        self.reading = Reading()
        self.demand_peak: int | None = None
        self.need_max: int | None = None
        self.unevictable_max = 0
        self.borrowed: int | None = None  # Mapped pages that are charged to another cgroup.
        self.uncounted = 0  # Swap-in that its readings lack. Its points have it.
        self._joint: JointReading | None = None

    def estimate_uncounted(self, now: float, reading: Reading, node: NodeFaults) -> None:
        earlier, self._joint = self._joint, JointReading(now, reading, node)
        if earlier:
            self.uncounted += uncounted_between(earlier, self._joint)

    def add(self, now: float, reading: Reading, *, is_watched: bool) -> None:
        """`is_watched`: its usage was read each second since its last reading, or its start."""
        if self.need_max is None or (reading is not self.reading and reading != self.reading):
            self._take(reading, is_watched)
        reading, stat = self.reading, self.reading.stat
        point = Point(
            time=now,
            swap_in=None if stat.swap_in is None else stat.swap_in + self.uncounted,
            stall=reading.stall_some,
            demand=reading.demand,
            file_refault=stat.file_refault,
            io_stall=reading.io_stall,
        )
        self.add_point(point)
        if point.demand is not None and point.demand >= (self.demand_peak or 0):
            self.demand_peak = point.demand
        else:
            start = now - PEAK_SECONDS
            recent = [p.demand for p in self.points if p.time >= start and p.demand is not None]
            self.demand_peak = max(recent) if recent else None

    def _take(self, reading: Reading, is_watched: bool) -> None:
        self._raise_need(reading, is_watched)
        stat = reading.stat
        self.unevictable_max = max(self.unevictable_max, stat.unevictable or 0)
        if (swap_out := undipped(self.reading.stat.swap_out, stat.swap_out)) != stat.swap_out:
            reading = structs.replace(reading, stat=structs.replace(stat, swap_out=swap_out))
        self.reading = reading

    def _raise_need(self, reading: Reading, is_watched: bool) -> None:
        if self.need_max is None and (self.points or not is_watched):
            need = need_so_far(reading)
        else:
            need = need_between(self.reading, reading, is_watched=is_watched)
        if need is not None:
            self.need_max = max(self.need_max or 0, need + (self.borrowed or 0))

    def set_borrowed(self, borrowed: int) -> None:
        """On a node where nobody else has read them, these pages would be its own."""
        if self.need_max is not None:
            earlier = self.need_max + (borrowed if self.borrowed is None else 0)
            self.need_max = max(earlier, (self.reading.need or 0) + borrowed)
        self.borrowed = borrowed

    def add_point(self, point: Point) -> None:
        self.points.append(point)
        while self.points[0].time < point.time - KEPT_SECONDS:
            del self.points[0]

    def rates(self) -> Rates:
        """Per second over the last 30 s, or over as much of that as was seen."""
        old, new = self._before(RATE_SECONDS), self.points[-1]
        span = new.time - old.time
        if span < _SHORTEST_RATE_SPAN:
            return Rates()
        return Rates(
            thrash=_rate(old.swap_in, new.swap_in, span),
            stall=_rate(old.stall, new.stall, span),
            growth=self._growth(old, new),
            refault=_rate(old.file_refault, new.file_refault, span),
            io_stall=_rate(old.io_stall, new.io_stall, span),
        )

    def _before(self, seconds: float) -> Point:
        start = self.points[-1].time - seconds + _JITTER
        for point in reversed(self.points):
            if point.time <= start:
                break
        return point

    def _growth(self, old: Point, new: Point) -> float | None:
        """None unless it is a trend: not a start-up, a single step, or a rise that has ended."""
        span = new.time - old.time
        if span < RATE_SECONDS - _JITTER or new.time < self.started + _START_UP_SECONDS:
            return None
        first, last = old.demand, new.demand
        if first is None or last is None or last - first < _LEVEL_BYTES:
            return None
        if (lately := self._before(_LATELY_SECONDS).demand) is None:
            return None
        least = (last - first) / 20
        return (last - first) / span if first + least < lately < last - least else None


def undipped(old: int | None, new: int | None) -> int | None:
    """Swap-out is a difference of counters, and dips while zswap writes a page back.

    Prometheus would take the dip for a reset.
    """
    return old if old and new is not None and 0 < old - new <= _MOST_IN_WRITEBACK else new


def _rate(old: float | None, new: float | None, span: float) -> float | None:
    return None if old is None or new is None or new < old else (new - old) / span


class Sample(NamedTuple):
    time: float
    usage: int | None
    swap: int | None


class _Frame(NamedTuple):
    time: float
    columns: Mapping[str, int]
    values: bytes  # Every container's usage, then every container's swap.
    node_swap_free: int | None


class Recorder:
    def __init__(self) -> None:
        self.tracks: dict[str, Track] = {}
        self._frames: deque[_Frame] = deque(maxlen=KEPT_SECONDS)
        self._appeared: dict[str, float] = {}
        self._last_step = self._watched_since = -math.inf

    def note_cgroups(
        self, paths: Collection[str], *, replaced: Collection[str], now: float
    ) -> None:
        """Learn when each cgroup appeared. Those of the first call may be of any age."""
        time = now if self._appeared else -math.inf
        known = {path: at for path, at in self._appeared.items() if path not in replaced}
        self._appeared = {path: known.get(path, time) for path in paths}
        for path in self._appeared.keys() & replaced:
            self.tracks.pop(path, None)

    def note_step(self, now: float) -> None:
        if now > self._last_step + _BLIND_SECONDS:
            self._watched_since = now
        self._last_step = now

    def add_reading(
        self, path: str, now: float, reading: Reading, node: NodeFaults | None = None
    ) -> None:
        """Give `node` only if it was read in the same step."""
        if track := self.tracks.get(path):
            is_watched = track.points[-1].time >= self._watched_since
        else:
            track = self.tracks[path] = Track(self._appeared.get(path, -math.inf))
            is_watched = track.started > max(self._watched_since, now - _BLIND_SECONDS)
        # Where swap-out is counted, all swap-in is too.
        if node and reading.stat.swap_out is None and reading.stat.major_faults is not None:
            track.estimate_uncounted(now, reading, node)
        track.add(now, reading, is_watched=is_watched)

    def add_frame(
        self,
        now: float,
        columns: Mapping[str, int],
        values: Sequence[int | None],
        node_swap_free: int | None,
    ) -> None:
        """Keep one second's usage and swap. `columns` gives each container's place in them."""
        self._frames.append(_Frame(now, columns, msgpack.encode(values), node_swap_free))

    def samples(self, path: str, since: float, until: float) -> list[Sample]:
        samples = []
        for time, columns, packed, _ in self._frames:
            if since <= time <= until and (column := columns.get(path)) is not None:
                values = msgpack.decode(packed)
                if values[column] is not None:
                    samples.append(Sample(time, values[column], values[column + len(columns)]))
        return samples

    def node_swap_free(self, since: float) -> list[int]:
        return [
            frame.node_swap_free
            for frame in self._frames
            if frame.time >= since and frame.node_swap_free is not None
        ]

    def forget_gone(self, live: Collection[str], now: float) -> None:
        gone = [(t.points[-1].time, path) for path, t in self.tracks.items() if path not in live]
        for rank, (last_seen, path) in enumerate(sorted(gone, reverse=True)):
            if rank >= MAX_GONE_TRACKS or last_seen < now - KEPT_SECONDS:
                del self.tracks[path]
