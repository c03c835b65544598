"""The head of `top`: the node's RAM, swap, GPUs and troubles."""

from collections.abc import Iterator

from rich.text import Text

from swaplens.api.schema.top import Top, TopGpu, TopUnit, share
from swaplens.model.thresholds import STALL_RATIO, THRASH_BYTES_PER_SECOND
from swaplens.text import counted, size, timestamp
from swaplens.views.outlook import outlook_lines
from swaplens.views.terminal import BAD, FAINT, GOOD, WARY, Page, bar, outside

_MOST_UNITS = 3
_MOST_GPUS = 8
_FULL_RAM, _FULL_SWAP = 0.9, 0.8


def node_lines(top: Top, origin: str, page: Page) -> list[Text]:
    width = 10 if page.width < 100 else 20
    lines = [_title(top, origin), *_memory(top, width), *_gpus(top, width), *_troubles(top)]
    lines += outlook_lines(top, page)
    for line in lines if page.may_cut else ():
        line.truncate(page.width, overflow="ellipsis")
    return lines


def _title(top: Top, origin: str) -> Text:
    parts = [outside(top.node.name, "bold")] if top.node.name else []
    parts += [Text("RECORDING", WARY)] if top.is_recording else []
    return Text("  ").join([*parts, Text(timestamp(top.time)), outside(origin, FAINT)])


def _gauge(label: str, used: int | None, total: int | None, width: int, full: float) -> Text:
    line = Text.assemble((label.ljust(5), "bold"))
    if used is None or not total:
        return line.append(("none" if total == 0 else "unknown").ljust(width + 21), FAINT)
    line.append_text(bar(used / total, width, BAD if used / total > full else GOOD))
    return line.append(f" {size(used):>8} of {size(total):8}")


def _memory(top: Top, width: int) -> Iterator[Text]:
    node = top.node
    thrash, stall = node.thrash_bytes_per_second, node.stall_ratio
    total, swap_total = node.memory_total_bytes, node.swap_total_bytes
    yield Text.assemble(
        _gauge("RAM", _used(total, node.memory_available_bytes), total, width, _FULL_RAM),
        "  stall  ",
        (
            ("-" if stall is None else f"{stall:.0%}").ljust(12),
            BAD if (stall or 0) > STALL_RATIO else "",
        ),
        (counted(node.oom_kills, "OOM kill"), BAD if node.oom_kills else ""),
    )
    entitled = node.swap_entitled_bytes
    yield Text.assemble(
        _gauge("Swap", _used(swap_total, node.swap_free_bytes), swap_total, width, _FULL_SWAP),
        "  thrash ",
        (
            ("-" if thrash is None else f"{size(round(thrash))}/s").ljust(12),
            BAD if (thrash or 0) > THRASH_BYTES_PER_SECOND else "",
        ),
        f"{size(entitled)} entitled" if swap_total and entitled is not None else "",
    )


def _used(total: int | None, free: int | None) -> int | None:
    return None if total is None or free is None else max(total - free, 0)


def _gpus(top: Top, width: int) -> Iterator[Text]:
    gpus = top.gpus
    if len(gpus) > _MOST_GPUS:  # MIG makes dozens.
        gpus = tuple(sorted(gpus, key=lambda g: -(share(g.used, g.total) or 0))[:_MOST_GPUS])
    yield from (_gpu(gpu, width) for gpu in gpus)
    if left_out := len(top.gpus) - len(gpus):
        yield Text(f"     and {left_out} with less VRAM in use", FAINT)


def _gpu(gpu: TopGpu, width: int) -> Text:
    # vLLM takes all the VRAM it may, so a full GPU is no alarm.
    line = _gauge("MIG" if gpu.parent_uuid else "GPU", gpu.used, gpu.total, width, full=1)
    line.append(
        "  busy   " + ("-" if gpu.utilization is None else f"{gpu.utilization:.0%}").ljust(5)
    )
    if gpu.xid_errors:
        line.append(f"Xid {gpu.last_xid} ", BAD)
    return line.append_text(outside(f"{gpu.uuid[:12]} {gpu.model.removeprefix('NVIDIA ')}", FAINT))


def _troubles(top: Top) -> Iterator[Text]:
    if top.units:
        more = len(top.units) - _MOST_UNITS
        units = ", ".join(map(_unit, top.units[:_MOST_UNITS])) + f", {more} more" * (more > 0)
        yield Text.assemble(("Services ", "bold"), outside(units))
    for status in top.down:
        yield outside(f"{status.name} is down (see `swaplens doctor`): {status.problem}", WARY)
    if unnamed := top.node.unnamed_pods:
        yield Text(
            f"Not shown: {counted(unnamed, 'pod')} with no name (see `swaplens doctor`)", WARY
        )


def _unit(unit: TopUnit) -> str:
    facts = [counted(unit.oom_kills, "kill")] if unit.oom_kills else []
    facts += [f"{size(unit.swap_usage_bytes)} in swap"] if unit.swap_usage_bytes else []
    return f"{unit.unit.removesuffix('.service')} {' and '.join(facts)}"
