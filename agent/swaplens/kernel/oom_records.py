"""Assembles the kernel's OOM log records into one report for each decision (mm/oom_kill.c).

    python3 invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=984
    memory: usage 98304kB, limit 98304kB, failcnt 41
    swap: usage 17284kB, limit 9007199254740988kB, failcnt 0
    anon 95862784
    [   1052]     0  1052    11815     7240     5795   1445      0   118784   4321    984 python3
    oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,oom_memcg=/a,...
    Memory cgroup out of memory: Killed process 1052 (python3) total-vm:47260kB, anon-rss:...
    Tasks in /a/b are going to be killed due to memory.oom.group set

Older kernels, such as 4.19, word the end like this:

    Task in /a/b killed as a result of limit of /a
    Memory cgroup out of memory: Kill process 4015 (python) score 1923 or sacrifice child
    Killed process 4015 (python) total-vm:32812kB, anon-rss:23588kB, file-rss:1684kB
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from swaplens.kernel.parsers import parse_stat
from swaplens.model.incidents.schema import ProcessUse, largest
from swaplens.model.oom.report import Charged, KilledProcess, Report

_N = r"\d{1,19}"
# Process names are chosen by the process, so each pattern must match a whole record.
_INVOKED = re.compile(
    r".* invoked oom-killer: gfp_mask=\S+, order=-?\d+, oom_score_adj=-?\d+", re.S
)
_USAGE = re.compile(
    rf"(?P<kind>memory|swap): usage (?P<usage>{_N})kB, limit (?P<limit>{_N})kB, failcnt \d+"
)
# One line, or on Linux 6.1 all lines in one record, which may be cut off anywhere.
_STAT = re.compile(r"[a-z_]+ \d{1,19}|(?:[a-z_0-9]+ \d{1,19}\n)+(?:[a-z_0-9]+ ?\d{0,19})?")
_MAY_BE_CUT = 900  # The length of such a record.
_FREE_SWAP = re.compile(rf"Free swap  = (?P<size>{_N})kB")
# Swap entries follow five columns, or eight where the kernel splits up the RSS.
_TASK = re.compile(
    r"\[ *(?P<pid>\d{1,19})\](?: +\d+){3} +(?P<rss>\d{1,19})(?:(?: +\d+){4}| +\d+)"
    r" +(?P<swap>\d{1,19}) +(?P<adjustment>-?\d{1,4}) (?P<name>.*)",
    re.S,
)
_SUMMARY_START = "oom-kill:constraint="
_DOMAIN = re.compile(r",oom_memcg=(?P<path>.*?),task_memcg=", re.S)
_NUMA = re.compile(
    r"oom-kill:constraint=CONSTRAINT_(?:MEMORY_POLICY,nodemask=(?P<policy>[\d,-]+),cpuset="
    r"|CPUSET,.*?,mems_allowed=(?P<cpuset>[\d,-]+),global_oom)",
    re.S,
)
_TASK_CGROUP = re.compile(
    rf",task_memcg=(?P<path>.*?)(?:,task=(?:.*,pid=(?P<pid>{_N}),uid=\d+|.*))?", re.S
)
_SHORTAGE = (
    r"(?P<shortage>Memory cgroup out of memory|Out of memory(?: \(oom_kill_allocating_task\))?): "
)
_OLD_PLACE = re.compile(
    r"Task in (?P<path>/.*?) killed as a result of limit of (?P<domain>/.*)", re.S
)
_OLD_CHOICE = re.compile(rf"{_SHORTAGE}Kill process \d+ \(.*\) score \d+ or sacrifice child", re.S)
_KILLED = re.compile(
    rf"(?:{_SHORTAGE})?Killed process (?P<pid>{_N}) \((?P<name>.*)\)(?:, UID \d+,)?"
    rf" total-vm:\d+kB, anon-rss:(?P<anon>{_N})kB, file-rss:\d+kB"
    r"[^()]*?(?: oom_score_adj:(?P<adjustment>-?\d{1,4}))?",
    re.S,
)
_GROUP = re.compile(
    r"Tasks in (?P<path>/.*) are going to be killed due to memory\.oom\.group set", re.S
)
_PARTS = (_INVOKED, _USAGE, _STAT, _FREE_SWAP, _TASK, _KILLED, _GROUP, _OLD_PLACE, _OLD_CHOICE)

_SAME_DECISION_SECONDS = 1.0
_SLOWEST_REPORT_SECONDS = 30.0  # Printing every task to a serial console takes a while.
_MAX_PATH_DEPTH = 16
_MAX_SUMMARY = 16384


def is_part_of_report(text: str) -> bool:
    return text.startswith(_SUMMARY_START) or any(part.fullmatch(text) for part in _PARTS)


class _Task(NamedTuple):
    name: str
    rss_pages: int
    swap_pages: int
    adjustment: int


class _Charge(NamedTuple):
    usage: int
    limit: int


@dataclass
class _Preamble:
    """What the kernel prints before a kill, unless it is rate-limited."""

    started: float
    sizes: dict[str, _Charge] = field(default_factory=dict)
    stat: list[str] = field(default_factory=list)
    tasks: dict[int, _Task] = field(default_factory=dict)  # By PID, for all in the domain.
    free_swap: int | None = None
    summary: str = ""
    old_place: tuple[str, str] | None = None  # The victim's cgroup and the limit's.


@dataclass
class _Decision:
    report: Report
    last_line: float
    tasks: dict[int, _Task]
    pids: set[int]


class ReportAssembler:
    """A report grows as its records come: `take` gives the latest form of each that changed."""

    def __init__(self, page_size: int) -> None:
        self._page_size = page_size
        self._preamble: _Preamble | None = None
        self._decision: _Decision | None = None
        # The last process added to a group kill, and that kill without it. If a "Tasks in" record
        # follows, the process was the first victim of another kill.
        self._last_member: tuple[Report, Report] | None = None
        self._changed: dict[int, Report] = {}
        self._old_shortage = ""  # The older wording gives it in a record of its own.

    def take(self) -> list[Report]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def lose_records(self) -> None:
        self._preamble = self._decision = self._last_member = None

    def add(self, sequence: int, uptime: float, text: str, continues: bool) -> None:
        if killed := _KILLED.fullmatch(text):
            self._add_kill(sequence, uptime, killed)
        elif group := _GROUP.fullmatch(text):
            self._add_group(uptime, _path(group["path"]))
        elif _INVOKED.fullmatch(text):
            self.lose_records()
            self._preamble = _Preamble(uptime)
        elif text.startswith(_SUMMARY_START):
            self._preamble = self._preamble or _Preamble(uptime)
            self._preamble.summary = text
        elif choice := _OLD_CHOICE.fullmatch(text):
            self._old_shortage = choice["shortage"]
            if self._preamble:
                self._preamble.tasks.clear()  # Those kernels' task tables have other columns.
        elif place := _OLD_PLACE.fullmatch(text):
            self._preamble = self._preamble or _Preamble(uptime)
            self._preamble.old_place = (_path(place["path"]), _path(place["domain"]))
        elif usage := _USAGE.fullmatch(text):
            self._preamble = self._preamble or _Preamble(uptime)
            charge = _Charge(int(usage["usage"]) * 1024, int(usage["limit"]) * 1024)
            self._preamble.sizes[usage["kind"]] = charge
        elif self._preamble:
            _add_detail(self._preamble, text, continues)

    def _add_kill(self, sequence: int, uptime: float, killed: re.Match[str]) -> None:
        score = int(killed["adjustment"]) if killed["adjustment"] else None
        anon = int(killed["anon"]) * 1024
        victim = KilledProcess(killed["name"], int(killed["pid"]), anon, score)
        node_wide = (killed["shortage"] or self._old_shortage).startswith("Out")
        report = Report(sequence, uptime, victim, node_wide)
        preamble, self._preamble, self._last_member = self._preamble, None, None
        if preamble and uptime - preamble.started < _SLOWEST_REPORT_SECONDS:
            self._open(self._with_preamble(report, preamble), preamble.tasks)
        elif self._decision and _is_member(self._decision, report):
            decision, group = self._decision, self._decision.report
            self._last_member = (report, group)
            decision.pids.add(victim.pid)
            decision.last_line = uptime
            tasks = self._listed(decision.tasks, [*(each.pid for each in group.tasks), victim.pid])
            self._update(
                decision, counted=group.counted + 1, processes=len(decision.pids), tasks=tasks
            )
        else:
            self._open(report, {})

    def _add_group(self, uptime: float, path: str) -> None:
        if self._last_member:
            first_victim, earlier_group = self._last_member
            self._changed[earlier_group.sequence] = earlier_group
            self._last_member = None
            self._open(first_victim, {})
        decision = self._decision
        if decision and not decision.report.as_group:
            decision.last_line = uptime
            self._update(decision, as_group=True, path=decision.report.path or path)

    def _open(self, report: Report, tasks: dict[int, _Task]) -> None:
        self._decision = _Decision(report, report.uptime, tasks, {report.victim.pid})
        self._update(self._decision, tasks=self._listed(tasks, _fellows(report, tasks)))

    def _listed(self, tasks: dict[int, _Task], pids: list[int]) -> tuple[ProcessUse, ...]:
        page = self._page_size
        return largest(
            ProcessUse(task.name, pid, task.rss_pages * page, task.swap_pages * page)
            for pid in dict.fromkeys(pids)
            if (task := tasks.get(pid))
        )

    def _update(self, decision: _Decision, **changes: object) -> None:
        decision.report = structs.replace(decision.report, **changes)
        self._changed[decision.report.sequence] = decision.report

    def _with_preamble(self, report: Report, preamble: _Preamble) -> Report:
        path, domain = preamble.old_place or (None, None)
        if named := _DOMAIN.search(preamble.summary):
            domain = _path(named["path"])
        numa = _NUMA.match(preamble.summary)
        if task := _TASK_CGROUP.fullmatch(
            preamble.summary, max(preamble.summary.find(",task_memcg="), 0)
        ):
            if task["pid"] and int(task["pid"]) != report.victim.pid:
                return report  # That victim was already exiting, and this is another decision.
            is_whole = task.end("path") < task.end()
            path = _path(task["path"] if is_whole else task["path"].rpartition("/")[0])
        memory, swap = preamble.sizes.get("memory"), preamble.sizes.get("swap")
        own = preamble.tasks.get(report.victim.pid)
        stat = "\n".join(preamble.stat).encode() + b"\n"
        return structs.replace(
            report,
            path=path,
            domain=domain,
            domain_limit=memory.limit if memory else None,
            domain_swap=swap.usage if swap else None,
            stat=Charged.of(parse_stat(stat, self._page_size)) if preamble.stat else None,
            victim_swap=own.swap_pages * self._page_size if own else None,
            node_swap_free=preamble.free_swap,
            numa_nodes=numa["policy"] or numa["cpuset"] if numa else None,
        )


def _add_detail(preamble: _Preamble, text: str, continues: bool) -> None:
    if preamble.summary:
        if continues and len(preamble.summary) < _MAX_SUMMARY:
            preamble.summary += text
    elif task := _TASK.fullmatch(text):
        preamble.tasks[int(task["pid"])] = _Task(
            task["name"], int(task["rss"]), int(task["swap"]), int(task["adjustment"])
        )
    elif free := _FREE_SWAP.fullmatch(text):
        preamble.free_swap = int(free["size"]) * 1024
    elif preamble.sizes and _STAT.fullmatch(text):
        whole = text.rpartition("\n")[0] if len(text) > _MAY_BE_CUT else text
        preamble.stat += re.findall(r"[a-z_0-9]+ \d+", whole)


def _fellows(report: Report, tasks: dict[int, _Task]) -> list[int]:
    """The list names no cgroups. Within one pod, a container's processes share an adjustment."""
    victim, path = report.victim, report.path or ""
    if victim.pid not in tasks or report.domain not in (path, path.rpartition("/")[0]):
        return [victim.pid]
    return [pid for pid, task in tasks.items() if task.adjustment == tasks[victim.pid].adjustment]


def _is_member(decision: _Decision, kill: Report) -> bool:
    """Whether a kill with no preamble belongs to the group before it, or is rate-limited."""
    group = decision.report
    if not group.as_group or kill.node_wide != group.node_wide:
        return False
    if (
        kill.victim.pid in decision.tasks
        and kill.victim.oom_score_adj == group.victim.oom_score_adj
    ):
        return kill.uptime - decision.last_line < _SLOWEST_REPORT_SECONDS
    return kill.uptime - decision.last_line < _SAME_DECISION_SECONDS and (
        kill.victim.oom_score_adj == group.victim.oom_score_adj
        or kill.victim.pid in decision.tasks
        or not decision.tasks
    )


def _path(text: str) -> str:
    return "/".join(text.split("/")[: _MAX_PATH_DEPTH + 1]).rstrip("/")
