"""The incident store: SQLite in the state folder, written from a thread of its own."""

import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec

from swaplens.health import Health
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.state import MAX_INCIDENTS, KillState, Saved, Update

FORMAT = 1
FILE_NAME = "incidents.sqlite3"
RETRY_SECONDS = 10.0

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE incidents (
        position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT NOT NULL
    );
    CREATE TABLE state (only INTEGER PRIMARY KEY CHECK (only = 1), json TEXT NOT NULL);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class _NewerFormatError(Exception):
    pass


class IncidentStore:
    """An incident and the state that counts it go in one transaction: a restart sees both or none.

    What cannot be written is kept, and tried again.
    """

    def __init__(self, health: Health, folder: Path) -> None:
        self.health = health
        self._path = folder / FILE_NAME
        self._changed = threading.Condition()
        self._incidents: dict[str, bytes] = {}
        self._state: bytes | None = None
        self._is_writing = False

    def load(self) -> Saved | None:
        try:
            with closing(self._connect()) as database:
                state = database.execute("SELECT json FROM state").fetchone()
                rows = database.execute("SELECT id, json FROM incidents ORDER BY position")
                incidents = {key: str(text).encode() for key, text in rows}
            for text in incidents.values():
                msgspec.json.decode(text, type=Incident)
            saved = state and Saved(msgspec.json.decode(state[0], type=KillState), incidents)
        except (sqlite3.Error, OSError, ValueError, _NewerFormatError) as error:
            self._fail(error)
            saved = None
        # An empty write shows now, and not at the first kill, whether the disk takes one.
        self.write()
        return saved or None

    def save(self, update: Update) -> None:
        state = msgspec.json.encode(update.state)
        with self._changed:
            self._incidents = dict(
                list((self._incidents | update.incidents).items())[-MAX_INCIDENTS:]
            )
            self._state = state
            self._changed.notify_all()

    def flush(self, seconds: float) -> None:
        """Wait until all is on disk, at most this long."""
        with self._changed:
            self._changed.wait_for(lambda: not (self._state or self._is_writing), seconds)

    def run(self) -> None:
        is_working = self.health.is_up
        while True:
            if is_working:
                with self._changed:
                    self._changed.wait_for(lambda: self._state)
            else:
                time.sleep(RETRY_SECONDS)
            is_working = self.write()

    def write(self) -> bool:
        """Write what `save` was given, and say whether that worked."""
        with self._changed:
            incidents, state = self._incidents, self._state
            self._incidents, self._state, self._is_writing = {}, None, True
        is_written = self._write(incidents, state)
        with self._changed:
            if not is_written:
                self._incidents, self._state = incidents | self._incidents, self._state or state
            self._is_writing = False
            self._changed.notify_all()
        return is_written

    def _write(self, incidents: dict[str, bytes], state: bytes | None) -> bool:
        try:
            with closing(self._connect()) as database, database:
                database.execute("BEGIN IMMEDIATE")
                database.execute(f"PRAGMA user_version = {FORMAT}")
                database.executemany(
                    "INSERT INTO incidents (id, json) VALUES (?, ?)"
                    " ON CONFLICT (id) DO UPDATE SET json = excluded.json",
                    [(key, text.decode()) for key, text in incidents.items()],
                )
                database.execute(
                    "DELETE FROM incidents"
                    " WHERE position <= (SELECT max(position) FROM incidents) - ?",
                    (MAX_INCIDENTS,),
                )
                if state:
                    database.execute("REPLACE INTO state VALUES (1, ?)", (state.decode(),))
        except (sqlite3.Error, OSError, _NewerFormatError) as error:
            self._fail(error)
            return False
        self.health.worked()
        return True

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=2, isolation_level=None)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise _NewerFormatError(f"a newer swaplens wrote it (format {version})")
            if version == 0:
                database.executescript(_SCHEMA)
        except BaseException:
            database.close()
            raise
        return database

    def _fail(self, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", None)
        if isinstance(error, ValueError) or (code is not None and code & 0xFF in _DAMAGE):
            aside = self._path.with_name(f"{FILE_NAME}.damaged-{time.time_ns()}")
            try:
                self._path.rename(aside)
            except OSError as second:
                error = second
            else:
                self.health.stumbled(
                    f"{self._path} is damaged ({error}); kept as {aside}", aside.name
                )
                return
        self.health.failed(f"cannot use {self._path}: {error}; kills are still counted and logged")
