"""Hands incidents to the log, the store and Kubernetes Events. None of them can stall sampling."""

import json
import queue
import sys
import threading
import time
from contextlib import suppress

import msgspec

from swaplens.kube.events import EventWriter
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.state import MAX_INCIDENTS, Update
from swaplens.store.database import IncidentStore

_STORE_PATIENCE = 0.1  # With a healthy disk, an incident is stored before it is served.


def log_line(incident: Incident) -> str:
    """ASCII only, so that no process name can steer the terminal of whoever reads the log."""
    text = json.dumps(msgspec.to_builtins(incident), separators=(",", ":"))
    return text.replace("\x7f", "\\u007f") + "\n"


class Sinks:
    def __init__(self, store: IncidentStore | None, events: EventWriter | None) -> None:
        self._store = store
        self._events = events
        self._to_log: queue.Queue[Incident] = queue.Queue(MAX_INCIDENTS)
        for work in (self._log, store and store.run, events and events.run):
            if work:
                threading.Thread(target=work, daemon=True).start()

    def send(self, update: Update) -> None:
        for incident in update.news:
            with suppress(queue.Full):
                self._to_log.put_nowait(incident)
            if self._events:
                self._events.add(incident)
        if self._store:
            self._store.save(update)
            self._store.flush(_STORE_PATIENCE)

    def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        if self._store:
            self._store.flush(seconds)
        while self._to_log.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def _log(self) -> None:
        # Unbuffered, so that a full pipe leaves no lock held for the interpreter's exit to wait on.
        with open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as output:
            while True:
                line = log_line(self._to_log.get()).encode()
                with suppress(OSError):
                    while line:
                        line = line[output.write(line) or 0 :]
                self._to_log.task_done()
