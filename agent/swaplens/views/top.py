"""The whole screen of `top`, and where the live view stands in it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.text import Text

from swaplens.api.schema.top import Top
from swaplens.api.top import ORDERS, arranged
from swaplens.text import counted
from swaplens.views.containers import container_lines
from swaplens.views.node import node_lines
from swaplens.views.processes import process_lines
from swaplens.views.terminal import BAD, FAINT, Page, outside

Figures = TypeVar("Figures")

_LEAST_ROWS = 3


@dataclass
class ScrolledView(ABC, Generic[Figures]):
    """A head above a table."""

    origin: str
    order: str = "worst"
    namespace: str | None = None
    pod: str | None = None  # The figures are of this pod alone.
    first_row: int = 0
    rows_a_page: int = 1

    @abstractmethod
    def head(self, figures: Figures, page: Page) -> list[Text]: ...

    @abstractmethod
    def row_count(self, figures: Figures) -> int: ...

    @abstractmethod
    def table(self, figures: Figures, page: Page, shown: slice) -> list[Text]: ...

    def whole(self, figures: Figures, page: Page, most: int | None = None) -> list[Text]:
        lines = [*self.head(figures, page), Text(), *self.table(figures, page, slice(most))]
        if most and (count := self.row_count(figures)) > most:
            lines.append(Text(f"The first {most:,} of {count:,} rows. --rows 0 shows all.", FAINT))
        return lines

    def screen(self, figures: Figures, page: Page, height: int, remark: str = "") -> list[Text]:
        """Exactly `height` lines, the last of them for the keys."""
        head = self.head(figures, page)[: max(height - 3 - _LEAST_ROWS, 1)]
        count, self.rows_a_page = self.row_count(figures), max(height - len(head) - 3, 1)
        self.first_row = max(min(self.first_row, count - self.rows_a_page), 0)
        shown = slice(self.first_row, min(self.first_row + self.rows_a_page, count))
        lines = [*head, Text(), *self.table(figures, page, shown), *[Text()] * height]
        place = f"{shown.start + 1}-{shown.stop} of " if count > self.rows_a_page else ""
        keys = f"{place}{counted(count, 'row')}   s sort: {self.order}   ↑↓ PgUp PgDn   q quit"
        return [*lines[: height - 1], outside(remark, BAD) if remark else Text(keys, FAINT)]

    def press(self, key: str) -> None:
        steps = {"down": 1, "up": -1, "page_down": self.rows_a_page, "page_up": -self.rows_a_page}
        steps |= {"home": -self.first_row, "end": 1 << 30}
        self.first_row = max(self.first_row + steps.get(key, 0), 0)
        if key == "sort":
            orders = list(ORDERS)
            self.order, self.first_row = orders[(orders.index(self.order) + 1) % len(orders)], 0


class TopView(ScrolledView[Top]):
    def head(self, figures: Top, page: Page) -> list[Text]:
        return node_lines(figures, self.origin, page)

    def row_count(self, figures: Top) -> int:
        return sum(not self.namespace or r.namespace == self.namespace for r in figures.containers)

    def table(self, figures: Top, page: Page, shown: slice) -> list[Text]:
        top = arranged(figures, self.order, self.namespace)
        if top.containers:
            return [*container_lines(top, page, shown), *(process_lines(top) if self.pod else ())]
        if self.pod:
            return [outside(f"No pod named {self.pod} is on this node.")]
        if self.namespace:
            return [outside(f"No container of the namespace {self.namespace} runs on this node.")]
        return [Text("No containers. `swaplens doctor` says why; `swaplens demo` needs none.")]
