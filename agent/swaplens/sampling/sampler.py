"""The loop: run every collector, time it, contain its errors, and publish the result."""

import math
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from swaplens.collector import Collector, Published, Records, Step
from swaplens.errors import MalformedCaptureError
from swaplens.gpu.tracker import GpuRecord
from swaplens.health import Vitals
from swaplens.model.identity.census import Census
from swaplens.model.journal import Journal
from swaplens.model.readings import Moment
from swaplens.model.snapshot import Memory, NodeMemory, Snapshot
from swaplens.sampling.collectors import Inputs, collectors
from swaplens.sampling.kill_tracker import KillRecord
from swaplens.sampling.kill_watch import LOOK_SECONDS, KillSigns
from swaplens.sampling.memory import Measured
from swaplens.sampling.settings import TICK_SECONDS

FULL_SECONDS = 9.5  # Just under 10 s, so that jitter cannot delay the pass by a tick.
_MOST_FIRST_STEPS = 4  # Publish after four steps even if kills keep arriving.


class _Guarded:
    """Runs one collector. Any error of its becomes `swaplens_source_up` 0."""

    def __init__(self, collector: Collector[Any]) -> None:
        self.collector = collector
        self.record: Any = None
        self._has_crashed = False
        self._seconds = 0.0  # Spent since its source was last told.

    def run(self, step: Step, records: Records) -> None:
        collector, started = self.collector, time.perf_counter()
        try:
            step = step._replace(is_full=True) if self._has_crashed else step
            self.record = collector.collect(step, records)
            if self._has_crashed:
                self._has_crashed = False
                collector.health.recovered(collector)
        except MalformedCaptureError:
            raise
        except Exception as error:
            self._has_crashed = True
            collector.health.crashed(collector, _described(error))
            self.record = None if self.record is None else collector.after_error(self.record)
        if self.record is not None:
            records[type(self.record)] = self.record
        self._seconds += time.perf_counter() - started
        if step.is_full:  # Counting it in each step would cost more than most collectors do.
            collector.health.took(self._seconds)
            self._seconds = 0.0


def _described(error: Exception) -> str:
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)  # Reads no source from the disk.
    return f"{type(error).__name__} in {Path(frame.f_code.co_filename).name}, line {line}: {error}"


class Sampler:
    def __init__(
        self,
        inputs: Inputs,
        journal: Journal | None = None,
        vitals: Vitals | None = None,
    ) -> None:
        self._vitals = vitals or Vitals()
        self._guarded = list(map(_Guarded, collectors(inputs, self._vitals, journal)))
        self._records = Records()
        self._next_full = -math.inf

    @property
    def is_settled(self) -> bool:
        """False while a kill may be half seen, and another step is needed soon."""
        records = self._records
        return records.of(KillSigns).is_settled and not records.of(KillRecord).is_counting

    def step(self, step: Step) -> Published:
        if step.is_tick and step.now.steady >= self._next_full:
            self._next_full = step.now.steady + FULL_SECONDS
            step = step._replace(is_full=True)
        self._records = records = Records(self._records)
        for guarded in self._guarded:
            guarded.run(step, records)
        kills = records.of(KillRecord)
        return Published(
            snapshot=self._snapshot(step.now, records),
            incidents=kills.incidents,
            at=time.monotonic(),
            records=records,
            metrics=[
                (each.collector.metrics, each.record)
                for each in self._guarded
                if each.collector.metrics and each.record is not None
            ],
            vitals=self._vitals,
        )

    def run(self, steps: Iterator[Step]) -> Iterator[Published]:
        """Publish after each step, from the first in which earlier kills are all counted."""
        has_begun = False
        for count, step in enumerate(steps, 1):
            published = self.step(step)
            has_begun = has_begun or self.is_settled or count >= _MOST_FIRST_STEPS
            if has_begun:
                yield published

    def _snapshot(self, now: Moment, records: Records) -> Snapshot:
        measured = records.of(Measured)
        memory = measured.memory
        if memory.node.total is None:  # The node's figures outlive an error in the cgroups'.
            memory = memory if memory.containers else Memory(records.of(NodeMemory))
        return Snapshot(
            time=now.wall,
            pods=records.of(Census).pods,
            memory=memory,
            usage=measured.usage,
            swap=measured.swap,
            kills=records.of(KillRecord).kills,
            gpus=records.of(GpuRecord).gpus,
            sources=self._vitals.source.statuses(),
        )


def live_steps(wait: Callable[[float], None], is_settled: Callable[[], bool]) -> Iterator[Step]:
    """A tick each second, and between ticks at most five wake-ups a second."""
    next_tick, pause = time.monotonic(), LOOK_SECONDS * 0.6
    while True:
        now = Moment(time.time(), time.monotonic())
        if is_tick := now.steady >= next_tick:
            next_tick = max(next_tick + TICK_SECONDS, now.steady + TICK_SECONDS / 2)
        yield Step(now, is_tick)
        if not (is_tick and is_settled()):
            time.sleep(pause if is_tick else max(min(pause, next_tick - time.monotonic()), 0))
        if is_settled():
            wait(next_tick - time.monotonic())
        pause = LOOK_SECONDS
