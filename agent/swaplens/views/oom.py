"""The whole answer of `oom`."""

from collections.abc import Iterator, Sequence

import click
from rich.text import Text

from swaplens.client.cluster.answers import Gap
from swaplens.client.kills import FoundKills
from swaplens.client.selection import latest
from swaplens.model.oom.incident import Incident
from swaplens.text import counted, printable
from swaplens.views.cluster import show_listing
from swaplens.views.incident import incident_lines
from swaplens.views.kills import list_lines, no_kill_lines
from swaplens.views.terminal import FAINT, Page, Terminal, outside, paragraph

_MOST_OTHERS = 5


def show_caveats(found: FoundKills) -> None:
    for caveat in found.caveats:
        click.echo(printable(f"swaplens: {caveat}"), err=True)


def show(
    found: FoundKills,
    source: str,
    gaps: Sequence[Gap],
    *,
    name: str | None,
    namespace: str | None,
    as_json: bool,
) -> None:
    incidents, terminal = found.incidents, Terminal()
    if found.counted > len(incidents):
        remark = printable(without_details(found.counted - len(incidents), name, source))
        if not (as_json or incidents):
            click.echo(remark)
            return
        click.echo(f"swaplens: {remark}", err=True)
    if as_json:
        show_listing(incidents, "incidents", gaps)
    elif not name:
        within = f" for the namespace {namespace}" if namespace else ""
        terminal.show(overview(incidents, source + within, found.now, terminal.page))
    elif incidents:
        terminal.show(explanation(incidents, source, found.now, terminal.page))
    else:
        terminal.show(no_kill_lines(name, found.pods, source, found.now, terminal.page))


def without_details(count: int, name: str | None, origin: str) -> str:
    """For kills that the metrics count and no incident tells of."""
    whose = f" of {name}" if name else ""
    return (
        f"{counted(count, 'OOM kill')}{whose} counted with no details kept, according to {origin}."
        " `swaplens oom --from` reads the details from an agent's log."
    )


def overview(incidents: Sequence[Incident], origin: str, now: float, page: Page) -> Iterator[Text]:
    """The latest comes last, where the eye is."""
    if not incidents:
        yield from paragraph(outside(f"No OOM kills, according to {origin}."), page)
        return
    yield from list_lines(incidents, now, page)
    yield Text()
    summary = f"{counted(len(incidents), 'OOM kill')}, according to {origin}."
    if any(incident.approximate for incident in incidents):
        summary += " ~ is approximate: the counters would also fit more kills."
    yield from paragraph(outside(f"{summary} Name a pod or an ID to have it explained."), page)


def explanation(
    incidents: Sequence[Incident], origin: str, now: float, page: Page
) -> Iterator[Text]:
    explained = latest(incidents)
    others = [incident for incident in incidents if incident is not explained]
    yield from incident_lines(explained, now, page)
    yield Text()
    if others:
        cut = f", the last {_MOST_OTHERS} of them" if len(others) > _MOST_OTHERS else ""
        yield Text(f"{counted(len(others), 'other kill')}{cut}:")
        yield from list_lines(others[-_MOST_OTHERS:], now, page)
        yield Text()
    yield from paragraph(outside(f"According to {origin}.", FAINT), page)
