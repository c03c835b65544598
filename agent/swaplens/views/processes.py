"""The largest processes of a pod, under its rows in `top POD`."""

from rich.text import Text

from swaplens.api.schema.top import Top
from swaplens.views.terminal import FAINT, Column, outside, short_size, table

_GAP = 2


def process_lines(top: Top) -> list[Text]:
    running = [row for row in top.containers if row.running and row.container]
    uses = [(row.container, use) for row in running for use in row.processes or ()]
    uses.sort(key=lambda each: -(each[1].ram_bytes + (each[1].swap_bytes or 0)))
    columns = [
        Column("PID", [Text(str(use.pid)) for _, use in uses], True),
        Column("PROCESS", [outside(use.name) for _, use in uses]),
        Column("RAM", [Text(short_size(use.ram_bytes)) for _, use in uses], True),
        Column("SWAP", [_swap(use.swap_bytes) for _, use in uses], True),
        Column("CONTAINER", [outside(container or "") for container, _ in uses]),
    ]
    lines = table(columns, _GAP) if uses else []
    if unread := ", ".join(row.container or "" for row in running if not row.processes):
        lines.append(
            outside(
                f"No processes listed for {unread}: that takes a running agent with hostPID.", FAINT
            )
        )
    return [Text(), *lines] if lines else []


def _swap(count: int | None) -> Text:
    return Text("-", FAINT) if count is None else Text(short_size(count), "" if count else FAINT)
