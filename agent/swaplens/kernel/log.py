"""OOM reports from the kernel log."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import structs

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.oom_records import ReportAssembler
from swaplens.model.oom.report import Report

# A priority below 8 is the kernel's own facility, which no process can write to.
_RECORD = re.compile(rb"^[0-7],(\d{1,19}),(\d{1,19}),(.)[^;\n]*;(.*)\n", re.MULTILINE)
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
_MAX_CHUNKS = 64  # Of 1 MiB in one pass: twice the largest log buffer that can be built in.
_MAX_RECORD = 8192


class Record(NamedTuple):
    sequence: int
    uptime: float
    text: str
    continues: bool
    raw: bytes


def parse_records(lines: bytes) -> Iterator[Record]:
    for record in _RECORD.finditer(lines):
        sequence, microseconds, flag, text = record.groups()
        plain = _ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), text[:_MAX_RECORD])
        message = plain.decode(errors="replace").rstrip("\r")
        yield Record(int(sequence), int(microseconds) / 1e6, message, flag == b"c", record[0])


class KernelLog:
    def __init__(
        self,
        host: Host,
        health: Health,
        boot_time: Callable[[], int | None],
        on_message: Callable[[str], None] | None = None,
    ) -> None:
        """`on_message` gets each of the kernel's messages once."""
        self._host = host
        self._health = health
        self._boot_time = boot_time
        self._on_message = on_message
        self._assembler = ReportAssembler(host.page_size)
        self._unfinished = b""
        self._last_sequence = -1
        self._drained_at: float | None = None

    def read(self, now: float) -> list[Report]:
        """The reports that are new or have grown."""
        is_device, drained_at = False, self._drained_at
        try:
            for _ in range(_MAX_CHUNKS):
                records, overrun, is_device = self._host.read_log()
                if overrun:
                    self._assembler.lose_records()
                    self._health.stumbled(
                        "records were overwritten before they were read", "overrun"
                    )
                elif not records:
                    self._drained_at = now
                    break
                self._add(records)
            self._health.worked(now)
        except OSError as error:
            self._drained_at = None
            self._health.failed(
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
                if self._on_message:
                    self._on_message(text)
