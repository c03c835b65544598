"""Decides when to look for kills, and reads the evidence in the order that the model needs."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import structs

from swaplens.health import Health
from swaplens.host.interface import Changes
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.kernel.cgroups import files
from swaplens.kernel.log import KernelLog
from swaplens.model.identity.layout import is_within, parent
from swaplens.model.oom.reconciler import Ended
from swaplens.model.oom.report import Report
from swaplens.model.readings import Events, Moment
from swaplens.sampling.node_reader import NodeReader, Occasion

LOOK_SECONDS = 0.2
_EVENTS = "memory.events"


class Evidence(NamedTuple):
    reports: list[Report]
    events: Mapping[str, Events]
    ended: list[Ended]
    has_backlog: bool  # The reports may be old.


class KillWatch:
    def __init__(
        self, reader: NodeReader, kernel_log: bool, on_message: Callable[[str], None] | None = None
    ) -> None:
        self.log_health = Health("kernel_log")
        self._reader = reader
        self._log = None
        if kernel_log:
            self._log = KernelLog(
                reader.host, self.log_health, reader.node_files.boot_time, on_message
            )
        self._reports: dict[int, Report] = {}
        self._reports_are_due = self._has_backlog = False
        self._wants_look = True
        self._last_look = -math.inf
        self._unarmed: set[str] = set()  # Cgroups whose next event will send no notification.
        self._can_arm = False
        self._node_kills: int | None = None
        self._ended: list[Ended] = []

    @property
    def is_settled(self) -> bool:
        return not (self._wants_look or self._reports)

    @property
    def has_log(self) -> bool:
        return self.log_health.status is not None and self.log_health.status.up

    def read_log(self, now: Moment) -> None:
        """Call this before the cgroups are listed, so that they are no older than the log."""
        was_up = self.has_log
        for report in self._log.read(now.wall) if self._log else ():
            self._reports[report.sequence] = report
            self._has_backlog |= not was_up

    def look(
        self, now: Moment, changes: Changes, occasion: Occasion, is_waiting: bool
    ) -> Evidence | None:
        """The evidence, if anything may have happened. `is_waiting` asks for a second look."""
        if occasion.has_new_members or changes.lost:
            self._ended = self._find_ended()
            self._unarmed = self._reader.layout.cgroups.keys() - {""}
            self._arm(list(self._unarmed))
            self._wants_look = True
        self._wants_look |= self._counters_moved(changes, occasion)
        has_news = is_waiting or not self.is_settled
        if not (has_news or occasion.is_full) or now.steady - self._last_look < LOOK_SECONDS / 2:
            return None
        if has_news:
            self._node_kills = self._reader.node_files.oom_kills()
            self._reader.cgroup_files.read_events(list(self._reader.layout.cgroups))
        self._wants_look, self._last_look = False, now.steady

        # A report waits for one look, by when the kernel has logged the rest of its group.
        reports, has_backlog = [], self._has_backlog
        if self._reports_are_due or is_waiting:
            reports = [r for each in self._reports.values() if (r := self._on_this_node(each))]
            self._reports, self._has_backlog = {}, False
        self._reports_are_due = bool(self._reports)
        return Evidence(reports, self._events(), self._ended, has_backlog)

    def _counters_moved(self, changes: Changes, occasion: Occasion) -> bool:
        reader = self._reader
        written = (file.removeprefix(MOUNT).removesuffix(f"/{_EVENTS}") for file in changes.files)
        paths = [path for path in written if path in reader.layout.cgroups]
        self._unarmed.update(paths)
        if occasion.is_full or (occasion.is_tick and not self._can_arm):
            paths = list(self._unarmed)
            self._arm(paths)
        elif tops := [path for path in paths if not parent(path)]:
            self._arm(tops)  # These see all below them, so the rest can wait for a full pass.
        if paths and reader.cgroup_files.read_events(paths):
            return True
        # The node's counter is the last resort, for a kill that neither log nor cgroup signals.
        is_due = occasion.is_full or (occasion.is_tick and not self.has_log)
        return is_due and reader.node_files.oom_kills() != self._node_kills

    def _arm(self, paths: list[str]) -> None:
        results = map(self._reader.host.arm, files(paths, _EVENTS))
        armed = [path for path, is_armed in zip(paths, results, strict=True) if is_armed]
        if len(paths) == len(self._unarmed):
            self._can_arm = len(armed) == len(paths)
        self._unarmed.difference_update(armed)

    def _events(self) -> dict[str, Events]:
        reader = self._reader
        read = reader.cgroup_files.events
        # The true root has no memory.events. A node in a container has, and shares /proc/vmstat.
        events = {} if self._node_kills is None else {"": Events(self._node_kills)}
        events |= {path: read[path] for path in reader.layout.cgroups if path in read}
        for path, each in read.items():
            if each.oom_kill and each.oom_group_kill is None and path in events:
                events[path] = structs.replace(each, kills_as_group=self._kills_as_group(path))
        return events

    def _kills_as_group(self, path: str) -> bool | None:
        """A cgroup's own setting, or for one that holds containers, False if none has it."""
        reader = self._reader
        read = reader.cgroup_files.kills_as_group
        kind = reader.layout.locate(path).kind
        if kind in ("container", "unit"):
            return read(path)
        leaves = [member.path for member in reader.members.containers]
        if kind == "group":
            leaves = [unit.path for unit in reader.members.units if is_within(unit.path, path)]
        return None if not leaves or any(map(read, leaves)) else False

    def _on_this_node(self, report: Report) -> Report | None:
        """The report in this node's own paths. A node in a container sees its host's whole log."""
        reader, layout = self._reader, self._reader.layout
        is_nested = "" in reader.cgroup_files.events
        if report.path is None:
            return None if is_nested else report
        path = layout.without_prefix(report.path)
        victim = layout.locate(path)
        is_known = (
            victim.pod_uid in reader.members.pod_paths or victim.pod_uid in reader.roster.uids
        )
        if (is_nested or path != report.path) and not is_known:
            return None
        domain = report.domain and layout.locate(layout.without_prefix(report.domain))
        if domain and domain.kind == "container":
            victim = domain  # A container names its own sub-cgroups, and could forge the rest.
        return structs.replace(
            report, path=victim.path, domain=domain.path if domain else report.domain
        )

    def _find_ended(self) -> list[Ended]:
        place = self._reader.layout.container_path
        ended = [
            Ended(end.container_id, place(pod.uid, pod.qos, end.container_id), end.time)
            for pod in self._reader.roster.shown.values()
            for spec in pod.containers
            for end in spec.terminations
            if end.reason == "OOMKilled" and end.container_id
        ]
        return sorted(ended, key=lambda container: -(container.time or 0))
