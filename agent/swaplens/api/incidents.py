"""Incidents of every cause, and the processes of containers, from what a step has published."""

from collections.abc import Iterator

from msgspec import json, structs

from swaplens.api.schema.incidents import ContainerProcesses, IncidentPage
from swaplens.collector import Published
from swaplens.model.incidents.desk import Filed
from swaplens.model.incidents.schema import MemoryIncident, clock_time, from_kill
from swaplens.model.incidents.stored import ANNEX_SUFFIX, decode_incident
from swaplens.model.journal import Entry
from swaplens.model.oom import stored as kills
from swaplens.model.processes import Inspected

_END_OF_EMPTY_PAGE = b"]}"


def incident_page(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> IncidentPage:
    page = _empty_page(published, node_name, is_capture)
    return structs.replace(page, incidents=tuple(_incidents(published)))


def incident_page_parts(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> Iterator[bytes]:
    """The page's JSON, one incident at a time: a full store is large once it is unpacked."""
    yield json.encode(_empty_page(published, node_name, is_capture)).removesuffix(
        _END_OF_EMPTY_PAGE
    )
    for count, incident in enumerate(_incidents(published)):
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


def _incidents(published: Published) -> Iterator[MemoryIncident]:
    entries = published.records.of(Filed).entries
    annexes = {entry.id: entry for entry in entries if entry.cause == kills.CAUSE}
    found: list[tuple[float, Entry | bytes]]
    found = [(entry.time or 0, entry) for entry in entries if entry.cause != kills.CAUSE]
    for text in published.incidents:
        time = kills.decode_incident(text).time
        found.append((time.timestamp() if time else 0, text))
    for _, each in sorted(found, key=lambda pair: pair[0]):
        if isinstance(each, Entry):
            yield decode_incident(each.json)
            continue
        kill = from_kill(kills.decode_incident(each))
        annex = annexes.get(kill.id + ANNEX_SUFFIX)
        yield _with_annex(kill, decode_incident(annex.json)) if annex else kill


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
