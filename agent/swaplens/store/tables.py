"""The store's tables, and the way to them from each earlier format."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from swaplens.model.incidents import eviction
from swaplens.model.incidents import stored as others
from swaplens.model.journal import Entry, Kept, pack
from swaplens.model.oom import stored as kills
from swaplens.model.oom.ledger import Attribution

FORMAT = 2

_TABLES = (
    """CREATE TABLE incidents (
        position INTEGER PRIMARY KEY, collector TEXT NOT NULL, id TEXT NOT NULL UNIQUE,
        cause TEXT NOT NULL, owner TEXT NOT NULL, time REAL, "end" REAL, json TEXT NOT NULL
    )""",
    # `writer` tells an agent whether the rows are still the ones that it wrote.
    "CREATE TABLE states (collector TEXT PRIMARY KEY, writer TEXT NOT NULL, json TEXT NOT NULL)",
    "CREATE TABLE damaged (json BLOB)",
)
# SQLite lets a column hold a value of any type.
_HAS_SOUND_COLUMNS = """typeof(id) = 'text' AND typeof(time) IN ('real', 'null')
    AND typeof("end") IN ('real', 'null')"""


class _Decoders(NamedTuple):
    """Each raises ValueError on a damaged row."""

    incident: Callable[[bytes], object]
    state: Callable[[bytes], object]


# Rows of any other collector are left as they are.
_COLLECTORS = {
    kills.COLLECTOR: _Decoders(kills.decode_incident, kills.decode_state),
    eviction.COLLECTOR: _Decoders(others.decode_incident, eviction.decode_count),
    others.COLLECTOR: _Decoders(others.decode_incident, others.decode_state),
}


class NewerFormatError(Exception):
    pass


def prepare(database: sqlite3.Connection) -> None:
    """Make or migrate the tables. The caller's transaction keeps two agents from both doing so."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise NewerFormatError(f"a newer swaplens wrote it (format {version})")
    if version == 1:
        database.execute("ALTER TABLE incidents RENAME TO incidents_1")
    if version < FORMAT:
        for table in _TABLES:
            database.execute(table)
    if version == 1:
        _migrate_format_1(database)
    database.execute(f"PRAGMA user_version = {FORMAT}")  # Also shows whether the disk takes writes.


def _migrate_format_1(database: sqlite3.Connection) -> None:
    """It held only kills, and no note of where each was counted. Damaged rows go over as such."""
    entries, counted_on = [], {}
    rows = database.execute("SELECT id, CAST(json AS BLOB) FROM incidents_1 ORDER BY position")
    for key, text in rows.fetchall():
        entry = Entry(key, kills.CAUSE, "", None, None, pack(text))
        with suppress(ValueError):
            incident = kills.decode_incident(text)
            entry = kills.entry_of(incident)._replace(packed=entry.packed)
            counted_on[key] = Attribution(incident.unit, incident.pod_uid, incident.container)
        entries.append(entry)
    (state,) = database.execute("SELECT CAST(json AS BLOB) FROM state").fetchone() or [None]
    with suppress(ValueError):
        ledger, tally = kills.decode_state(state or b"")
        for kill in ledger.kills:
            kill.counted_on = counted_on.get(kill.id, Attribution())
        state = kills.encode_state(ledger, tally)
    write(database, kills.COLLECTOR, Kept(tuple(entries), state), writer="", written={})
    database.execute("DROP TABLE incidents_1")
    database.execute("DROP TABLE state")


def read(database: sqlite3.Connection) -> tuple[dict[str, Kept], int]:
    """What each collector kept, and how many rows were moved to the table `damaged`."""
    found, changes = {}, database.total_changes
    for collector, decoders in _COLLECTORS.items():
        _set_bad_rows_aside(database, "incidents", collector, decoders.incident, _HAS_SOUND_COLUMNS)
        _set_bad_rows_aside(database, "states", collector, decoders.state)
        rows = database.execute(
            'SELECT id, cause, owner, time, "end", CAST(json AS BLOB) FROM incidents'
            " WHERE collector = ? ORDER BY position",
            [collector],
        )
        entries = tuple(Entry._make((*columns, pack(text))) for *columns, text in rows)
        (state,) = database.execute(
            "SELECT CAST(json AS BLOB) FROM states WHERE collector = ?", [collector]
        ).fetchone() or [None]
        if entries or state:
            found[collector] = Kept(entries, state)
    return found, (database.total_changes - changes) // 2


def _set_bad_rows_aside(
    database: sqlite3.Connection,
    table: str,
    collector: str,
    decode: Callable[[bytes], object],
    condition: str = "TRUE",
) -> None:
    query = f"SELECT rowid, CAST(json AS BLOB), {condition} FROM {table} WHERE collector = ?"
    bad = []
    for row, text, is_sound in database.execute(query, [collector]):
        try:
            decode(text)
        except ValueError:
            is_sound = False
        if not is_sound:
            bad.append((row, text))
    for row, text in bad:
        database.execute("INSERT INTO damaged VALUES (?)", [text])
        database.execute(f"DELETE FROM {table} WHERE rowid = ?", [row])


def writers(database: sqlite3.Connection) -> dict[str, str]:
    return dict(database.execute("SELECT collector, writer FROM states"))


def write(
    database: sqlite3.Connection,
    collector: str,
    kept: Kept,
    *,
    writer: str,
    written: Mapping[str, Entry],
) -> None:
    """Make the collector's rows equal to `kept`. Those in `written` are known to be there."""
    rows = database.execute("SELECT id FROM incidents WHERE collector = ?", [collector])
    present = {key for (key,) in rows}
    gone = present - {entry.id for entry in kept.entries}
    database.executemany("DELETE FROM incidents WHERE id = ?", [[key] for key in gone])
    database.executemany(
        'INSERT INTO incidents (collector, id, cause, owner, time, "end", json)'
        " VALUES (?, ?, ?, ?, ?, ?, CAST(? AS TEXT)) ON CONFLICT (id) DO UPDATE SET"
        ' cause = excluded.cause, owner = excluded.owner, time = excluded.time, "end" ='
        " excluded.end, json = excluded.json WHERE json != excluded.json",
        (
            (collector, entry.id, entry.cause, entry.owner, entry.time, entry.end, entry.json)
            for entry in kept.entries
            if entry.id not in present or written.get(entry.id) is not entry
        ),
    )
    if kept.state:
        database.execute(
            "REPLACE INTO states VALUES (?, ?, CAST(? AS TEXT))", (collector, writer, kept.state)
        )
