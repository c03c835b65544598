"""The whole answer of `oom`."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.model.oom.incident import Incident
from swaplens.views.incident import incident_lines
from swaplens.views.kills import list_lines
from swaplens.views.terminal import FAINT, Page, counted, outside, paragraph

_MOST_EARLIER = 5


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
    """Of the last incident."""
    *earlier, latest = incidents
    yield from incident_lines(latest, now, page)
    yield Text()
    if earlier:
        cut = f", the last {_MOST_EARLIER} of them" if len(earlier) > _MOST_EARLIER else ""
        yield Text(f"{counted(len(earlier), 'earlier kill')}{cut}:")
        yield from list_lines(earlier[-_MOST_EARLIER:], now, page)
        yield Text()
    yield from paragraph(outside(f"According to {origin}.", FAINT), page)
