"""Lines of styled text on a terminal, or plain in a pipe."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import click
import msgspec
from rich.console import Console
from rich.text import Text

from swaplens.text import printable, size

Item = TypeVar("Item")

BAD, WARY, GOOD, FAINT = "bold red", "yellow", "green", "dim"
_PROSE_WIDTH = 100
_PATIENCE_SECONDS = 0.5
_TO_ASCII = str.maketrans("█▒·…▁▂▃▄▅▆▇│┤└─↑↓", "#=.~___--##|++-^v")


class Page(NamedTuple):
    width: int
    may_cut: bool = True  # In a pipe, names stay whole for grep.


class Column(NamedTuple):
    heading: str
    cells: Sequence[Text]
    is_number: bool = False

    @property
    def width(self) -> int:
        return max(len(self.heading), max((cell.cell_len for cell in self.cells), default=0))


class Terminal:
    def __init__(self) -> None:
        self.console = Console(markup=False, highlight=False, emoji=False)

    @property
    def page(self) -> Page:
        return Page(self.console.width, self.console.is_terminal or "COLUMNS" in os.environ)

    def joined(self, lines: Iterable[Text]) -> Text:
        text = Text("\n", no_wrap=True, overflow="crop").join(lines)
        if self.console.options.ascii_only:
            text.plain = text.plain.translate(_TO_ASCII).encode("ascii", "replace").decode()
        return text

    def show(self, lines: Iterable[Text]) -> None:
        text = self.joined(lines)
        self.console.print(text if self.console.is_terminal else text.plain, soft_wrap=True)


def show_json(value: object) -> None:
    """An array has one item a line. In ASCII, so that no name can steer a terminal."""
    if not isinstance(value, list | tuple | Iterator):
        click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
        return
    count = 0
    for count, item in enumerate(value, 1):  # One at a time, to spare memory.
        click.echo(
            ("[\n" if count == 1 else ",\n") + json.dumps(msgspec.to_builtins(item)), nl=False
        )
    click.echo("\n]" if count else "[]")


def with_progress(
    items: Iterable[Item], label: str, unit: str, total: int | None = None
) -> Iterator[Item]:
    """Show a bar on standard error once the work turns out to be long."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    count = "{task.completed:,.0f}" + (f" of {total:,}" if total else "")
    columns = (label, BarColumn(), f"{count} {unit}", TimeElapsedColumn())
    progress = Progress(*columns, console=Console(stderr=True), transient=True)
    task = progress.add_task(label, total=total)
    # On a timer, so that it also appears while nothing arrives.
    timer = threading.Timer(_PATIENCE_SECONDS, progress.start)
    timer.daemon = True
    timer.start()
    next_update = 0.0
    try:
        for done, item in enumerate(items, 1):
            if total or time.monotonic() > next_update:
                progress.update(task, completed=done)
                next_update = time.monotonic() + 0.1
            yield item
    finally:
        timer.cancel()
        timer.join()
        if progress.live.is_started:
            progress.stop()


def outside(text: str, style: str = "") -> Text:
    """Text that someone else chose, such as a name."""
    return Text(printable(text), style)


def short_size(count: float) -> str:
    """`size` for a table: 271M."""
    return size(round(count)).replace(" ", "").removesuffix("iB")


def bar(share: float, width: int, style: str, faint_share: float = 0) -> Text:
    """Full only when nothing is left to speak of. What lies up to `faint_share` is shaded."""

    def cells(part: float) -> int:
        return width if part >= 0.95 else min(max(round(part * width), 0), width - 1)

    solid = cells(share)
    shaded = max(cells(faint_share) - solid, 0)
    rest = "▒" * shaded + "·" * (width - solid - shaded)
    return Text.assemble(("█" * solid, style), (rest, FAINT))


def table(columns: Sequence[Column], gap: int) -> list[Text]:
    """The headings, then the rows. rich's own table takes seconds over a thousand of them."""
    widths = [column.width for column in columns]
    headings = [Text(column.heading, "bold") for column in columns]
    lines = []
    for cells in (headings, *zip(*(column.cells for column in columns), strict=True)):
        line, owed = Text(), 0
        for cell, column, width in zip(cells, columns, widths, strict=True):
            spare = width - cell.cell_len
            line.append(" " * (owed + spare * column.is_number)).append_text(cell)
            owed = gap + spare * (not column.is_number)
        line.rstrip()
        lines.append(line)
    return lines


def paragraph(text: Text, page: Page, label: Text | None = None, indent: int = 0) -> list[Text]:
    """Wrapped at `indent`, with the label in the margin."""
    width = max(min(page.width, _PROSE_WIDTH) - indent, 20)
    lines: list[Text] = []
    for line in text.wrap(Console(), width, overflow="fold"):
        margin = label.copy() if label and not lines else Text()
        margin.align("left", indent)
        lines.append(Text.assemble(margin, line))
        lines[-1].rstrip()
    return lines
