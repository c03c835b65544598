"""Runs one call for each of many nodes, so that those that hang all wait at the same time."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_EAGER = 64  # So many run at once with no pause.
_PAUSE_SECONDS = 0.005  # Between further starts, which bounds the load on the API server.
_MOST = 512
_SPARE_DESCRIPTORS = 64


def most_connections() -> int:
    """macOS lets a process open only 256 files."""
    allowed = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return _MOST if allowed < 0 else max(min(allowed - _SPARE_DESCRIPTORS, _MOST), 1)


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

    waiting, running = list(reversed(items)), 0
    while waiting or running:
        may_start = bool(waiting) and running < most
        if may_start:
            threading.Thread(target=run, args=(waiting.pop(),), daemon=True).start()
            running += 1
        try:
            # Never without a timeout: on Windows, Ctrl-C does not end such a wait.
            pause = (_PAUSE_SECONDS if running >= _EAGER else 0) if may_start else 0.2
            result = ended.get(timeout=pause)
        except queue.Empty:
            continue
        if isinstance(result, Exception):
            raise result
        running -= 1
        yield result
