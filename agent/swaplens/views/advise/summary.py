"""The summary that leads a long report of `swaplens advise`."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.advise.finding import Severity
from swaplens.advise.summary import Summary
from swaplens.text import counted, size
from swaplens.views.terminal import BAD, WARY, Column, outside, table

SEVERITY_STYLES: dict[Severity, str] = {"info": "cyan", "warning": WARY, "error": BAD}
_ROWS = 10


def summary_lines(summary: Summary, *, has_advice: bool) -> Iterator[Text]:
    risks, wasteful = summary.at_risk[:_ROWS], summary.wasteful[:_ROWS]
    columns = [
        Column("SEVERITY", [Text(r.severity, SEVERITY_STYLES[r.severity]) for r in risks]),
        Column("WORST FINDING", [Text(risk.codes[0]) for risk in risks]),
        Column("WORKLOAD", [outside(risk.workload) for risk in risks]),
    ]
    yield from _section("At risk", len(summary.at_risk), columns)
    if not has_advice:
        yield from (Text("To see who wastes memory, add --prometheus."), Text())
        return
    columns = [
        Column("FREES", [Text(size(w.freed_bytes)) for w in wasteful], is_number=True),
        Column("PODS", [Text(str(w.replicas)) for w in wasteful], is_number=True),
        Column("REQUEST", [Text(size(w.request_bytes)) for w in wasteful], is_number=True),
        Column("ADVISED", [Text(size(w.advised_request_bytes)) for w in wasteful], is_number=True),
        Column("WORKLOAD", [outside(waste.workload) for waste in wasteful]),
    ]
    yield from _section("Requesting more than they need", len(summary.wasteful), columns)
    freed, needed = summary.freed_bytes, summary.needed_bytes
    verb = "frees" if freed >= needed else "needs"
    yield Text(
        f"In all, the advice {verb} {size(abs(freed - needed))}, "
        f"the RAM of {abs(summary.freed_nodes):g} nodes.",
        "bold",
    )
    yield Text(f"It lowers requests by {size(freed)} and raises others by {size(needed)}.")
    yield Text()


def _section(title: str, count: int, columns: Sequence[Column]) -> Iterator[Text]:
    shown = f", the worst {_ROWS} here" if count > _ROWS else ""
    yield Text(f"{title}: {counted(count, 'workload') if count else 'none'}{shown}", "bold")
    if count:
        yield from (Text("  ") + line for line in table(columns, gap=2))
    yield Text()
