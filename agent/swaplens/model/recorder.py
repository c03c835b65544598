"""The flight recorder: the last minutes of each container, in bounded memory."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from swaplens.model.readings import Reading

KEPT_SECONDS = 180
RATE_SECONDS = 30
PEAK_SECONDS = 120
MAX_GONE_TRACKS = 256
_SHORTEST_RATE_SPAN = 0.9
_JITTER = 0.5


class Point(Struct, frozen=True, gc=False):
    time: float
    swap_in: int | None
    stall: float | None
    demand: int | None


class Rates(Struct, frozen=True, gc=False):
    thrash: float | None = None
    stall: float | None = None
    growth: float | None = None


class Track:
    """The full readings of one cgroup."""

    __slots__ = ("demand_peak", "points", "reading")

    def __init__(self) -> None:
        self.points: deque[Point] = deque()
        self.reading = Reading()
        self.demand_peak: int | None = None

    def add(self, now: float, reading: Reading) -> None:
        self.reading = reading
        self.add_point(Point(now, reading.stat.swap_in, reading.stall_some, reading.demand))
        start = now - PEAK_SECONDS
        recent = [p.demand for p in self.points if p.time >= start and p.demand is not None]
        self.demand_peak = max(recent) if recent else None

    def add_point(self, point: Point) -> None:
        self.points.append(point)
        while self.points[0].time < point.time - KEPT_SECONDS:
            self.points.popleft()

    def rates(self) -> Rates:
        """Per second over the last 30 s, or over as much of that as was seen."""
        new = self.points[-1]
        start = new.time - RATE_SECONDS + _JITTER
        for old in reversed(self.points):
            if old.time <= start:
                break
        span = new.time - old.time
        if span < _SHORTEST_RATE_SPAN:
            return Rates()
        growth = None
        if old.demand is not None and new.demand is not None:
            growth = (new.demand - old.demand) / span
        return Rates(
            _rate(old.swap_in, new.swap_in, span), _rate(old.stall, new.stall, span), growth
        )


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

    def add_reading(self, path: str, now: float, reading: Reading) -> None:
        if (track := self.tracks.get(path)) is None:
            track = self.tracks[path] = Track()
        track.add(now, reading)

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
