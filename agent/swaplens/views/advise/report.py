"""What `swaplens advise` prints: a table, JSON or patches."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import click
import msgspec
import yaml

from swaplens.advise.finding import SEVERITIES
from swaplens.advise.patch import patch
from swaplens.advise.report import Answer, ContainerReport, Revision
from swaplens.advise.spec import quantity
from swaplens.model.entitlement import NoSwapReason
from swaplens.text import duration, printable, size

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
_COLORS = {"info": "cyan", "warning": "yellow", "error": "red"}
_SPEC_HEADINGS = ("REQUEST", "LIMIT", "SWAP", "CEILING")
_HISTORY_HEADINGS = ("P95", "PEAK")
_CELL = 10


class _Row(NamedTuple):
    label: str
    cells: Sequence[str]
    bold: bool = False


class _Text(NamedTuple):
    text: str
    tag: str = ""
    indent: int = 4


def json(answer: Answer) -> str:
    reports = answer.reports
    containers = [row for report in reports for row in report.containers]
    problems = [{"origin": p.origin, **msgspec.structs.asdict(p.finding)} for p in answer.problems]
    return msgspec.json.format(
        msgspec.json.encode({"containers": containers, "problems": problems})
    ).decode()


def patches(answer: Answer) -> str:
    """One YAML document for each workload that changes."""
    documents = []
    left_out = [f"# {p.finding.severity}: {printable(p.finding.reason)}\n" for p in answer.problems]
    for change in map(patch, answer.reports):
        comments = "".join(f"# {printable(note)}\n" for note in change.notes)
        if change.body:
            documents.append(comments + yaml.safe_dump(change.body, sort_keys=False))
        else:
            left_out.append(comments)
    if len(documents) > 1:
        click.echo("kubectl patch takes one document: choose it with --workload.", err=True)
    return "".join(left_out) + ("---\n".join(documents).rstrip() or "# Nothing to change.\n{}")


def table(answer: Answer) -> str:
    """Laid out here: a table library takes seconds over 1,000 workloads, and cuts names short."""
    reports = answer.reports
    history = any(report.history for report in reports)
    headings = (*_SPEC_HEADINGS, *(_HISTORY_HEADINGS if history else ()))
    lines: list[_Row | _Text] = [_Row("", headings, bold=True)]
    for report in reports:
        (namespace, kind, name), first = report.workload.key, report.containers[0]
        swap = (
            ", swap unknown"
            if first.node_swap_bytes is None
            else f" + {size(first.node_swap_bytes)} swap"
        )
        node = f"node of {size(first.node_memory_bytes)}{swap}"
        name += f" ({first.part})" if first.part else ""
        lines.append(_Text(f"{kind} {namespace}/{name}: {first.qos}, {node}", indent=0))
        for row in report.containers:
            lines += _container(row)
        lines.append(_Text(""))
    for problem in answer.problems:
        lines += [
            _Text(problem.finding.reason, problem.finding.severity, 0),
            _Text(f"Fix: {problem.finding.fix}", indent=6),
        ]
    width = min(shutil.get_terminal_size().columns, 120)
    longest = max(len(line.label) for line in lines if isinstance(line, _Row))
    labels = max(0, min(longest, width - _CELL * len(headings)))
    rendered = (
        _columns(line, labels) if isinstance(line, _Row) else _paragraph(line, width)
        for line in lines
    )
    return "\n".join((*rendered, _summary(answer)))


def _container(row: ContainerReport) -> Iterator[_Row | _Text]:
    role = f" ({row.role})" if row.role in ("init", "sidecar") else ""
    today = (row.request_bytes, row.limit_bytes, row.swap_entitlement_bytes, row.ceiling_bytes)
    cells, demand = list(map(_size, today)), _demand(row.history)
    if row.role is None and not demand:  # Only a running container has a limit series.
        cells[1] = cells[3] = "unknown"
    yield _Row(f"  {row.container}{role}", [*cells, *demand])
    if row.previous:
        yield _Row("    before", [*("" for _ in today), *_demand(row.previous)])
    if advice := row.advice:
        request, limit, swap = (
            advice.request_bytes,
            advice.limit_bytes,
            advice.swap_entitlement_bytes,
        )
        yield _Row("    advised", [*map(_size, (request, limit, swap, limit + swap))], bold=True)
        setting = f"Request {quantity(request)}, limit {quantity(limit)} ({advice.limit_reason})."
        yield _Text(" ".join((setting, *advice.notes)))
    if row.no_swap_reason:
        yield _Text(f"No swap: {_WHY_NO_SWAP[row.no_swap_reason]}.")
    for title, revision in (("History", row.history), ("Before", row.previous)):
        if revision:
            yield _Text(f"{title}: {_about(revision)}.")
    if gpu := row.gpu:
        yield _Text(
            f"VRAM: peak {size(gpu.peak_bytes)} of {size(gpu.total_bytes)}"
            f"{', shared' if gpu.shared else ''}; {size(gpu.headroom_bytes)} free, "
            f"target {size(gpu.target_headroom_bytes)}."
        )
    if row.ledger and not row.ledger.over_bytes:  # Otherwise it is a finding.
        yield _Text(f"Node: {row.ledger.sentence()}")
    for finding in row.findings:
        yield _Text(finding.reason, finding.severity)
        yield _Text(f"Fix: {finding.fix}", indent=6)


def _size(count: int | None) -> str:
    return size(count) if count else "none"


def _demand(revision: Revision | None) -> list[str]:
    if revision is None or revision.demand_peak_bytes is None:
        return []
    cut_short = ">" if revision.oom_kills else ""
    return [_size(revision.demand_p95_bytes), cut_short + size(revision.demand_peak_bytes)]


def _about(revision: Revision) -> str:
    parts = [f"revision {revision.revision}"] if revision.revision else []
    parts += [duration(revision.observed_seconds), _count(revision.pods, "pod")]
    parts.append(_count(revision.oom_kills, "kill"))
    if revision.startup_peak_bytes:
        parts.append(f"start-up peak {size(revision.startup_peak_bytes)}")
    return ", ".join(parts)


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _columns(row: _Row, labels: int) -> str:
    label = printable(row.label)
    if len(label) > labels:
        label += "\n" + " " * labels
    text = label.ljust(labels) + "".join(cell.rjust(_CELL) for cell in row.cells)
    return click.style(text, bold=True) if row.bold else text


def _paragraph(line: _Text, width: int) -> str:
    tag, margin = f"{line.tag}: " if line.tag else "", " " * line.indent
    text = textwrap.fill(
        tag + printable(line.text),
        width,
        initial_indent=margin,
        subsequent_indent=" " * max(6, line.indent),
        break_long_words=False,
        break_on_hyphens=False,
    )
    if tag:
        return text.replace(line.tag, click.style(line.tag, _COLORS[line.tag]), 1)
    return text if line.indent else click.style(text, bold=True)


def _summary(answer: Answer) -> str:
    rows = [row for report in answer.reports for row in report.containers]
    counts = Counter(finding.severity for row in rows for finding in row.findings)
    counts.update(problem.finding.severity for problem in answer.problems)
    found = ", ".join(f"{counts[level]} {level}" for level in reversed(SEVERITIES) if counts[level])
    return f"{_count(len(rows), 'container')}. Findings: {found or 'none'}."
