"""The list of kills, and the answer about a pod that had none."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident, from_limit
from swaplens.text import duration, timestamp
from swaplens.views.incident import when
from swaplens.views.names import fitted
from swaplens.views.terminal import FAINT, Column, Page, outside, paragraph, short_size, table

_DETAILS_FROM = 130  # Columns of the terminal.
_SIGKILLED = 137


def list_lines(incidents: Sequence[Incident], now: float, page: Page) -> list[Text]:
    times = [each.time.timestamp() if each.time else None for each in incidents]
    ages = ["?" if time is None else duration(max(now - time, 0)) for time in times]
    before = [Column("AGO", list(map(Text, ages)), is_number=True)]
    after = [
        Column("BOUNDARY", [_verdict(each.boundary) for each in incidents]),
        Column("SWAP", [_verdict(each.swap) for each in incidents]),
    ]
    if page.width >= _DETAILS_FROM:
        before.append(Column("TIME", [Text("?" if t is None else timestamp(t)) for t in times]))
        after.append(Column("LIMIT", list(map(_limit, incidents)), is_number=True))
        victims = [outside(each.victim.name if each.victim else "-") for each in incidents]
        after.append(Column("PROCESS", victims))
    if len({each.node for each in incidents}) > 1:
        before.append(Column("NODE", [outside(each.node or "-") for each in incidents]))
    ids = [outside(each.id + "~" * each.approximate, FAINT) for each in incidents]
    after.append(Column("ID", ids))
    gap = 2 if page.width >= _DETAILS_FROM else 1
    room = max(page.width - sum(column.width + gap for column in (*before, *after)), 16)
    names = [_subject(each, room if page.may_cut else None) for each in incidents]
    return table([*before, Column("CONTAINER", names), *after], gap)


def _verdict(verdict: str) -> Text:
    return Text(verdict, FAINT if verdict == "unknown" else "")


def _limit(incident: Incident) -> Text:
    limit = from_limit(incident.limit_bytes)
    return Text(short_size(limit) if isinstance(limit, int) else "-")


def _subject(incident: Incident, room: int | None) -> Text:
    if incident.pod:
        return fitted((incident.namespace, incident.pod, incident.container), room)
    return fitted((None, incident.subject, None), room)


def no_kill_lines(
    name: str, pods: Sequence[Pod], origin: str, now: float, page: Page
) -> Iterator[Text]:
    yield from paragraph(outside(f"No OOM kill of {name}, according to {origin}.", "bold"), page)
    for pod in pods:
        for ending in endings(pod, now):
            yield from paragraph(outside(f"{pod.namespace}/{pod.name}{ending}"), page, indent=2)
    hint = "`swaplens why` also knows of thrashing, evictions and GPU allocation errors."
    yield from paragraph(Text(hint), page)


def endings(pod: Pod, now: float) -> list[str]:
    if not pod.has_spec:
        return [": its status is unknown without the API server."]
    endings = [f" was {pod.reason}: {pod.message}".rstrip(": ")] if pod.reason else []
    for spec in pod.containers:
        for last in spec.terminations[:1]:
            hint = ""
            if last.exit_code == _SIGKILLED and last.reason != "OOMKilled" and not pod.reason:
                hint = " That is SIGKILL, as after a failed liveness probe or a slow shutdown."
            outcome = f"{last.reason or 'ended'}, exit code {last.exit_code}"
            endings.append(f"/{spec.name} last ended {when(last.time, now)}: {outcome}.{hint}")
    return endings or [": none of its containers has ended."]
