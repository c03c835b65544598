"""Incidents as a table."""

from collections.abc import Sequence

from rich.text import Text

from swaplens.client.why.answer import Findings
from swaplens.client.why.ranking import FATAL, Sighting, Trouble
from swaplens.text import duration
from swaplens.views.names import fitted
from swaplens.views.terminal import BAD, FAINT, WARY, Column, Page, outside, table
from swaplens.views.why.clock import short_moment
from swaplens.views.why.cost import cost_cell

_DETAILS_FROM = 120  # Columns of the terminal.


def trouble_lines(troubles: Sequence[Trouble], findings: Findings, page: Page) -> list[Text]:
    lasts, is_wide = (
        [each.last for each in troubles],
        page.width >= _DETAILS_FROM or not page.may_cut,
    )
    before = [
        Column("BEGAN", list(map(_began, lasts))),
        Column("FOR", list(map(_length, lasts)), is_number=True),
        Column("CAUSE", list(map(_cause, troubles))),
    ]
    after = []
    costs = [cost_cell(findings.costs.get(each)) for each in lasts]
    if any(costs):
        after.append(Column("LATENCY", [Text(cost or "-") for cost in costs], is_number=True))
    nodes = [each.incident.node or each.account.node or "-" for each in lasts]
    if is_wide and len({*nodes, *(each.node or nodes[0] for each in findings.accounts)}) > 1:
        after.append(Column("NODE", list(map(outside, nodes))))
    if is_wide:
        after.append(Column("ID", [outside(each.incident.id, FAINT) for each in lasts]))
    gap = 2 if is_wide else 1
    room = max(page.width - sum(column.width + gap for column in (*before, *after)), 24)
    if any(each.incident.culprits for each in lasts):
        culprits = [_culprit(each, room * 2 // 5 if page.may_cut else None) for each in lasts]
        after.insert(0, Column("CULPRIT", culprits))
        room -= after[0].width + gap
    victims = [_victim(each, room if page.may_cut else None) for each in lasts]
    return table([*before, Column("VICTIM", victims), *after], gap)


def _began(sighting: Sighting) -> Text:
    if sighting.incident.time is None:
        return Text("?")
    return Text(short_moment(sighting.period.start, sighting.account.now))


def _length(sighting: Sighting) -> Text:
    period = sighting.period
    if sighting.incident.is_open:
        return Text("no end" if sighting.account.witnessed == "agent_log" else "ongoing", BAD)
    return Text(duration(period.end - period.start) if period.end > period.start else "-")


def _cause(trouble: Trouble) -> Text:
    cause = trouble.last.incident.cause
    times = f" x{trouble.times}" if trouble.times > 1 else ""
    return Text(cause + times, BAD if cause in FATAL else WARY)


def _victim(sighting: Sighting, room: int | None) -> Text:
    incident = sighting.incident
    if not incident.pod:
        return fitted((None, incident.subject, None), room)
    has_room = room is None or len(incident.subject) <= room
    return fitted(
        (incident.namespace, incident.pod, incident.container if has_room else None), room
    )


def _culprit(sighting: Sighting, room: int | None) -> Text:
    for culprit in sighting.incident.culprits:
        return fitted((culprit.namespace, culprit.pod or culprit.unit, None), room)
    return Text("-", FAINT)
