"""Keeps the node's cgroups, names and readings current, each at its own pace."""

import math
from collections.abc import Collection, Container, Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from swaplens.health import Health
from swaplens.host.interface import Changes, Host
from swaplens.kernel.cgroup_tree import CgroupTree
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kernel.node import NodeFiles
from swaplens.kube.pod_logs import PodLogs
from swaplens.kube.pod_schema import ApiPod, to_pod
from swaplens.kube.pods import PodSource
from swaplens.model.identity.layout import Layout
from swaplens.model.identity.members import Member, Members
from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import LogNames, Roster
from swaplens.model.memory import derive_memory
from swaplens.model.readings import Moment, Reading
from swaplens.model.recorder import Point, Recorder, Track
from swaplens.model.snapshot import Memory, NodeMemory

FULL_SECONDS = 9.5  # The tick after this is the tenth.
_YOUNG_SECONDS = 2.5  # The runtime writes a cgroup's limits just after it has made it.
# A container that outgrows its recent sizes by this much is read ahead of its turn.
_BURST_SHARE, _BURST_BYTES, _MAX_BURSTS = 1.05, 4 << 20, 16
_UNREAD = Reading()


class Occasion(NamedTuple):
    """What is due in one step of the sampler."""

    is_tick: bool
    is_full: bool  # Every tenth tick.
    has_new_members: bool


