"""What `swaplens advise` prints for other programs: JSON, CSV and patches."""

import csv
import io
import re
from collections.abc import Mapping

import click
import msgspec
import yaml

from swaplens.advise.patch import patch
from swaplens.advise.report import ContainerReport, FullReport
from swaplens.advise.spec import Problem
from swaplens.advise.summary import summarise
from swaplens.text import printable

# Each heading, and the path of its field.
_CSV_COLUMNS: Mapping[str, tuple[str, ...]] = {
    **{
        name: (name,)
        for name in (
            *("cluster", "namespace", "workload_kind", "workload", "part", "container", "role"),
            *("replicas", "qos", "request_bytes", "limit_bytes", "swap_entitlement_bytes"),
            "limited_swap_assumed",
        )
    },
    **{
        name: ("history", name)
        for name in (
            *("observed_seconds", "demand_p95_bytes", "demand_peak_bytes", "mapped_bytes"),
            *("demand_max_bytes", "oom_kills", "evictions"),
        )
    },
    "advised_request_bytes": ("advice", "request_bytes"),
    "advised_limit_bytes": ("advice", "limit_bytes"),
    "limit_reason": ("advice", "limit_reason"),
    "swap_suits": ("swap_fit", "suits"),
}
# What a spreadsheet takes for a formula, a number, a truth value or a date, such as dec-1.
_NOT_TEXT = re.compile(
    r"[\W\d_].*|true|false"
    r"|(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)[-.]?\d[-.\d]*",
    re.IGNORECASE | re.DOTALL,
)


def show_json(answer: FullReport) -> None:
    document = {
        "containers": [row for report in answer.reports for row in report.containers],
        "problems": [
            {"origin": p.origin, **msgspec.structs.asdict(p.finding)} for p in answer.problems
        ],
        "summary": summarise(answer.reports),
    }
    click.echo(msgspec.json.format(msgspec.json.encode(document)).decode())


def show_csv(answer: FullReport) -> None:
    """One row for each container. Problems have no row, and go to standard error."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_CSV_COLUMNS, "findings"])
    for report in answer.reports:
        for row in report.containers:
            codes = " ".join(finding.code for finding in row.findings)
            writer.writerow([*(_cell(row, path) for path in _CSV_COLUMNS.values()), codes])
    click.echo(text.getvalue(), nl=False)
    for problem in answer.problems:
        if problem.finding.severity != "error":  # The command prints those for every output.
            click.echo(_line(problem), err=True)


def _cell(row: ContainerReport, path: tuple[str, ...]) -> object:
    value: object = row
    for name in path:
        value = None if value is None else getattr(value, name)
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if _NOT_TEXT.fullmatch(value) else value)


def show_patches(answer: FullReport) -> None:
    """One YAML document for each workload that changes."""
    documents, left_out = [], [f"# {_line(problem)}\n" for problem in answer.problems]
    for report in answer.reports:
        change = patch(report)
        notes = change.notes if change.body or not change.notes else [report.title, *change.notes]
        comments = "".join(f"# {printable(note)}\n" for note in notes)
        if change.body:
            documents.append(comments + yaml.safe_dump(change.body, sort_keys=False))
        else:
            left_out.append(comments)
    if len(documents) > 1:
        click.echo("kubectl patch takes one document: choose it with --workload.", err=True)
    click.echo("".join(left_out) + ("---\n".join(documents).rstrip() or "# Nothing to patch.\n{}"))


def _line(problem: Problem) -> str:
    return printable(f"{problem.finding.severity}: {problem.finding.reason} {problem.finding.fix}")
