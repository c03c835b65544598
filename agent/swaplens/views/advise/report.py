"""The report that `swaplens advise` prints for people."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from swaplens.advise.finding import SEVERITIES, Finding, Severity
from swaplens.advise.patch import IN_PLACE_FIRST, SWAP_ASSUMED, resize_lines
from swaplens.advise.report import ContainerReport, FullReport, Revision, WorkloadReport
from swaplens.advise.sizing.advice import Advice
from swaplens.advise.spec import quantity
from swaplens.advise.summary import summarise
from swaplens.model.entitlement import NoSwapReason
from swaplens.text import counted, duration, printable, size
from swaplens.views.advise.summary import SEVERITY_STYLES, summary_lines
from swaplens.views.terminal import Terminal, outside

FEW_WORKLOADS = 5  # More than these get a summary first.

_WHY_NO_SWAP: dict[NoSwapReason, str] = {
    "node_has_no_swap": "the node has none",
    "critical_pod": "the pod is critical",
    "guaranteed": "the pod is Guaranteed",
    "best_effort": "the pod is BestEffort",
    "no_request": "the container has no memory request",
    "request_equals_limit": "its request equals its limit",
    "kubelet_no_swap": "the kubelet's swapBehavior is not LimitedSwap",
    "unknown": "the request is too small to earn a page, or larger than the node",
}
_SUITS = {
    "yes": "Swap suits it",
    "no": "Swap does not suit it",
    "not_needed": "Swap has nothing to absorb",
    "unknown": "Whether swap suits it is unknown",
}
_SPEC_HEADINGS = ("REQUEST", "LIMIT", "SWAP", "CEILING")
_HISTORY_HEADINGS = ("P95", "PEAK")
_CELL = 10  # The widest size, and its gap.
_WIDEST = 120
_LINES_AT_ONCE = 500  # Styled text takes many times the memory of the report that it shows.


class _Row(NamedTuple):
    label: str
    cells: Sequence[str]
    style: str = ""


class _Prose(NamedTuple):
    text: str
    severity: Severity | None = None
    indent: int = 4
    style: str = ""


_Line = _Row | _Prose | str  # A string is shown as it is.


def show(answer: FullReport) -> None:
    terminal, reports = Terminal(), answer.reports
    has_history = any(report.history for report in reports)
    lead: list[Text] = []
    if len(reports) > FEW_WORKLOADS:
        lead += summary_lines(summarise(reports), has_advice=has_history)
    lines = [line for report in reports for line in _workload(report)]
    for problem in answer.problems:
        lines += _finding(problem.finding, indent=0)
    lines += _closing(answer)
    headings = (*_SPEC_HEADINGS, *(_HISTORY_HEADINGS if has_history else ()))
    texts = chain(lead, _laid_out(lines, headings, min(terminal.page.width, _WIDEST)))
    while some := list(islice(texts, _LINES_AT_ONCE)):
        terminal.show(some)


def _laid_out(lines: Sequence[_Line], headings: Sequence[str], width: int) -> Iterator[Text]:
    """All rows share one table, with prose between them. A long name gets a line of its own."""
    head, room = _Row("", headings, "bold"), max(width - _CELL * len(headings), 0)
    rows = [head, *(line for line in lines if isinstance(line, _Row))]
    margin = max(cell_len(printable(row.label)) for row in rows if len(row.label) <= room)
    widths = [
        max(len(row.cells[n]) for row in rows if n < len(row.cells)) for n in range(len(headings))
    ]
    for line in (head, *lines):
        if not isinstance(line, _Row):
            yield _wrapped(line, width) if isinstance(line, _Prose) else outside(line)
            continue
        label = printable(line.label)
        if len(line.label) > room:
            yield Text(label)
            label = ""
        cells = "".join(cell.rjust(n + 2) for cell, n in zip(line.cells, widths, strict=False))
        yield Text((label + " " * (margin - cell_len(label)) + cells).rstrip(), line.style)


def _wrapped(prose: _Prose, width: int) -> Text:
    """Unlike `paragraph`, this never breaks a name, and is quick for thousands of workloads."""
    tag = f"{prose.severity}: " if prose.severity else ""
    filled = " " * prose.indent + tag + printable(prose.text)
    if len(filled) > width:
        filled = textwrap.fill(
            filled, width, subsequent_indent=" " * 6, break_long_words=False, break_on_hyphens=False
        )
    text = Text(filled, prose.style)
    if prose.severity:
        text.stylize(SEVERITY_STYLES[prose.severity], prose.indent, prose.indent + len(tag))
    return text


def _workload(report: WorkloadReport) -> Iterator[_Line]:
    first = report.containers[0]
    swap = ", swap unknown"
    if first.node_swap_bytes is not None:
        swap = f" + {size(first.node_swap_bytes)} swap"
    node = f"node of {size(first.node_memory_bytes)}{swap}"
    yield _Prose(f"{report.title}: {first.qos}, {node}", indent=0, style="bold")
    for row in report.containers:
        yield from _container(row)
    yield ""


def _container(row: ContainerReport) -> Iterator[_Line]:
    role = f" ({row.role})" if row.role in ("init", "sidecar") else ""
    today = (row.request_bytes, row.limit_bytes, row.swap_entitlement_bytes, row.ceiling_bytes)
    cells, demand = list(map(_size, today)), _demand(row.history)
    if row.role is None and not demand and not row.limit_bytes:
        cells[1] = cells[3] = "unknown"  # Only a running container has a limit series.
    swap_unknown = row.node_swap_bytes is None and row.no_swap_reason == "unknown"
    if swap_unknown:
        cells[2] = cells[3] = "unknown"
    yield _Row(f"  {row.container}{role}", [*cells, *demand])
    if row.previous:
        yield _Row("    before", [*("" for _ in today), *_demand(row.previous)])
    if row.advice:
        yield from _advice(row.advice)
    if row.no_swap_reason and not swap_unknown:
        yield _Prose(f"No swap: {_WHY_NO_SWAP[row.no_swap_reason]}.")
    if row.swap_fit:
        yield _Prose(f"{_SUITS[row.swap_fit.suits]}: {row.swap_fit.reason}.")
    for title, revision in (("History", row.history), ("Before", row.previous)):
        if revision:
            yield _Prose(f"{title}: {_about(revision)}.")
    if gpu := row.gpu:
        yield _Prose(
            f"VRAM: peak {size(gpu.peak_bytes)} of {size(gpu.total_bytes)}"
            f"{', shared' if gpu.shared else ''}; {size(gpu.headroom_bytes)} free, "
            f"target {size(gpu.target_headroom_bytes)}."
        )
    if row.ledger and not row.ledger.over_bytes:  # Otherwise it is a finding.
        yield _Prose(f"Node: {row.ledger.sentence()}")
    for finding in row.findings:
        yield from _finding(finding)


def _advice(advice: Advice) -> Iterator[_Line]:
    request, limit = advice.request_bytes, advice.limit_bytes
    sizes = (request, limit, advice.swap_entitlement_bytes, advice.ceiling_bytes)
    yield _Row("    advised", list(map(_size, sizes)), "bold")
    if advice.resize_commands:
        yield _Prose(IN_PLACE_FIRST)
        # Not wrapped, so that they can be pasted.
        yield from (f"      {command}" for command in resize_lines(advice))
    setting = f"limit {quantity(limit)}" if limit else "no limit of its own"
    setting = f"Request {quantity(request)}, {setting} ({advice.limit_reason})."
    yield _Prose(" ".join((setting, *advice.notes)))


def _finding(finding: Finding, indent: int = 4) -> Iterable[_Prose]:
    return _Prose(finding.reason, finding.severity, indent), _Prose(f"Fix: {finding.fix}", indent=6)


def _size(count: int | None) -> str:
    return size(count) if count else "none"


def _demand(revision: Revision | None) -> list[str]:
    if revision is None or revision.demand_peak_bytes is None:
        return []
    cut_short = ">" if revision.oom_kills else ""
    return [_size(revision.demand_p95_bytes), cut_short + size(revision.demand_peak_bytes)]


def _about(revision: Revision) -> str:
    parts = [f"revision {revision.revision}"] if revision.revision else []
    parts += [duration(revision.observed_seconds), counted(revision.pods, "pod")]
    parts.append(counted(revision.oom_kills, "kill"))
    sizes = {
        "mapped files": revision.mapped_bytes,
        "start-up peak": revision.startup_peak_bytes,
        "needed at most": revision.demand_max_bytes,
    }
    return ", ".join((*parts, *(f"{name} {size(n)}" for name, n in sizes.items() if n)))


def _closing(answer: FullReport) -> Iterator[_Prose]:
    rows = [row for report in answer.reports for row in report.containers]
    if any(row.limited_swap_assumed for row in rows):
        yield _Prose(SWAP_ASSUMED, indent=0)
    counts = Counter(finding.severity for row in rows for finding in row.findings)
    counts.update(problem.finding.severity for problem in answer.problems)
    found = ", ".join(f"{counts[level]} {level}" for level in reversed(SEVERITIES) if counts[level])
    yield _Prose(f"{counted(len(rows), 'container')}. Findings: {found or 'none'}.", indent=0)
