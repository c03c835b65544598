"""OOM reports and GPU errors from the kernel log."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.oom_records import ReportAssembler, is_part_of_report
from swaplens.model.oom.report import Report

# "3,1849,76929748,-;text\n": priority, sequence, microseconds since boot, and a flag, which is
# "c" for a continuation. Documentation/ABI/testing/dev-kmsg
# A priority below 8 is the kernel's own facility, which no process can write to.
_RECORD = re.compile(
    rb"^[0-7],(?P<sequence>\d{1,19}),(?P<microseconds>\d{1,19}),(?P<flag>.)[^;\n]*;(?P<text>.*)\n",
    re.MULTILINE,
)
_ESCAPE = re.compile(rb"\\x(?P<byte>[0-9a-f]{2})")
# NVRM: Xid (PCI:0000:1a:00): 79, GPU has fallen off the bus.
_XID = re.compile(
    r"NVRM: Xid \((?:PCI:)?(?P<bus>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2})[^)]*\):"
    r" (?P<number>\d{1,9}),"
)
_MAX_CHUNKS = 64  # Of 1 MiB in one pass: twice the largest log buffer that can be built in.
_MAX_RECORD = 8192


class LogRecord(NamedTuple):
    sequence: int
    uptime: float
    text: str
    continues: bool
    raw: bytes


def parse_records(lines: bytes) -> Iterator[LogRecord]:
    for record in _RECORD.finditer(lines):
        plain = _ESCAPE.sub(lambda m: bytes([int(m["byte"], 16)]), record["text"][:_MAX_RECORD])
        yield LogRecord(
            sequence=int(record["sequence"]),
            uptime=int(record["microseconds"]) / 1e6,
            text=plain.decode(errors="replace").rstrip("\r"),
            continues=record["flag"] == b"c",
            raw=record[0],
        )


def parse_xid(message: str) -> tuple[str, int] | None:
    """The PCI address and the number in a kernel log message, if it reports an Xid error."""
    match = _XID.match(message)
    return (match["bus"], int(match["number"])) if match else None


def records_of_interest(lines: bytes) -> bytes:
    """Only the records that swaplens reads. The rest of the log is no business of a capture."""
    return b"".join(
        record.raw
        for record in parse_records(lines)
        if record.continues or is_part_of_report(record.text) or parse_xid(record.text)
    )


class LogNews(Struct, frozen=True):
    """What the log has gained since the step before."""

    is_readable: bool = False
    reports: Sequence[Report] = ()  # New, or grown.
    may_be_old: bool = False  # The log was just opened, so it gave all that it had kept.
    xids: Sequence[tuple[str, int]] = ()  # The PCI address and the error's number.


class KernelLog(Collector[LogNews]):
    def __init__(self, health: Health, host: Host, boot_time: Callable[[], int | None]) -> None:
        super().__init__(health)
        self._host = host
        self._boot_time = boot_time
        self._xids: list[tuple[str, int]] = []
        self._assembler = ReportAssembler(host.page_size)
        self._unfinished = b""
        self._last_sequence = -1
        self._drained_at: float | None = None

    def collect(self, step: Step, records: Records) -> LogNews:
        was_readable = self._drained_at is not None
        reports = self.read(step.now.wall)
        xids, self._xids = self._xids, []
        return LogNews(self.health.is_up, reports, not was_readable, xids)

    def read(self, now: float) -> list[Report]:
        """The reports that are new or have grown."""
        is_device, drained_at = False, self._drained_at
        try:
            for _ in range(_MAX_CHUNKS):
                records, overrun, is_device = self._host.read_log()
                if overrun:
                    self._assembler.lose_records()
                    self.health.stumbled(
                        "records were overwritten before they were read", "overrun"
                    )
                elif not records:
                    self._drained_at = now
                    break
                self._add(records)
            self.health.worked(now)
        except OSError as error:
            self._drained_at = None
            self.health.failed(
                f"cannot read dev/kmsg ({error.strerror}), so kills are counted from cgroups alone"
                " and some verdicts stay unknown; it needs root or a privileged container"
            )
        reports = self._assembler.take()
        booted = self._boot_time() if reports else None
        for index, report in enumerate(reports):
            time = None if booted is None else min(booted + report.uptime, now)
            if is_device and drained_at is not None:
                # The log's clock drifts from the wall's by minutes in a month; this bound does not.
                time = min(max(time or now, drained_at), now)
            reports[index] = structs.replace(report, time=time)
        return reports

    def _add(self, records: bytes) -> None:
        lines = self._unfinished + records
        self._unfinished = lines[lines.rfind(b"\n") + 1 :][:_MAX_RECORD]
        for sequence, uptime, text, continues, _ in parse_records(lines):
            if sequence > self._last_sequence:  # A log that is opened anew starts over.
                self._last_sequence = sequence
                self._assembler.add(sequence, uptime, text, continues)
                if xid := parse_xid(text):
                    self._xids.append(xid)
