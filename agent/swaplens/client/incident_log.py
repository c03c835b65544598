"""Reads incidents from an agent's log, a kernel log, or what `--output json` printed."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from swaplens.client.pasted_log import PastedLog
from swaplens.errors import SwaplensError
from swaplens.model.incidents import schema
from swaplens.model.incidents.schema import Cause, MemoryIncident, from_kill
from swaplens.model.oom.incident import FORMAT, Incident
from swaplens.text import counted, size

MAX_SIZE = 32 << 20  # Of a line or an array. An agent's 1,000 incidents take about a quarter.
MAX_INCIDENTS = 5000  # The last are kept, and of those no more than MAX_SIZE.
_KINDS = ("oom_incident", "incident")  # A kill's own format, and that of any cause.
_MENTION = re.compile(r'oom_incident|"kind\\*": ?\\*"incident\\*"')
_PARTIAL = '"complete": false'  # How the JSON of a cluster begins where nodes are missing.
_ARRAY = re.compile(r"\s*\[\s*(?:$|[{\]])")  # Unlike the "[pod/name]" of `kubectl logs --prefix`.
# 2027-01-02T03:04:05.678Z stdout F text
_CRI_LINE = re.compile(r"\S+ (stdout|stderr) ([PF]) ")
# 2027-01-02 03:04:05,678 INFO swaplens 0.1.0 serves / on :10410
_AGENT_LINE = re.compile(r":\d\d,\d{3} (?:INFO|WARNING|ERROR) (?:swaplens |[a-z_]+: )")
_OBJECT = re.compile(r'\{\s*"')
_MOST_TRIES = 8  # Of opening braces in one line.
_DOCKER_PIECE = 16 << 10  # In bytes, of which a character takes up to four.
_KERNEL_CAVEAT = (
    "a kernel log knows pods only by UID, and its times without a zone are read as local"
)


LineProgress = Callable[[Iterable[str], str, str], Iterator[str]]  # With a label and a unit.


class Logged(NamedTuple):
    incidents: list[Incident]
    caveat: str


class LoggedIncidents(NamedTuple):
    incidents: list[MemoryIncident]
    is_kernel_log: bool
    caveat: str  # What was left out or assumed, if anything.


class _DockerLine(msgspec.Struct):
    """{"log":"text\\n","stream":"stdout","time":"2027-01-02T03:04:05.678Z"}"""

    log: str
    stream: str = "stdout"


class _Head(msgspec.Struct):
    id: str
    format: int = FORMAT
    kind: str = "oom_incident"


def to_incident(text: bytes, origin: str) -> Incident:
    if kill := _of_any_cause(text, origin).as_kill():
        return kill
    raise SwaplensError(f"{origin} holds a malformed incident: it is no kill")


def _of_any_cause(text: bytes, origin: str) -> MemoryIncident:
    try:
        head = msgspec.json.decode(text, type=_Head)
        if head.format > (newest := schema.FORMAT if head.kind == "incident" else FORMAT):
            raise SwaplensError(
                f"{origin} has incidents of format {head.format}, and this swaplens reads up to"
                f" {newest}: use a newer one"
            )
        if head.kind == "incident":
            return msgspec.json.decode(text, type=MemoryIncident)
        return from_kill(msgspec.json.decode(text, type=Incident))
    except (ValueError, RecursionError) as error:
        raise SwaplensError(f"{origin} holds a malformed incident: {error}") from error


def log_name(path: Path) -> str:
    return "standard input" if path == Path("-") else str(path)


@contextmanager
def open_log(path: Path) -> Iterator[Iterator[str]]:
    """The lines of a file, or of standard input for `-`."""
    try:
        with open(sys.stdin.fileno() if path == Path("-") else path, "rb") as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            text = io.TextIOWrapper(file, encoding, errors="replace")
            yield iter(partial(text.readline, MAX_SIZE), "")
    except OSError as error:
        raise SwaplensError(f"cannot read {path}: {error.strerror}") from error


def read_log(lines: Iterable[str], origin: str, about: Sequence[str | None] = ()) -> Logged:
    """The kills alone."""
    logged = read_incidents(lines, origin, about, only="oom_kill")
    return Logged([kill for each in logged.incidents if (kill := each.as_kill())], logged.caveat)


def read_incidents(
    lines: Iterable[str], origin: str, about: Sequence[str | None] = (), only: Cause | None = None
) -> LoggedIncidents:
    """Incidents that lack any of the names in `about` are passed over, to leave room."""
    lines = iter(lines)
    first = next(filter(str.strip, lines), "")
    if not first:
        return LoggedIncidents([], False, f"{origin} is empty")
    if "\0" in first:
        raise SwaplensError(f"{origin} is not text: unpack a log, and give a capture --recording")
    lines = chain([first], lines)
    found, kernel, is_partial = _Found(origin, about, only), PastedLog(), False
    if is_ours := bool(_ARRAY.match(first)):
        for item in _array(lines, origin):
            found.add(bytes(item))
    for line in _whole_lines(lines):
        if len(line) >= MAX_SIZE:
            found.skip(f"{origin} has a line of {size(MAX_SIZE)} or more")
        elif "incident" not in line or not _MENTION.search(line):
            is_partial = is_partial or line.startswith(_PARTIAL)
            is_ours = is_ours or bool(_AGENT_LINE.search(line, 0, 300))
            for incident in kernel.add(line):
                found.add(msgspec.json.encode(incident))
        elif text := _find(line):
            found.add(text)
        else:
            found.skip(f"the incidents in {origin} are cut short, or not one JSON line each")
    if not found.has_any and (found.problem or not (is_ours or is_partial or kernel.is_recognised)):
        kinds = "an agent's log, a kernel log, or what `oom` or `why` prints as JSON"
        raise SwaplensError(found.problem or f"{origin} is not {kinds}")
    caveats = [*found.caveats(), *[_KERNEL_CAVEAT] * kernel.is_recognised]
    caveats += [f"{origin} is a partial answer of a cluster"] * is_partial
    incidents = [_of_any_cause(text, origin) for text in found.texts.values()]
    return LoggedIncidents(incidents, kernel.is_recognised and not is_ours, "; ".join(caveats))


class _Found:
    """The last incidents, as JSON. A later version of one replaces an earlier one."""

    def __init__(self, origin: str, about: Sequence[str | None], only: Cause | None) -> None:
        self.texts: dict[str, bytes] = {}
        self.has_any = False
        self.problem = ""  # The first reason for skipping a line.
        self._origin, self._only = origin, only
        self._words = [w.encode() for name in about for w in re.findall(r"(?a)[\w.-]+", name or "")]
        self._size = self._skipped = self._dropped = 0

    def add(self, text: bytes) -> None:
        try:
            incident = _of_any_cause(text, self._origin)
        except SwaplensError as error:
            self.skip(str(error))
            return
        self.has_any = True
        if self._only not in (None, incident.cause) or not all(
            word in text for word in self._words
        ):
            return
        earlier = self.texts.get(incident.id)
        if (
            earlier
            and not incident.history
            and (known := _of_any_cause(earlier, self._origin)).history
        ):
            if incident.kill or not known.is_open:
                return  # An agent that started later found it again, and knows less.
            text = msgspec.json.encode(msgspec.structs.replace(incident, history=known.history))
        self._size += len(text) - len(self.texts.get(incident.id, b""))
        self.texts[incident.id] = text
        while len(self.texts) > MAX_INCIDENTS or self._size > MAX_SIZE:
            self._size -= len(self.texts.pop(next(iter(self.texts))))
            self._dropped += 1

    def skip(self, problem: str) -> None:
        self._skipped += 1
        self.problem = self.problem or problem

    def caveats(self) -> Iterator[str]:
        if self._skipped:
            yield f"left out {counted(self._skipped, 'line')} of {self._origin} ({self.problem})"
        if self._dropped:
            first = counted(self._dropped, "incident")
            yield f"left out the first {first} of {self._origin}: name a pod or a namespace"


def _array(lines: Iterable[str], origin: str) -> list[msgspec.Raw]:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() >= MAX_SIZE:
            raise SwaplensError(f"{origin} has an array of {size(MAX_SIZE)} or more")
    try:
        return msgspec.json.decode(text.getvalue(), type=list[msgspec.Raw])
    except (ValueError, RecursionError) as error:
        raise SwaplensError(f"{origin} is not an array of incidents: {error}") from error


def _whole_lines(lines: Iterable[str]) -> Iterator[str]:
    """Takes off a runtime's wrapping, and joins the pieces into which it splits a long line."""
    begun: dict[bool, io.StringIO] = {}  # For standard output, and for the other stream.
    for line in lines:
        stream, text, is_last = _unwrapped(line)
        key = stream == "stdout"
        if stream is None or (is_last and key not in begun):
            yield text
            continue
        pieces = begun.setdefault(key, io.StringIO())
        if pieces.tell() < MAX_SIZE:
            pieces.write(text)
        if is_last:
            yield begun.pop(key).getvalue()
    yield from (pieces.getvalue() for pieces in begun.values())


def _unwrapped(line: str) -> tuple[str | None, str, bool]:
    """The stream, the text, and whether that ends a line."""
    if prefix := _CRI_LINE.match(line):
        return prefix[1], line[prefix.end() :].removesuffix("\n"), prefix[2] == "F"
    if line.startswith('{"log":'):
        with suppress(ValueError, RecursionError):
            entry = msgspec.json.decode(line, type=_DockerLine)
            # A collector such as Fluent Bit takes the newline off a whole line.
            is_last = entry.log.endswith("\n") or len(entry.log) < _DOCKER_PIECE // 4
            return entry.stream, entry.log, is_last
    return None, line, True


def _find(line: str) -> bytes | None:
    """The incident in a line, whatever stands before and after it."""
    for brace in islice(_OBJECT.finditer(line), _MOST_TRIES):
        with suppress(ValueError, RecursionError):
            value: dict[str, Any]
            value, end = json.JSONDecoder().raw_decode(line, brace.start())
            if value.get("kind") in _KINDS:
                return line[brace.start() : end].encode()
    return None
