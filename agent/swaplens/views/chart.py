"""The minute before a kill, in block characters."""

import math
from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.model.oom.incident import History, Incident, Limit
from swaplens.text import size
from swaplens.views.terminal import FAINT, Page

SECONDS = 60
_BLOCKS = " ▁▂▃▄▅▆▇█"
_LONGEST_GAP = 2.5  # A sample stands for this long. A longer gap stays blank.
_MARGIN = 15


def chart_lines(incident: Incident, history: History, page: Page) -> Iterator[Text]:
    width = min(max(page.width - _MARGIN, 20), SECONDS)
    usage = _columns(history.seconds, history.usage_bytes, width)
    swap = _columns(history.seconds, history.swap_bytes, width)
    yield from _area("RAM", usage, incident.limit_bytes, 4, "cyan")
    if any(swap):
        yield from _area("Swap", swap, incident.entitlement_bytes, 3, "magenta")
    yield Text(f"{'└':>{_MARGIN}}" + f"{SECONDS} s before ".ljust(width - 5, "─") + " kill", FAINT)


def _columns(times: Sequence[float], values: Sequence[int | None], width: int) -> list[int | None]:
    """For each column, the last sample up to its end."""
    samples = list(zip(times, values, strict=False))
    ends = (SECONDS * column / width - SECONDS for column in range(1, width + 1))
    return [
        next((value for time, value in reversed(samples) if 0 <= end - time <= _LONGEST_GAP), None)
        for end in ends
    ]


def _area(
    title: str, values: Sequence[int | None], limit: Limit, height: int, style: str
) -> Iterator[Text]:
    """The top is the limit, unless there is none or a value is above it."""
    top = max(limit if isinstance(limit, int) else 1, *(value or 1 for value in values))
    eighths = [math.ceil((value or 0) / top * height * 8) for value in values]
    for row in reversed(range(height)):
        label = {height - 1: f"{title:5}{size(top):>8} ┤", 0: "0 ┤"}.get(row, "│")
        blocks = "".join(_BLOCKS[min(max(level - row * 8, 0), 8)] for level in eighths)
        yield Text.assemble((label.rjust(_MARGIN), FAINT), (blocks.rstrip(), style))
