"""The incident store: SQLite in the state folder, written from a thread of its own."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from swaplens.health import Health
from swaplens.model.journal import Entry, Kept
from swaplens.store import tables
from swaplens.text import counted

FILE_NAME = "incidents.sqlite3"
RETRY_SECONDS = 10.0
CHECK_SECONDS = 60.0  # How soon a store that was removed or damaged is made anew without a kill.
LOCK_SECONDS = 2.0
STUCK_SECONDS = 30.0
_TRIES_AT_START = 5
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_ERRORS = (sqlite3.Error, OSError, tables.NewerFormatError)


class IncidentStore:
    """A copy on disk of what the collectors keep in memory.

    Each write leaves all of one agent's incidents together with the state that counts them,
    whatever was done to the file before. Nothing is written until the file has been read.
    """

    def __init__(self, health: Health, folder: Path) -> None:
        self.health = health
        self._path = folder / FILE_NAME
        self._writer = os.urandom(8).hex()
        self._changed = threading.Condition()
        self._is_read = False
        self._unrecalled: dict[str, Kept] = {}
        self._kept: dict[str, Kept] = {}
        self._written: dict[str, dict[str, Entry]] = {}
        self._saves = self._written_saves = 0
        self._inode: int | None = None
        self._busy_since: float | None = None

    def open(self) -> None:
        """Read the file, and wait some seconds for another process's lock."""
        for _ in range(_TRIES_AT_START):
            if self._sync() != sqlite3.SQLITE_BUSY:
                return

    def recall(self, collector: str) -> Kept | None:
        with self._changed:
            return self._unrecalled.pop(collector, None)

    def save(self, collector: str, kept: Kept, *, is_urgent: bool = True) -> None:
        """What is not urgent waits for the next write."""
        with self._changed:
            if collector not in self._unrecalled:  # Else it lacks what the file holds.
                self._kept[collector] = kept
                if is_urgent:
                    self._saves += 1
                    self._changed.notify_all()

    def check(self) -> None:
        """Called from another thread, since one that hangs on the disk cannot report on itself."""
        since = self._busy_since
        if since is not None and time.monotonic() - since > STUCK_SECONDS and self.health.is_up:
            self.health.failed(f"a write to {self._path} hangs; kills are still counted and logged")

    def flush(self, seconds: float) -> bool:
        """Wait at most this long, and say whether all is on disk."""
        with self._changed:
            return self._changed.wait_for(lambda: self._written_saves == self._saves, seconds)

    def close(self, seconds: float) -> None:
        """Write once more, in case the file was removed since the last check."""
        with self._changed:
            self._saves += 1
            self._changed.notify_all()
        if not self.flush(seconds):
            self.health.say_once(f"the agent ends before {self._path} is up to date")

    def run(self) -> None:
        while True:
            if not self.health.is_up:
                time.sleep(RETRY_SECONDS)
            else:
                with self._changed:
                    is_due = self._changed.wait_for(
                        lambda: self._written_saves != self._saves, CHECK_SECONDS
                    )
                if not is_due and self._is_intact():
                    continue
            self.write()

    def write(self) -> bool:
        """Write what `save` was given, and say whether that worked."""
        self._busy_since = time.monotonic()
        try:
            return self._sync() == sqlite3.SQLITE_OK
        finally:
            self._busy_since = None

    def _sync(self) -> int | None:
        """Returns SQLite's result code, or None for an error of another kind."""
        for may_set_aside in (True, False):
            try:
                self._read_once()
                self._write()
            except _ERRORS as error:
                code = getattr(error, "sqlite_errorcode", None)
                code = code and code & 0xFF
                if not (may_set_aside and code in _DAMAGE and self._set_aside(error)):
                    self.health.failed(
                        f"cannot use {self._path}: {error}; kills are still counted and logged"
                    )
                    return code
            else:
                break
        self.health.worked()
        return sqlite3.SQLITE_OK

    def _read_once(self) -> None:
        if self._is_read:
            return
        with self._transaction() as database:
            found, bad_rows = tables.read(database)
        if bad_rows:
            problem = f"moved {counted(bad_rows, 'bad row')} of {self._path} to its table `damaged`"
            self.health.stumbled(problem, "rows")
        with self._changed:
            self._kept |= found
            self._unrecalled, self._is_read = found, True

    def _write(self) -> None:
        with self._changed:
            all_kept, saves = dict(self._kept), self._saves
        with self._transaction() as database:
            writers = tables.writers(database)
            for collector, kept in all_kept.items():
                written = self._written.get(collector, {})
                if writers.get(collector) != self._writer:
                    written = {}
                tables.write(database, collector, kept, writer=self._writer, written=written)
        self._written = {c: {e.id: e for e in kept.entries} for c, kept in all_kept.items()}
        with self._changed:
            self._written_saves = saves
            self._changed.notify_all()

    def _is_intact(self) -> bool:
        with suppress(*_ERRORS), closing(self._connect()) as database:
            return tables.writers(database).keys() >= self._written.keys()
        return False

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=LOCK_SECONDS, isolation_level=None)
        database.text_factory = lambda text: text.decode(errors="replace")
        self._inode = self._path.stat().st_ino
        return database

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(self._connect()) as database, database:
            database.execute("BEGIN IMMEDIATE")
            tables.prepare(database)
            yield database

    def _set_aside(self, error: Exception) -> bool:
        aside = self._path.with_name(f"{FILE_NAME}.damaged-{time.time_ns()}")
        try:
            if self._path.stat().st_ino == self._inode:  # Else another agent has replaced it.
                self._path.rename(aside)
                self.health.stumbled(
                    f"{self._path} is damaged ({error}); kept as {aside}", aside.name
                )
        except OSError:
            return False
        return True
