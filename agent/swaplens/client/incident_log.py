"""Reads incidents back from the agent's log, or from the array that `oom --output json` prints."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from swaplens.errors import SwaplensError
from swaplens.model.oom.incident import FORMAT, Incident
from swaplens.text import size

MAX_SIZE = 32 << 20  # Of a line or an array. An agent's 1,000 incidents take about a quarter.
_KIND = "oom_incident"
_ARRAY = re.compile(r"\s*\[\s*(?:$|[{\]])")  # Unlike the "[pod/name]" of `kubectl logs --prefix`.
_CRI_PREFIX = re.compile(r"\S+ stdout ([PF]) ")
_OBJECT = re.compile(r'\{\s*"')
_MOST_TRIES = 8  # Of opening braces in one line.


class Logged(NamedTuple):
    incidents: list[Incident]
    unreadable: int  # Lines that mention an incident and hold no whole one.


class _Head(msgspec.Struct):
    id: str
    format: int = FORMAT


def to_incident(text: bytes, origin: str) -> Incident:
    try:
        if (version := msgspec.json.decode(text, type=_Head).format) > FORMAT:
            raise SwaplensError(
                f"{origin} has incidents of format {version}, and this swaplens reads up to"
                f" {FORMAT}: use a newer one"
            )
        return msgspec.json.decode(text, type=Incident)
    except (ValueError, RecursionError) as error:
        raise SwaplensError(f"{origin} holds a malformed incident: {error}") from error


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


def read_incidents(lines: Iterable[str], origin: str) -> Logged:
    """A later version of an incident replaces an earlier one."""
    lines = iter(lines)
    first = next(filter(str.strip, lines), "")
    if "\0" in first:
        raise SwaplensError(f"{origin} is not text: unpack a log, and give a capture --recording")
    lines = chain([first], lines)
    texts: list[bytes] = []
    unreadable = 0
    if _ARRAY.match(first):
        texts = _array(_joined(lines, origin), origin)
    for line in _whole_lines(lines, origin):
        if _KIND in line:
            found = _find(line)
            texts += filter(None, [found])
            unreadable += not found
    if unreadable and not texts:
        raise SwaplensError(f"the incidents in {origin} are cut short, or not one JSON line each")
    incidents = (to_incident(text, origin) for text in texts)
    return Logged(list({incident.id: incident for incident in incidents}.values()), unreadable)


def _array(text: str, origin: str) -> list[bytes]:
    try:
        return list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
    except (ValueError, RecursionError) as error:
        raise SwaplensError(f"{origin} is not an array of incidents: {error}") from error


def _joined(parts: Iterable[str], origin: str) -> str:
    text = io.StringIO()
    for part in parts:
        text.write(part)
        if text.tell() >= MAX_SIZE:
            raise SwaplensError(f"{origin} has a line or an array of {size(MAX_SIZE)} or more")
    return text.getvalue()


def _whole_lines(lines: Iterator[str], origin: str) -> Iterator[str]:
    def pieces(first: str) -> Iterator[str]:
        """A runtime's log splits a long line, and marks all but the last piece with P."""
        for line in chain([first], lines):
            if prefix := _CRI_PREFIX.match(line):
                yield line[prefix.end() :].removesuffix("\n")
                if prefix[1] == "F":
                    return

    for line in lines:
        yield _joined(pieces(line) if _CRI_PREFIX.match(line) else [line], origin)


def _find(line: str) -> bytes | None:
    """The incident in a line, whatever stands before and after it."""
    for brace in islice(_OBJECT.finditer(line), _MOST_TRIES):
        with suppress(ValueError, RecursionError):
            value: dict[str, Any]
            value, end = json.JSONDecoder().raw_decode(line, brace.start())
            if value.get("kind") == _KIND:
                return line[brace.start() : end].encode()
    return None
