"""Where the sources' messages go."""

import logging
import os
import queue
import sys
import threading
import time
from contextlib import suppress

from swaplens.text import printable

log = logging.getLogger("swaplens")

_MAX_WAITING = 256
_EXIT_SECONDS = 0.2


class _SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _ThreadedHandler(logging.Handler):
    """Writes from a thread of its own, so that an unread standard error blocks no other."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._lines: queue.Queue[str] = queue.Queue(_MAX_WAITING)
        self._dropped = 0
        threading.Thread(target=self._write, args=[descriptor], daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        gap = f"({self._dropped} messages were dropped)\n" if self._dropped else ""
        try:
            self._lines.put_nowait(f"{gap}{self.format(record)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def flush(self) -> None:
        deadline = time.monotonic() + _EXIT_SECONDS
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def _write(self, descriptor: int) -> None:
        while True:
            line = self._lines.get().encode(errors="replace")
            with suppress(OSError):
                while line:
                    line = line[os.write(descriptor, line) :]
            self._lines.task_done()


def show_log() -> None:
    """Print what the sources have to say on standard error."""
    _log_to(logging.StreamHandler(), "swaplens:")


def show_agent_log() -> None:
    """The same with times, and without ever waiting for the reader."""
    if sys.stderr is None:
        hide_log()
    else:
        _log_to(_ThreadedHandler(sys.stderr.fileno()), "%(asctime)s %(levelname)s")


def _log_to(handler: logging.Handler, prefix: str) -> None:
    handler.setFormatter(_SafeFormatter(f"{prefix} %(message)s"))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


def hide_log() -> None:
    """For commands that show the sources' troubles in their own way."""
    log.handlers, log.propagate = [logging.NullHandler()], False