class NodeReader:
    def __init__(self, host: Host, pods: PodSource | None, pod_logs: bool) -> None:
        self.host = host
        self.cgroup_health, self.node_health = Health("cgroups"), Health("node")
        self.pod_source = pods
        self.cgroup_files = CgroupFiles(host, self.cgroup_health)
        self.node_files = NodeFiles(host, self.node_health)
        self.roster = Roster()
        self.recorder = Recorder()
        self.members = Members(Layout(), self.roster)
        self.readings: dict[str, Reading] = {}  # Of all but the containers, which have tracks.
        self.memory = Memory()
        self.usage: Sequence[int | None] = ()
        self.swap: Sequence[int | None] = ()
        self._tree = CgroupTree(host, self.cgroup_health)
        self._logs = PodLogs(host, self.cgroup_health) if pod_logs else None
        self._items: Sequence[ApiPod] = ()
        self._listed: list[Pod] = []
        self._log_names = LogNames()
        self._node, self._node_track = NodeMemory(), Track()
        self._next_full = -math.inf
        self._young: dict[str, float] = {}
        self._columns: dict[str, int] = {}
        self._burst_levels: list[float] = []

    @property
    def layout(self) -> Layout:
        return self._tree.layout

    def refresh_members(self, now: Moment, changes: Changes, keep: Collection[str]) -> bool:
        """Follow cgroups and names, and say whether either changed."""
        changed = self._tree.refresh(changes, now.steady)
        for path in self._tree.replaced if changed else ():
            self.cgroup_files.forget(path)
            self.readings.pop(path, None)
            if path in self.layout.cgroups:
                self.recorder.tracks.pop(path, None)
        items = self.pod_source.pods() if self.pod_source else self._items
        log_names = self._logs.names() if self._logs else self._log_names
        if items is not self._items:
            self._items, self._listed, changed = items, list(self._to_pods(items)), True
        if log_names is not self._log_names or now.steady >= self.roster.next_expiry:
            self._log_names, changed = log_names, True
        if changed:
            cgroups = self.layout.cgroups.values()
            self.roster.update(self._listed, log_names, cgroups, now.steady, keep)
            self.members = Members(self.layout, self.roster)
        return changed

    def _to_pods(self, items: Sequence[ApiPod]) -> Iterator[Pod]:
        for item in items:
            try:
                yield to_pod(item)
            except ValueError as error:  # The API takes quantities such as 1e999.
                assert self.pod_source
                self.pod_source.health.stumbled(f"pod {item.metadata.name}: {error}", "quantity")

    def is_full_pass_due(self, now: Moment) -> bool:
        return now.steady >= self._next_full

    def read(self, now: Moment, occasion: Occasion) -> None:
        """Read usage and swap on each tick, and the rest in a full pass."""
        is_tick, is_full, has_new_members = occasion
        self._young = {path: end for path, end in self._young.items() if end > now.steady}
        if is_full:
            self._begin_full_pass(now)
        if is_full or has_new_members or (is_tick and self._young):
            self._read_node(now)
            self._read_cgroups(now.steady, is_full)
            self._derive()
        if is_tick or has_new_members:
            counts = self._usage_and_swap(is_full)
            self.usage, self.swap = counts[: len(self._columns)], counts[len(self._columns) :]
        if is_tick:
            self.recorder.add_frame(now.steady, self._columns, counts, self.node_files.swap_free())
            self._catch_bursts(now.steady)

    def _usage_and_swap(self, was_just_read: bool) -> list[int | None]:
        if not was_just_read:
            return self.cgroup_files.usage_and_swap(list(self._columns))
        readings = [self.recorder.tracks[path].reading for path in self._columns]
        return [each.usage for each in readings] + [each.swap for each in readings]

    def _read_node(self, now: Moment) -> None:
        node = self.node_files.read(now.wall)
        self._node_track.add_point(Point(now.steady, node.swap_in, node.stall_some, None))
        rates = self._node_track.rates()
        self._node = structs.replace(node, thrash=rates.thrash, stall_ratio=rates.stall)

    def _begin_full_pass(self, now: Moment) -> None:
        if self._next_full == -math.inf:
            self._young[""] = now.steady + _YOUNG_SECONDS  # So that the node has rates as soon.
        self._next_full = now.steady + FULL_SECONDS
        if problem := self.cgroup_files.problem():
            self.cgroup_health.failed(problem)
        else:
            self.cgroup_health.worked(now.wall)
            self._say_what_is_missing()
        self.recorder.forget_gone(self.layout.cgroups, now.steady)

    def _say_what_is_missing(self) -> None:
        if not self.members.pod_roots:
            self.cgroup_health.say_once(
                "no kubelet has made pod cgroups here, so there are no pods"
            )
        elif self.members.unnamed_pods and not self.roster.shown:
            self.cgroup_health.say_once(
                "nothing names the pods; give credentials and --node-name, or --pods-file"
            )

    def _read_cgroups(self, now: float, is_full: bool) -> None:
        members, tracks = self.members, self.recorder.tracks

        def due(paths: list[str], known: Container[str]) -> list[str]:
            self._young.update({path: now + _YOUNG_SECONDS for path in paths if path not in known})
            return paths if is_full else [path for path in paths if path in self._young]

        paths = due([member.path for member in members.containers], tracks)
        for path, reading in zip(paths, self.cgroup_files.containers(paths), strict=True):
            self.recorder.add_reading(path, now, reading)
        totals = [
            *members.pod_roots,
            *members.pod_paths.values(),
            *(c.path for c in members.strays),
        ]
        paths = due(totals, self.readings)
        self.readings.update(zip(paths, self.cgroup_files.totals(paths), strict=True))
        paths = due([unit.path for unit in members.units], self.readings)
        self.readings.update(zip(paths, self.cgroup_files.units(paths), strict=True))

    def _derive(self) -> None:
        tracks = self.recorder.tracks
        running = [m for m in self.members.containers if _is_measured(tracks[m.path].reading)]
        self.memory = derive_memory(
            self.members,
            running,
            tracks,
            self.readings,
            self.cgroup_files.events,
            self._node,
            self.host.page_size,
        )
        self._follow_fast(running)

    def _follow_fast(self, running: Sequence[Member]) -> None:
        paths = [member.path for member in running]
        if paths != list(self._columns):
            self._columns = {path: column for column, path in enumerate(paths)}
        self._burst_levels = [self._burst_level(path) for path in paths]

    def _burst_level(self, path: str) -> float:
        """Page cache counts as it last stood, so that only a rise in demand can reach this."""
        track = self.recorder.tracks[path]
        reading = track.reading
        slack = (track.demand_peak or 0) - (reading.demand or 0)
        return ((reading.usage or 0) + (reading.swap or 0) + slack) * _BURST_SHARE + _BURST_BYTES

    def _catch_bursts(self, now: float) -> None:
        """Read ahead where demand may be at a new peak, which could be over in ten seconds."""
        rows = zip(self._columns, self.usage, self.swap, self._burst_levels, strict=True)
        grown = [path for path, usage, swap, level in rows if (usage or 0) + (swap or 0) > level]
        if not (paths := grown[:_MAX_BURSTS]):
            return
        for path, reading in zip(paths, self.cgroup_files.containers(paths), strict=True):
            self.recorder.add_reading(path, now, reading)
            self._burst_levels[self._columns[path]] = self._burst_level(path)


def _is_measured(reading: Reading) -> bool:
    """A sandboxed runtime leaves the container's cgroup empty, and its zeros would mislead."""
    return reading != _UNREAD and (reading.usage != 0 or bool(reading.swap))
