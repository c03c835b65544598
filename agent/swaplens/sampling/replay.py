"""Runs the sampler over a capture archive, on the archive's clock."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from swaplens.errors import SwaplensError
from swaplens.host.archive import read_archive
from swaplens.host.capture import ReplayedHost
from swaplens.model.readings import Moment
from swaplens.sampling.kill_watch import LOOK_SECONDS
from swaplens.sampling.sampler import Inputs, Published, Sampler, Step

_LAST_LOOKS = 4


class Replay:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.manifest, frames = read_archive(path)
        if (first := next(frames, None)) is None:
            raise SwaplensError(f"the capture {path} holds no frame")
        self._frames = frames
        self._first = first
        self._host = ReplayedHost(self.manifest.page_size)
        self._host.show(first)
        pods = self._host if self.manifest.has_pods else None
        self.sampler = Sampler(
            Inputs(
                self._host,
                pods,
                self.manifest.node_name,
                self.manifest.has_kernel_log,
                gpu=self._host,
            )
        )

    def run(self) -> Iterator[Published]:
        try:
            yield from self.sampler.run(self._steps())
        except (ValueError, OverflowError) as error:
            raise SwaplensError(f"the capture {self._path} is malformed: {error}") from error

    def _steps(self) -> Iterator[Step]:
        for frame in chain([self._first], self._frames):
            if frame is not self._first:
                self._host.show(frame)
            yield Step(Moment(frame.time, frame.steady), frame.is_tick)
        for look in range(1, _LAST_LOOKS + 1):  # The capture may end in the middle of a kill.
            if not self.sampler.is_settled:
                later = look * LOOK_SECONDS
                yield Step(Moment(frame.time + later, frame.steady + later), False)
