"""The kills in a kernel log as people paste it. Each line begins in one of these ways:

[17780.401644] python3 invoked oom-killer: ...                   dmesg
[Sat Jan  2 10:00:00 2027] python3 invoked ...                   dmesg -T
Jan 02 10:00:00 node-a kernel: python3 invoked ...               journalctl -k, kern.log
2027-01-02T10:00:00+00:00 node-a kernel: python3 invoked ...     journalctl -k -o short-iso
4,812,17780401644,-;python3 invoked ...                          /dev/kmsg
"""

import math
import re
from contextlib import suppress
from datetime import datetime, timedelta

from msgspec import structs

from swaplens.kernel.log import parse_records
from swaplens.kernel.oom_records import ReportAssembler, is_part_of_report
from swaplens.model.identity.layout import Layout
from swaplens.model.identity.roster import Roster
from swaplens.model.oom.explain import Surroundings, explain
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import Kill
from swaplens.model.oom.report import Report
from swaplens.model.oom.verdict import Scene
from swaplens.model.readings import Reading
from swaplens.model.snapshot import NodeMemory

_PAGE_SIZE = 4096  # The log does not say.
_LONGEST_LINE = 16 << 10
_CLOCK = r"\w{3} +\d\d? \d\d:\d\d:\d\d"
_ISO = r"\d{4}-\d\d-\d\dT[\d:.,]{8,18}(?:Z|[+-]\d\d:?\d\d)"
_PREFIX = re.compile(
    rf"(?:(?:(?P<syslog>{_CLOCK})(?:\.\d+)?|(?P<iso>{_ISO})) (?P<node>\S+) kernel: )?"
    r"(?:<\d>|kern *: *\w+ *: )?"
    rf"(?:\[ *(?P<uptime>\d{{1,12}}\.\d+)\] (?:\[ *[TC]\d+\] )?"
    rf"|\[\w{{3}} (?P<dated>{_CLOCK} \d{{4}})\] )?",
    re.ASCII,
)


class PastedLog:
    def __init__(self) -> None:
        self.is_recognised = False
        self._assembler = ReportAssembler(_PAGE_SIZE)
        self._prefix: re.Match[str] | None = None  # A record's later lines may have none.
        self._began: tuple[int, re.Match[str] | None] = 0, None  # The latest report's first kill.
        self._number = 0
        self._last_seconds = 0.0

    def add(self, line: str) -> list[Incident]:
        """The incidents that this line begins or adds to."""
        self._number += 1
        line = line[:_LONGEST_LINE].rstrip()
        prefix = _PREFIX.match(line)
        if prefix and prefix[0]:
            self._prefix, self.is_recognised = prefix, True
        text, continues = line[prefix.end() if prefix else 0 :].strip(), False
        if record := next(parse_records(f"{line}\n".encode()), None) if line[1:2] == "," else None:
            self._prefix, self.is_recognised = None, True
            text, continues, self._last_seconds = record.text, record.continues, record.uptime
        if not (continues or is_part_of_report(text)):
            return []
        if self._prefix:
            uptime = self._prefix["uptime"]
            seconds = float(uptime) if uptime else _time(self._prefix) or 0.0
            if seconds < self._last_seconds - 1:  # Another boot, or another paste.
                self._assembler.lose_records()
            self._last_seconds = seconds
        self._assembler.add(self._number, self._last_seconds, text, continues)
        return list(map(self._incident, self._assembler.take()))

    def _incident(self, report: Report) -> Incident:
        self.is_recognised = True
        if report.sequence > self._began[0]:
            self._began = report.sequence, self._prefix
        prefix = self._began[1]
        time, node = (_time(prefix), prefix["node"]) if prefix else (None, None)
        report = structs.replace(report, time=time)
        kill = Kill(
            id=f"line-{report.sequence}", path=report.path or "", seen=0, time=time, report=report
        )
        around = Surroundings(node, Layout(), Roster(), NodeMemory(), _PAGE_SIZE)
        # No spec says whether the container's limit equals the pod's, so name the one that fired.
        is_pods = report.domain_limit and around.layout.locate(report.domain or "").kind == "pod"
        scene = Scene(reading=Reading(limit=math.inf)) if is_pods else Scene()
        return explain(kill, scene, around, None)


def _time(prefix: re.Match[str]) -> float | None:
    """A time without a zone is taken as local, and one without a year as the latest possible."""
    with suppress(ValueError, OverflowError):
        if prefix["iso"]:
            return datetime.fromisoformat(prefix["iso"]).timestamp()
        if prefix["dated"]:
            return datetime.strptime(prefix["dated"], "%b %d %H:%M:%S %Y").timestamp()
    tomorrow = datetime.now() + timedelta(days=1)
    for year in (tomorrow.year, tomorrow.year - 1) if prefix["syslog"] else ():
        with suppress(ValueError):
            time = datetime.strptime(f"{prefix['syslog']} {year}", "%b %d %H:%M:%S %Y")
            if time <= tomorrow:
                return time.timestamp()
    return None
