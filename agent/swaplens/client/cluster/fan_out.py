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

_FIRST_WIDTH, _FULL_WIDTH = 8, 48
_SLOW_SECONDS, _LEAST_PATIENCE_SECONDS = 2.0, 0.5
_MOST = 512
_SPARE_DESCRIPTORS = 64


def most_connections() -> int:
    """macOS lets a process open only 256 files."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return _MOST if allowed < 0 else max(min(allowed - _SPARE_DESCRIPTORS, _MOST), 1)


def width(ages: Iterable[float], durations: Sequence[float]) -> int:
    """How many calls may run, given the ages of those that do and what the latest answers took.

    One that is much slower than the others has likely hung, and makes room for two more. Where all
    are slow, the link or this machine is, and starting more would only make them all time out.
    """
    usual = statistics.median(durations) if durations else 0
    patience = max(3 * usual, _LEAST_PATIENCE_SECONDS) if durations else _SLOW_SECONDS
    proven = min(_FIRST_WIDTH + len(durations), _FULL_WIDTH)
    bearable = max(int(proven * _SLOW_SECONDS / max(usual, _SLOW_SECONDS)), _FIRST_WIDTH)
    return bearable + 2 * sum(age > patience for age in ages)


def fan_out(
    call: Callable[[Item], Result],
    items: Sequence[Item],
    most: int,
    *,
    is_answer: Callable[[Result], bool] = bool,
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
    durations: deque[float] = deque(maxlen=_FULL_WIDTH)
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
        item, outcome = result
        duration = time.monotonic() - starts.pop(item)
        if is_answer(outcome):
            durations.append(duration)
        yield result
