"""Each incident as one JSON line on standard output."""

import json
import os
import sys
import threading
import time
from collections import deque

from swaplens.health import Health
from swaplens.model.journal import News

MAX_WAITING_BYTES = 8 << 20
BLOCKED_SECONDS = 10.0
RETRY_SECONDS = 5.0


def log_line(incident: bytes) -> bytes:
    """ASCII only, so that no process name can steer the terminal of whoever reads the log."""
    text = json.dumps(json.loads(incident), separators=(",", ":"))
    return text.replace("\x7f", "\\u007f").encode() + b"\n"


class LineWriter:
    """Lines wait while the output is blocked or fails. Each that finds no room is an error."""

    def __init__(self, health: Health) -> None:
        self.health = health
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        self._size = 0
        self._last_progress = 0.0

    def add(self, news: News) -> None:
        line = log_line(news.entry.json)
        with self._changed:
            if self._size + len(line) > MAX_WAITING_BYTES:
                problem = f"standard output takes no lines, so {news.entry.id} is not printed"
                self.health.stumbled(f"{problem}, nor are others until it does", "lost")
                return
            if not self._lines:
                self._last_progress = time.monotonic()
            self._lines.append(line)
            self._size += len(line)
            self._changed.notify_all()

    def check(self) -> None:
        """Called from another thread, since a blocked one cannot report on itself."""
        is_stuck = self._lines and time.monotonic() - self._last_progress > BLOCKED_SECONDS
        if is_stuck and (self.health.status is None or self.health.is_up):
            self.health.failed("standard output is blocked: no one reads it")

    def flush(self, seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._lines, seconds):
                self.health.stumbled(f"{len(self._lines)} incidents were not printed", "exit")

    def run(self) -> None:
        while True:
            with self._changed:
                line = self._changed.wait_for(lambda: self._lines)[0]
            try:
                # Unbuffered, so that a full pipe leaves no lock held for the exit to wait on.
                count = os.write(sys.stdout.fileno(), line)
            except OSError as error:
                self.health.failed(f"cannot write to standard output: {error.strerror}")
                time.sleep(RETRY_SECONDS)
                continue
            with self._changed:
                self._lines.popleft()
                self._lines.extendleft(filter(None, [line[count:]]))
                self._size -= count
                self._last_progress = time.monotonic()
                self.health.worked()
                self._changed.notify_all()
