"""Runs one call for each of many nodes, so that those that hang all wait at the same time."""

import os
import queue
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_EAGER = 48
_FIRST_PATIENCE, _LEAST_PATIENCE, _MOST_PATIENCE = 2.0, 0.5, 5.0  # Seconds.
_MOST = 512
_SPARE_DESCRIPTORS = 64


def most_connections() -> int:
    """macOS lets a process open only 256 files."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return _MOST if allowed < 0 else max(min(allowed - _SPARE_DESCRIPTORS, _MOST), 1)


def width(ages: Iterable[float], durations: Sequence[float]) -> int:
    """How many calls may run, given the ages of those that do and what the latest ones took.

    One that is much slower than the others has likely hung, and makes room for two more. Where all
    are slow, the link or this machine is, and starting more would only make them all time out.
    """
    usual = 3 * statistics.median(durations) if durations else _FIRST_PATIENCE
    patience = min(max(usual, _LEAST_PATIENCE), _MOST_PATIENCE)
    return _EAGER + 2 * sum(age > patience for age in ages)


def fan_out(
    call: Callable[[Item], Result], items: Sequence[Item], most: int
) -> Iterator[tuple[Item, Result]]:
    """In the order in which they end. Daemon threads, so that Ctrl-C waits for none."""
    ended: queue.SimpleQueue[tuple[Item, Result] | Exception] = queue.SimpleQueue()

    def run(item: Item) -> None:
        try:
            ended.put((item, call(item)))
        except Exception as error:
            ended.put(error)

    waiting = deque(items)
    starts: dict[Item, float] = {}
    durations: deque[float] = deque(maxlen=_EAGER)
    while waiting or starts:
        now = time.monotonic()
        room = min(width((now - start for start in starts.values()), durations), most)
        while waiting and len(starts) < room and ended.empty():
            starts[item := waiting.popleft()] = time.monotonic()
            threading.Thread(target=run, args=(item,), daemon=True).start()
        try:
            result = ended.get(timeout=0.1)
        except queue.Empty:
            continue
        if isinstance(result, Exception):
            raise result
        durations.append(time.monotonic() - starts.pop(result[0]))
        yield result
