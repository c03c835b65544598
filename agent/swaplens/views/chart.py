"""The course of an incident, in block characters."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from rich.text import Text

from swaplens.model.incidents.schema import MemoryIncident
from swaplens.model.oom.incident import History, Incident, Limit
from swaplens.model.thresholds import THRASH_BYTES_PER_SECOND
from swaplens.text import size
from swaplens.views.terminal import FAINT, Page, short_size

SECONDS = 60
_BLOCKS = " ▁▂▃▄▅▆▇█"
_LONGEST_GAP = 2.5  # A sample stands for this long. A longer gap stays blank.
_MARGIN = 15
_BEGAN = "↑ began "


def chart_lines(incident: Incident, history: History, page: Page) -> Iterator[Text]:
    width = min(max(page.width - _MARGIN, 20), SECONDS)
    usage = _columns(history.seconds, history.usage_bytes, -SECONDS, 0, width)
    swap = _columns(history.seconds, history.swap_bytes, -SECONDS, 0, width)
    yield from _area("RAM", usage, incident.limit_bytes, 4, "cyan")
    if any(swap):
        yield from _area("Swap", swap, incident.entitlement_bytes, 3, "magenta")
    yield Text(f"{'└':>{_MARGIN}}" + f"{SECONDS} s before ".ljust(width - 5, "─") + " kill", FAINT)


def course_lines(
    incident: MemoryIncident, page: Page, label: Callable[[float], str]
) -> Iterator[Text]:
    """All of an incident's history, in few rows. `label` names a time of the history."""
    if not (history := incident.history) or len(set(history.seconds)) < 2:
        return
    width = min(max(page.width - _MARGIN, 20), 85)
    first, last = history.seconds[0], max(history.seconds[-1], 0)
    # A long history is thinned out, so that each sample stands for longer.
    gaps = [later - earlier for earlier, later in pairwise(history.seconds)]
    lasts = max(_LONGEST_GAP, 2.5 * statistics.median(gaps), max(gaps[-5:]))

    def levels(values: Sequence[int | None]) -> list[float | None]:
        return _columns(history.seconds, values, first, last, width, lasts)

    def rates(totals: Sequence[float | None]) -> list[float | None]:
        ends = _ends(first, last, width)
        return [_rate_at(end, history.counter_seconds, totals) for end in ends]

    yield from _area("RAM", levels(history.usage_bytes), incident.limit_bytes, 2, "cyan")
    if any(swap := levels(history.swap_bytes)):
        yield from _area("Swap", swap, incident.entitlement_bytes, 1, "magenta")
    read_back = {"Read": history.swap_in_bytes_total, "Files": history.file_refault_bytes_total}
    for title, totals in read_back.items():
        reads = rates(totals)
        if max(each or 0 for each in reads) >= THRASH_BYTES_PER_SECOND / 10:
            yield from _area(title, reads, None, 1, "yellow", lambda rate: f"{short_size(rate)}/s")
    stalls = rates(history.stall_seconds_total)
    if max(each or 0 for each in stalls) >= 0.01:
        yield from _area("Stall", stalls, None, 1, "red", "{:.0%}".format)
    left, right = f"{label(first)} ", f" {label(last)}"
    axis = left.ljust(width - len(right), "─") + right
    mark = min(int(-first / (last - first) * width), width - 1) if last > first else 0
    if len(left) <= mark < width - len(right) - len(_BEGAN):
        axis = axis[:mark] + _BEGAN + axis[mark + len(_BEGAN) :]
    yield Text(f"{'└':>{_MARGIN}}{axis}", FAINT)


def _ends(first: float, last: float, width: int) -> list[float]:
    return [last - (last - first) * back / width for back in reversed(range(width))]


def _columns(
    times: Sequence[float],
    values: Sequence[int | None],
    first: float,
    last: float,
    width: int,
    lasts: float = _LONGEST_GAP,
) -> list[float | None]:
    """For each column, the last sample up to its end."""
    samples = list(zip(times, values, strict=False))
    return [
        next((value for time, value in reversed(samples) if 0 <= end - time <= lasts), None)
        for end in _ends(first, last, width)
    ]


def _rate_at(moment: float, times: Sequence[float], totals: Sequence[float | None]) -> float | None:
    known = ((t, total) for t, total in zip(times, totals, strict=False) if total is not None)
    for (start, was), (end, became) in pairwise(known):
        if start < moment <= end:
            return max(became - was, 0) / (end - start)
    return None


def _area(
    title: str,
    values: Sequence[float | None],
    limit: Limit,
    height: int,
    style: str,
    amount: Callable[[float], str] = size,
) -> Iterator[Text]:
    """The top is the limit, unless there is none or a value is above it."""
    top = max(limit if isinstance(limit, int) else 0, *(value or 0 for value in values)) or 1
    eighths = [math.ceil((value or 0) / top * height * 8) for value in values]
    for row in reversed(range(height)):
        label = {0: "0 ┤", height - 1: f"{title:5}{amount(top):>8} ┤"}.get(row, "│")
        blocks = "".join(_BLOCKS[min(max(level - row * 8, 0), 8)] for level in eighths)
        yield Text.assemble((label.rjust(_MARGIN), FAINT), (blocks.rstrip(), style))
