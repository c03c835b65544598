"""The whole answer of `why`."""

import shlex
from collections.abc import Iterator, Sequence

import click
import msgspec
from rich.text import Text

from swaplens.client.cluster.answers import Gap
from swaplens.client.why.answer import MOST_DETAILED, Findings
from swaplens.client.why.ranking import Sighting, worst_first
from swaplens.client.why.window import Period
from swaplens.text import counted, printable, timestamp
from swaplens.views.cluster import show_listing
from swaplens.views.kills import endings
from swaplens.views.terminal import BAD, FAINT, WARY, Page, Terminal, outside, paragraph
from swaplens.views.why.clock import from_to, moment
from swaplens.views.why.coverage import blind_spots, watching
from swaplens.views.why.explanation import fix_lines, story_lines
from swaplens.views.why.listing import trouble_lines

_MOST_OTHERS = 3
_MOST_ROWS = 15  # On a terminal, where more would push the worst off the screen.


def show(findings: Findings, gaps: Sequence[Gap], again: Sequence[str], *, as_json: bool) -> None:
    """`again` is the command that asks the same source."""
    if as_json:
        _show_json(findings, gaps)
        return
    terminal = Terminal()
    if findings.explained:
        lines = _explanation(findings.explained, findings, terminal.page)
    elif findings.found:
        most = _MOST_ROWS if terminal.console.is_terminal else None
        lines = _overview(findings, again, most, terminal.page)
    else:
        lines = _quiet(findings, terminal.page)
    terminal.show(lines)


def _show_json(findings: Findings, gaps: Sequence[Gap]) -> None:
    remarks = blind_spots(findings.accounts)
    if findings.cost_problem:
        remarks.append(f"costs are not known: {findings.cost_problem}")
    if len(findings.found) > MOST_DETAILED:
        remarks.append(
            f"only {MOST_DETAILED} incidents have `fix` and `cost`: name a pod or a time"
        )
    for remark in remarks:
        click.echo(printable(f"swaplens: {remark}"), err=True)
    items = (
        msgspec.to_builtins(each.incident)
        | {"node": each.incident.node or each.account.node}
        | {"cost": findings.costs.get(each), "fix": findings.fixes.get(each)}
        for each in findings.found
    )
    show_listing(items, "incidents", gaps)


def _explanation(explained: Sighting, findings: Findings, page: Page) -> Iterator[Text]:
    if others := worst_first(each for each in findings.found if each is not explained):
        count = counted(len(findings.found) - 1, "other incident")
        cut = f", the worst {_MOST_OTHERS} kinds" if len(others) > _MOST_OTHERS else ""
        yield Text(f"{count}{cut}. --at TIME explains one.", FAINT)
        yield from trouble_lines(others[:_MOST_OTHERS], findings, page)
        yield Text()
    yield from story_lines(explained, findings, page)
    yield from fix_lines(explained, findings, page)
    yield from _footer("", findings, page)


def _overview(
    findings: Findings, again: Sequence[str], most: int | None, page: Page
) -> Iterator[Text]:
    shown = findings.troubles[:most]
    yield from trouble_lines(shown, findings, page)
    if hidden := len(findings.troubles) - len(shown):
        yield Text(f"and {hidden:,} more rows: narrow it with -n or --since, or pipe it to less")
    yield Text()
    count = counted(len(findings.found), "incident")
    yield from _footer(f"{count}{_scope(findings)}, worst first", findings, page)
    if findings.cost_problem:
        yield from paragraph(outside(f"Costs are not known: {findings.cost_problem}", WARY), page)
    worst = shown[0].last.incident
    name = f"{worst.namespace}/{worst.pod}" if worst.pod else worst.id
    words = [*again, name]
    if findings.inquiry.window.at is not None:  # The name alone would explain its latest incident.
        asked = shown[0].last.account.asked
        words += ["--at", timestamp((asked.start + asked.end) / 2)]
    yield outside(f"To explain the worst: {shlex.join(words)}")


def _quiet(findings: Findings, page: Page) -> Iterator[Text]:
    accounts, name = findings.accounts, findings.inquiry.name
    blaming = [Sighting(each, account) for account in accounts for each in account.blaming]
    whose = f" of {name}" if name else ""
    yield from _footer(f"No incident{whose} is known{_scope(findings)}", findings, page, "bold")
    if blaming:
        yield Text()
        yield Text(f"But it is a culprit in {counted(len(blaming), 'incident')} of others:", BAD)
        yield from trouble_lines(worst_first(blaming)[:_MOST_ROWS], findings, page)
    elif findings.is_complete and not any(each.undetailed_kills for each in accounts):
        yield from paragraph(outside(watched), page) if (watched := watching(accounts)) else ()
    outside_it = [Sighting(i, each) for each in accounts for i in each.at_other_times if i.time]
    if outside_it:
        nearest = min(outside_it, key=lambda s: abs(s.period.start - s.account.asked.start))
        incident = nearest.incident
        text = f"{incident.cause} of {incident.subject} at {moment(nearest.period.start)}"
        yield from paragraph(outside(f"The nearest at another time is the {text}."), page)
    for account in accounts:
        for pod in account.named_pods[:_MOST_OTHERS]:
            has_ended = pod.reason or any(each.terminations for each in pod.containers)
            for ending in endings(pod, account.now) if has_ended else ():
                yield from paragraph(outside(f"{pod.namespace}/{pod.name}{ending}"), page, indent=2)


def _scope(findings: Findings) -> str:
    inquiry, asked = findings.inquiry, findings.accounts[0].asked
    within = (
        f" in the namespace {inquiry.namespace}" if inquiry.namespace and not inquiry.name else ""
    )
    return within + (f" {from_to(asked)}" if asked != Period() else "")


def _footer(said: str, findings: Findings, page: Page, style: str = FAINT) -> Iterator[Text]:
    opening = f"{said}, according" if said else "According"
    yield from paragraph(outside(f"{opening} to {findings.source}.", style), page)
    if not findings.is_complete:
        yield Text("This answer is partial: some nodes did not answer.", BAD)
    for line in blind_spots(findings.accounts):
        yield from paragraph(outside(line, WARY), page)
