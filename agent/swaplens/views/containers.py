"""The table of `top`."""

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from swaplens.api.schema.top import Concern, Top, TopRow, share
from swaplens.model.entitlement import NoSwapReason
from swaplens.model.oom.incident import Limit, from_limit
from swaplens.text import duration
from swaplens.views.names import fitted
from swaplens.views.terminal import BAD, FAINT, GOOD, WARY, Column, Page, bar, short_size, table

_SIZES_FROM, _NOTES_FROM = 120, 150  # Columns of the terminal.
_LONGEST_FORECAST = 86400
_NO_SWAP: dict[NoSwapReason | None, str] = {
    "node_has_no_swap": "no device",
    "critical_pod": "critical",
    "guaranteed": "Guaranteed",
    "best_effort": "BestEffort",
    "no_request": "no request",
    "request_equals_limit": "req=limit",
    "kubelet_no_swap": "NoSwap",
}
_CONCERNS: dict[Concern, tuple[str, str]] = {
    "killed": ("killed", BAD),
    "thrashing": ("thrashing", BAD),
    "file_thrashing": ("thrashing on files", BAD),
    "kill_soon": ("growing to a kill", BAD),
    "swap_high": ("swap over half", WARY),
    "stalled": ("stalled", WARY),
    "near_limit": ("near its limit", WARY),
}


def container_lines(top: Top, page: Page, shown: slice = slice(None)) -> list[Text]:
    """The headings and the rows in `shown`."""
    rows = top.containers[shown]
    is_wide = page.width >= _SIZES_FROM
    gap, bar_width = (2, 8) if is_wide else (1, 5)
    columns = [Column("RAM/LIMIT", [_ram(row, bar_width) for row in rows])]
    if is_wide:
        sizes = [_sizes(row.memory_usage_bytes, row.memory_limit_bytes) for row in rows]
        columns.append(Column("", sizes, True))
    columns.append(Column("REQ", list(map(_request, rows)), True))
    columns.append(Column("SWAP/LIMIT", [_swap(row, bar_width) for row in rows]))
    if is_wide:
        sizes = [_sizes(row.swap_usage_bytes, row.swap_limit_bytes) for row in rows]
        columns.append(Column("", sizes, True))
    columns.append(Column(" THRASH", list(map(_thrash, rows)), True))
    columns.append(Column("STALL", list(map(_stall, rows)), True))
    if top.gpus:
        columns.append(Column("VRAM", [_amount(row.gpu_memory_bytes) for row in rows], True))
    columns.append(Column("KILL IN", list(map(_kill_in, rows)), True))
    columns.append(Column("KILLS", list(map(_kills, rows)), True))
    if page.width >= _NOTES_FROM:
        columns.append(Column("WHY", [_note(row, top.time) for row in rows]))
    room = page.width - sum(column.width + gap for column in columns)
    names = _names(top, rows, max(room, 12) if page.may_cut else None)
    return table([Column("CONTAINER", names), *columns], gap)


def _names(top: Top, rows: Sequence[TopRow], room: int | None) -> list[Text]:
    """Where room is short, a namespace or container that tells no rows apart goes first."""
    namespaces = {row.namespace for row in top.containers}
    siblings = Counter((row.namespace, row.pod) for row in top.containers)
    whole = (len(f"{row.namespace}/{row.pod}/{row.container or '(pod)'}") for row in top.containers)
    is_tight = room is not None and max(whole, default=0) > room
    names = []
    for row in rows:
        namespace = None if is_tight and len(namespaces) == 1 else row.namespace
        container = None if is_tight and siblings[row.namespace, row.pod] == 1 else row.container
        container = container if row.container else "(pod)"
        names.append(fitted((namespace, row.pod, container), room, _trouble(row)[1]))
    return names


def _trouble(row: TopRow) -> tuple[str, str]:
    """The gravest, with its style."""
    if row.is_culprit:
        return "takes others' memory", BAD
    if row.is_victim and "killed" not in row.concerns:
        return "pushed out of RAM", BAD
    return _CONCERNS[row.concerns[0]] if row.concerns else ("", "")


