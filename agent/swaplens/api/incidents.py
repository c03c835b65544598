"""Incidents of every cause, from what a step has published."""

from msgspec import json

from swaplens.api.schema.incidents import IncidentPage
from swaplens.collector import Published
from swaplens.model.incidents.desk import Filed
from swaplens.model.incidents.schema import MemoryIncident, clock_time, from_kill
from swaplens.model.oom.incident import Incident


def incident_page(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> IncidentPage:
    filed = published.records.of(Filed)
    found = [from_kill(json.decode(text, type=Incident)) for text in published.incidents]
    found += [json.decode(entry.json, type=MemoryIncident) for entry in filed.entries]
    return IncidentPage(
        time=clock_time(published.snapshot.time),
        node=node_name,
        is_capture=is_capture,
        watched=filed.watched,
        dropped_until=clock_time(filed.dropped_until) if filed.dropped_until else None,
        sources_down=tuple(source.name for source in published.snapshot.sources if not source.up),
        incidents=tuple(sorted(found, key=lambda i: i.time.timestamp() if i.time else 0)),
    )


def incident_page_json(
    published: Published, node_name: str | None, *, is_capture: bool = False
) -> bytes:
    return json.encode(incident_page(published, node_name, is_capture=is_capture))
