"""Decides when to look for kills, and reads the evidence in the order that the model needs."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.cgroup_events import CgroupEvents
from swaplens.kernel.log import LogNews
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.identity.layout import is_within, parent
from swaplens.model.oom.reconciler import Ended
from swaplens.model.oom.report import Report
from swaplens.model.readings import Events

LOOK_SECONDS = 0.2


class Evidence(NamedTuple):
    reports: list[Report]
    events: Mapping[str, Events]
    ended: list[Ended]
    has_backlog: bool  # The log was just opened, so the reports may be old.


class KillSigns(Struct, frozen=True):
    evidence: Evidence | None = None  # Only in a step in which something may have happened.
    is_settled: bool = True  # Else another step is needed soon.
    events: Mapping[str, Events] = {}  # Each cgroup's counters as last read.


class KillWatch(Collector[KillSigns]):
    def __init__(
        self,
        health: Health,
        counters: CgroupEvents,
        node_files: NodeFiles,
        *,
        is_counting: Callable[[Records], bool],
    ) -> None:
        """`is_counting` says whether the last evidence left a kill half seen."""
        super().__init__(health)
        self._counters = counters
        self._node_files = node_files
        self._is_counting = is_counting
        self._census = Census()
        self._was_cut_short = False
        self._reports: dict[int, Report] = {}
        self._reports_are_due = self._has_backlog = False
        self._wants_look = True
        self._last_look = -math.inf
        self._unarmed: set[str] = set()  # Cgroups whose next event will send no notification.
        self._can_arm = False
        self._node_kills: int | None = None
        self._ended: list[Ended] = []

    @property
    def _is_settled(self) -> bool:
        return not (self._wants_look or self._reports)

    def collect(self, step: Step, records: Records) -> KillSigns:
        news, census = records.of(LogNews), records.of(Census)
        self._census = census
        for report in news.reports:
            self._reports[report.sequence] = report
            self._has_backlog |= news.may_be_old
        for path in census.replaced:
            self._counters.forget(path)
        if census.has_changed or census.lost_notifications or self._was_cut_short:
            self._ended = self._find_ended()
            self._unarmed = census.layout.cgroups.keys() - {""}
            self._arm(list(self._unarmed))
            self._wants_look, self._was_cut_short = True, False
        self._wants_look |= self._counters_moved(step, news.is_readable)
        evidence = self._look(step, self._is_counting(records))
        return KillSigns(evidence, self._is_settled, self._counters.events)

    def after_error(self, last: KillSigns) -> KillSigns:
        self._was_cut_short = True
        return KillSigns()

    def _look(self, step: Step, is_waiting: bool) -> Evidence | None:
        now = step.now.steady
        has_news = is_waiting or not self._is_settled
        if not (has_news or step.is_full) or now - self._last_look < LOOK_SECONDS / 2:
            return None
        if has_news:
            self._node_kills = self._node_files.oom_kills()
            self._counters.read_events(list(self._census.layout.cgroups))
        self._wants_look, self._last_look = False, now

        # A report waits for one look, by when the kernel has logged the rest of its group.
        reports, has_backlog = [], self._has_backlog
        if self._reports_are_due or is_waiting:
            reports = [r for each in self._reports.values() if (r := self._on_this_node(each))]
            self._reports, self._has_backlog = {}, False
        self._reports_are_due = bool(self._reports)
        return Evidence(reports, self._events(), self._ended, has_backlog)

    def _counters_moved(self, step: Step, has_log: bool) -> bool:
        written = map(self._counters.cgroup_of, self._census.written)
        paths = [path for path in written if path in self._census.layout.cgroups]
        self._unarmed.update(paths)
        if step.is_full or (step.is_tick and not self._can_arm):
            paths = list(self._unarmed)
            self._arm(paths)
        elif tops := [path for path in paths if not parent(path)]:
            self._arm(tops)  # Top-level cgroups notify of all below them. The rest can wait.
        if paths and self._counters.read_events(paths):
            return True
        # The node's counter is the last resort, for a kill that neither log nor cgroup signals.
        is_due = step.is_full or (step.is_tick and not has_log)
        return is_due and self._node_files.oom_kills() != self._node_kills

    def _arm(self, paths: list[str]) -> None:
        armed = self._counters.arm(paths)
        if len(paths) == len(self._unarmed):
            self._can_arm = len(armed) == len(paths)
        self._unarmed.difference_update(armed)

    def _events(self) -> dict[str, Events]:
        read = self._counters.events
        # The true root has no memory.events. A node in a container has, and shares /proc/vmstat.
        events = {} if self._node_kills is None else {"": Events(self._node_kills)}
        events |= {path: read[path] for path in self._census.layout.cgroups if path in read}
        for path, each in read.items():
            if each.oom_kill and each.oom_group_kill is None and path in events:
                events[path] = structs.replace(each, kills_as_group=self._kills_as_group(path))
        return events

    def _kills_as_group(self, path: str) -> bool | None:
        """A cgroup's own setting, or for one that holds containers, False if none has it."""
        read = self._counters.kills_as_group
        kind = self._census.layout.locate(path).kind
        if kind in ("container", "unit"):
            return read(path)
        leaves = [member.path for member in self._census.members.containers]
        if kind == "group":
            leaves = [
                unit.path for unit in self._census.members.units if is_within(unit.path, path)
            ]
        return None if not leaves or any(map(read, leaves)) else False

    def _on_this_node(self, report: Report) -> Report | None:
        """The report in this node's own paths. A node in a container sees its host's whole log."""
        census, layout = self._census, self._census.layout
        is_nested = "" in self._counters.events
        if report.path is None:
            return None if is_nested else report
        path = layout.without_prefix(report.path)
        victim = layout.locate(path)
        is_known = (
            victim.pod_uid in census.members.pod_paths or victim.pod_uid in census.roster.uids
        )
        if (is_nested or path != report.path) and not is_known:
            return None
        domain = report.domain and layout.locate(layout.without_prefix(report.domain))
        if domain and domain.kind == "container":
            victim = domain  # A container names its own sub-cgroups, and could forge the rest.
        if domain and domain.kind != "unit":  # Inside a unit, the very cgroup is worth naming.
            report = structs.replace(report, domain=domain.path)
        return structs.replace(report, path=victim.path)

    def _find_ended(self) -> list[Ended]:
        place = self._census.layout.container_path
        ended = [
            Ended(end.container_id, place(pod.uid, pod.qos, end.container_id), end.time)
            for pod in self._census.roster.shown.values()
            for spec in pod.containers
            for end in spec.terminations
            if end.reason == "OOMKilled" and end.container_id
        ]
        return sorted(ended, key=lambda container: -(container.time or 0))
