"""The whole screen of `top`, and where the live view stands in it."""

from dataclasses import dataclass

from rich.text import Text

from swaplens.api.schema.top import Top
from swaplens.api.top import ORDERS, arranged
from swaplens.text import counted
from swaplens.views.containers import container_lines
from swaplens.views.node import node_lines
from swaplens.views.terminal import BAD, FAINT, Page, outside

_LEAST_ROWS = 3


@dataclass
class TopView:
    origin: str
    order: str = "worst"
    namespace: str | None = None
    first_row: int = 0
    rows_a_page: int = 1

    def whole(self, top: Top, page: Page) -> list[Text]:
        top = arranged(top, self.order, self.namespace)
        return [*node_lines(top, self.origin, page), Text(), *self._table(top, page, slice(None))]

    def screen(self, top: Top, page: Page, height: int, remark: str = "") -> list[Text]:
        """Exactly `height` lines, the last of them for the keys."""
        top = arranged(top, self.order, self.namespace)
        head = node_lines(top, self.origin, page)[: max(height - 3 - _LEAST_ROWS, 1)]
        count, self.rows_a_page = len(top.containers), max(height - len(head) - 3, 1)
        self.first_row = max(min(self.first_row, count - self.rows_a_page), 0)
        shown = slice(self.first_row, min(self.first_row + self.rows_a_page, count))
        lines = [*head, Text(), *self._table(top, page, shown), *[Text()] * height]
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

    def _table(self, top: Top, page: Page, shown: slice) -> list[Text]:
        if top.containers:
            return container_lines(top, page, shown)
        if self.namespace:
            return [outside(f"No container of the namespace {self.namespace} runs on this node.")]
        return [Text("No containers. `swaplens doctor` says why; `swaplens demo` needs none.")]