def _request(row: TopRow) -> Text:
    request = row.memory_request_bytes
    style = BAD if row.is_culprit else "" if request else FAINT
    return Text("-" if request is None else short_size(request) if request else "none", style)


def _style(row: TopRow, concern: Concern, otherwise: str = "") -> str:
    return _CONCERNS[concern][1] if concern in row.concerns else otherwise


def _ram(row: TopRow, width: int) -> Text:
    usage, limit = row.memory_usage_bytes, from_limit(row.memory_limit_bytes)
    if not row.running:
        return Text("gone" if row.is_gone else "stopped", FAINT)
    if usage is None or (ratio := share(usage, limit)) is None:
        return _unbounded(usage, row.memory_limit_bytes, width)
    # The working set is up to 10 s older than the usage. What lies above it is cache.
    held = min(ratio if row.working_set_ratio is None else row.working_set_ratio, ratio)
    return bar(held, width, _style(row, "near_limit", GOOD), ratio).append(_percent(ratio))


def _swap(row: TopRow, width: int) -> Text:
    if not row.running:
        return Text()
    if row.swap_limit_bytes == 0:
        if row.swap_usage_bytes:  # Lowering the limit moves nothing out of swap.
            return Text(f"{short_size(row.swap_usage_bytes)} of 0", WARY)
        reason = _NO_SWAP.get(row.swap_disabled)
        return Text(f"{'none: ' * (width > 5)}{reason}" if reason else "none", FAINT)
    if (ratio := row.swap_ratio) is None:
        return _unbounded(row.swap_usage_bytes, row.swap_limit_bytes, width)
    return bar(ratio, width, _style(row, "swap_high", GOOD)).append(_percent(ratio))


def _percent(ratio: float) -> str:
    return f"{ratio:.0%}".rjust(5)


def _unbounded(usage: int | None, limit: Limit, width: int) -> Text:
    if usage is None:
        return Text("-", FAINT)
    label = "no max " if limit == "max" else ""
    return Text.assemble((label, FAINT), short_size(usage).rjust(width + 5 - len(label)))


def _sizes(usage: int | None, limit: Limit) -> Text:
    if usage is None or not isinstance(limit, int) or not limit:
        return Text()
    return Text.assemble(short_size(usage), (f"/{short_size(limit):5}", FAINT))


def _amount(count: int | None) -> Text:
    return Text("-", FAINT) if count is None else Text(short_size(count))


def _thrash(row: TopRow) -> Text:
    """From swap, or from files where that is the greater trouble."""
    rate, source = row.thrash_bytes_per_second, ""
    if "file_thrashing" in row.concerns and rate != row.read_back:
        rate, source = row.read_back, "file "
    if rate is None or rate < 1:
        return Text("-" if rate is None else "0", FAINT)
    return Text(f"{source}{short_size(rate)}/s", BAD if _is_thrashing(row) else "")


def _stall(row: TopRow) -> Text:
    """Waiting for I/O is no memory trouble unless pages are being read back."""
    ratio = row.worst_stall if _is_thrashing(row) else row.stall_ratio
    if ratio is None or ratio < 0.005:
        return Text("-" if ratio is None else "0", FAINT)
    return Text(f"{min(ratio, 1):.0%}", BAD if _is_thrashing(row) else _style(row, "stalled"))


def _is_thrashing(row: TopRow) -> bool:
    return "thrashing" in row.concerns or "file_thrashing" in row.concerns


def _kill_in(row: TopRow) -> Text:
    if row.seconds_to_kill is None or row.seconds_to_kill > _LONGEST_FORECAST:
        return Text("-", FAINT)
    return Text(duration(row.seconds_to_kill), _style(row, "kill_soon"))


def _kills(row: TopRow) -> Text:
    return Text(str(row.oom_kills), _style(row, "killed", WARY if row.oom_kills else FAINT))


def _note(row: TopRow, now: float) -> Text:
    if row.last_kill and _trouble(row)[0] in ("", "killed"):
        age = duration(max(now - row.last_kill.time, 0))
        return Text(f"killed {age} ago", _style(row, "killed", FAINT))
    return Text(*_trouble(row))
