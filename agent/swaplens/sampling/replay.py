"""Runs the sampler over a capture archive, on the archive's clock."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile
from pathlib import Path

from swaplens.collector import Published, Step
from swaplens.errors import SwaplensError
from swaplens.host.archive import read_archive
from swaplens.host.capture import ReplayedHost
from swaplens.model.oom.stored import decode_incident
from swaplens.model.readings import Moment
from swaplens.sampling.collectors import Inputs
from swaplens.sampling.kill_watch import LOOK_SECONDS
from swaplens.sampling.sampler import Sampler
from swaplens.sampling.settings import TICK_SECONDS

_LAST_LOOKS = 4
_WORTH_A_CHART = 30  # Samples.
_LONGEST_PAUSE = 3.0  # The captured node may have stood still, or set its clock.


class Replay:
    def __init__(self, path: Path) -> None:
        self.manifest, frames = read_archive(path)
        if (first := next(frames, None)) is None:
            raise SwaplensError(f"the capture {path} holds no frame")
        self._frames = frames
        self._first = first
        self.host = ReplayedHost(self.manifest.page_size)
        self.host.show(first)
        name, has_log = self.manifest.node_name, self.manifest.has_kernel_log
        self._sampler = Sampler(Inputs(self.host, node_name=name, kernel_log=has_log))

    def end(self) -> Published:
        return deque(self.run(), maxlen=1)[0]

    def run(self) -> Iterator[Published]:
        return self._sampler.run(self._steps())

    def _steps(self) -> Iterator[Step]:
        for frame in chain([self._first], self._frames):
            if frame is not self._first:
                self.host.show(frame)
            yield Step(Moment(frame.time, frame.steady), frame.is_tick)
        for look in range(1, _LAST_LOOKS + 1):  # The capture may end in the middle of a kill.
            if not self._sampler.is_settled:
                later = look * LOOK_SECONDS
                yield Step(Moment(frame.time + later, frame.steady + later), False)


def in_real_time(replayed: Iterable[Published]) -> Iterator[Published]:
    """Play at the speed at which the capture was made."""
    due, last = time.monotonic(), None
    for published in replayed:
        now = published.snapshot.time
        due += 0 if last is None else min(max(now - last, 0), _LONGEST_PAUSE)
        last, due = now, max(due, time.monotonic() - TICK_SECONDS)
        time.sleep(max(due - time.monotonic(), 0))
        yield published._replace(at=time.monotonic())


def from_first_kill(path: Path) -> Iterator[Published]:
    """Skip to where there are rates and a kill with a history. With none, skip nothing."""
    rest = dropwhile(_is_early, Replay(path).run())
    first = next(rest, None)
    return Replay(path).run() if first is None else chain([first], rest)


def _is_early(published: Published) -> bool:
    if published.snapshot.memory.node.thrash is None or not published.incidents:
        return True
    history = decode_incident(published.incidents[-1].json).history
    return history is None or len(history.seconds) < _WORTH_A_CHART
