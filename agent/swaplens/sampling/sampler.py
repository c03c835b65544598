"""The loop: read, derive, and publish one immutable snapshot."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from swaplens.gpu.nvml import GpuSource
from swaplens.gpu.tracker import GpuTracker
from swaplens.host.interface import Host
from swaplens.kube.pods import PodSource
from swaplens.model.identity.pods import Pod
from swaplens.model.readings import Moment
from swaplens.model.snapshot import Snapshot
from swaplens.sampling.kill_tracker import KillTracker, Saved, Update
from swaplens.sampling.kill_watch import LOOK_SECONDS, KillWatch
from swaplens.sampling.node_reader import NodeReader, Occasion

TICK_SECONDS = 1.0
_MOST_FIRST_LOOKS = 4  # A storm never settles.


class Inputs(NamedTuple):
    host: Host
    pods: PodSource | None = None
    node_name: str | None = None
    kernel_log: bool = True
    pod_logs: bool = True
    gpu: GpuSource | None = None


class Step(NamedTuple):
    now: Moment
    is_tick: bool  # Else a wake-up between ticks, for a new cgroup or a kill.


class Published(NamedTuple):
    snapshot: Snapshot
    incidents: tuple[bytes, ...]  # JSON, oldest first.
    at: float  # On this process's monotonic clock.


class Sampler:
    def __init__(
        self,
        inputs: Inputs,
        saved: Saved | None = None,
        on_update: Callable[[Update], None] = lambda update: None,
    ) -> None:
        self.inputs = inputs
        self.reader = NodeReader(inputs.host, inputs.pods, inputs.pod_logs)
        self.gpu = GpuTracker(self.reader, inputs.gpu)
        self._watch = KillWatch(self.reader, inputs.kernel_log, self.gpu.note_log)
        self._tracker = KillTracker(self.reader, inputs.node_name, saved, self.gpu.before)
        self._on_update = on_update
        self._has_new_names = False
        self._pods: tuple[Pod, ...] = ()

    @property
    def is_settled(self) -> bool:
        """False while a kill may be half seen, and another step is needed soon."""
        return self._watch.is_settled and not self._tracker.is_waiting

    def step(self, step: Step) -> Published:
        now, is_tick = step
        reader, tracker = self.reader, self._tracker
        self._watch.read_log(now)
        changes = self.inputs.host.changes()
        has_new_members = reader.refresh_members(now, changes, tracker.killed_pods)
        if has_new_members:
            self._pods, self._has_new_names = tuple(reader.roster.shown.values()), True
        occasion = Occasion(is_tick, is_tick and reader.is_full_pass_due(now), has_new_members)
        evidence = self._watch.look(now, changes, occasion, tracker.is_waiting)
        reader.read(now, occasion)
        self.gpu.update(now, has_new_members=has_new_members, has_log=self._watch.has_log)
        if evidence:
            if update := tracker.add(now, evidence, self._has_new_names):
                self._on_update(update)
            self._has_new_names = False

        pod_health = self.inputs.pods.health if self.inputs.pods else None
        healths = (
            reader.cgroup_health,
            reader.node_health,
            pod_health,
            self._watch.log_health,
            self.gpu.health,
        )
        snapshot = Snapshot(
            time=now.wall,
            pods=self._pods,
            memory=reader.memory,
            usage=reader.usage,
            swap=reader.swap,
            kills=tracker.kills,
            gpus=self.gpu.gpus,
            sources=tuple(health.status for health in healths if health and health.status),
        )
        return Published(snapshot, tracker.incidents, time.monotonic())

    def run(self, steps: Iterator[Step]) -> Iterator[Published]:
        """Publish after each step, from the first in which earlier kills are all counted."""
        has_begun = False
        for count, step in enumerate(steps, 1):
            published = self.step(step)
            has_begun = has_begun or self.is_settled or count >= _MOST_FIRST_LOOKS
            if has_begun:
                yield published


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
