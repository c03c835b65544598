"""Incidents of every cause, and the processes of containers, from what a step has published."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec import json, structs

from swaplens.api.incident_query import brief, choose
from swaplens.api.schema.incidents import ContainerProcesses, IncidentPage, IncidentQuery
from swaplens.collector import Published
from swaplens.model.incidents.desk import Filed
from swaplens.model.incidents.schema import MemoryIncident, clock_time, from_kill
from swaplens.model.incidents.stored import ANNEX_SUFFIX, decode_incident
from swaplens.model.journal import Entry
from swaplens.model.oom import stored as kills
from swaplens.model.processes import Inspected

_END_OF_EMPTY_PAGE = b"]}"
_Unpacker = Callable[[], MemoryIncident]


def incident_page(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> IncidentPage:
    page = _empty_page(published, node_name, is_capture)
    return structs.replace(page, incidents=tuple(unpack() for unpack in _kept(published)))


def incident_page_parts(
    published: Published,
    node_name: str | None,
    *,
    is_capture: bool = False,
    query: IncidentQuery | None = None,
) -> Iterator[bytes]:
    """The page's JSON, one incident at a time: a full store is large once it is unpacked."""
    page, kept = _empty_page(published, node_name, is_capture), _kept(published)
    incidents = (unpack() for unpack in kept)
    if query:
        matching, nearest, left_out = choose(query, incidents, published.snapshot.time)
        page = structs.replace(page, left_out=left_out)
        incidents = (
            brief(kept[place]()) if query.brief or place in nearest else kept[place]()
            for place in sorted(matching | nearest)
        )
    yield json.encode(page).removesuffix(_END_OF_EMPTY_PAGE)
    for count, incident in enumerate(incidents):
        yield b"," * bool(count) + json.encode(incident)
    yield _END_OF_EMPTY_PAGE


def incident_page_json(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> bytes:
    return b"".join(incident_page_parts(published, node_name, is_capture=is_capture))


def _empty_page(published: Published, node_name: str | None, is_capture: bool) -> IncidentPage:
    filed = published.records.of(Filed)
    return IncidentPage(
        time=clock_time(published.snapshot.time),
        node=node_name,
        is_capture=is_capture,
        watched=filed.watched,
        dropped_until=clock_time(filed.dropped_until) if filed.dropped_until else None,
        sources_down=tuple(source.name for source in published.snapshot.sources if not source.up),
        unseen=filed.unseen,
    )


def _kept(published: Published) -> list[_Unpacker]:
    """Oldest first."""
    entries = published.records.of(Filed).entries
    annexes = {entry.id: entry for entry in entries if entry.cause == kills.CAUSE}
    found: list[tuple[float, _Unpacker]]
    found = [(e.time or 0, partial(_unpacked, e)) for e in entries if e.cause != kills.CAUSE]
    for kill in published.incidents:
        annex = annexes.get(kill.id + ANNEX_SUFFIX)
        found.append((kill.time or 0, partial(_unpacked_kill, kill, annex)))
    return [unpack for _, unpack in sorted(found, key=lambda pair: pair[0])]


def _unpacked(entry: Entry) -> MemoryIncident:
    return decode_incident(entry.json)


def _unpacked_kill(entry: Entry, annex: Entry | None) -> MemoryIncident:
    kill = from_kill(kills.decode_incident(entry.json))
    return _with_annex(kill, _unpacked(annex)) if annex else kill


def _with_annex(kill: MemoryIncident, annex: MemoryIncident) -> MemoryIncident:
    return structs.replace(
        kill,
        culprits=annex.culprits,
        culprits_sought=annex.culprits_sought,
        processes=annex.processes,
        processes_time=annex.processes_time,
    )


def container_processes(published: Published) -> list[ContainerProcesses]:
    """As last read. This also has them read anew, which a later step publishes."""
    inspected = published.records.of(Inspected)
    inspected.wish.is_made = True
    return [
        ContainerProcesses(*key, found.processes, clock_time(found.time))
        for key, path in inspected.paths.items()
        if (found := inspected.cgroups.get(path)) and found.processes and found.time
    ]


def processes_json(published: Published) -> bytes:
    return json.encode(container_processes(published))
