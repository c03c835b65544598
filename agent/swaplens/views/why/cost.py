"""What a server's figures did, side by side. It says what was seen together, and no cause."""

from collections.abc import Callable

from swaplens.client.why.cost import Cost, Load
from swaplens.client.why.ranking import FATAL
from swaplens.model.incidents.schema import MemoryIncident
from swaplens.model.thresholds import SLOWED_FACTOR
from swaplens.text import duration

_LOAD: dict[Load, str] = {
    "steady": "Load did not rise.",
    "rose": "Load rose too, which slows a server by itself.",
    "piled_up": "More requests were in it: load rose too, or they piled up as it slowed.",
    "unknown": "Whether load rose is not known.",
}


def cost_text(cost: Cost, incident: MemoryIncident) -> str:
    before, during, unit = cost.before, cost.during, cost.latency_of
    figures = (
        _change("latency", before.latency_seconds, during.latency_seconds, _latency, f" a {unit}"),
        _change(f"{unit}s a second", before.per_second, during.per_second, _count),
        _change("requests", before.requests, during.requests, _count),
        _change("GPU", before.gpu_utilization_ratio, during.gpu_utilization_ratio, _share, " busy"),
    )
    when = "Just after," if incident.cause in FATAL else "Meanwhile"
    who = "it" if cost.server_pod == incident.pod else f"its leader {cost.server_pod}"
    seen = "; ".join(filter(None, figures)) or "no figures"
    parts = [f"{when} {who} {_verdict(cost)}: {seen}."]
    if cost.factor or during.per_second is not None:
        parts.append(_LOAD[cost.load])
    if cost.unscraped_seconds:
        parts.append(f"No scrape of it worked for {duration(cost.unscraped_seconds)}.")
    return " ".join(parts)


def cost_cell(cost: Cost | None) -> str:
    """A question mark where the figure may hide a freeze, which may stop the scrapes too."""
    if cost is None:
        return ""
    if cost.work_left is not None and not _is_slower(cost):
        return f"{cost.work_left:.0%} work"
    if cost.factor:
        is_in_doubt = cost.work_left is not None or cost.unscraped_seconds
        return f"{cost.factor:,.1f}x{'?' if is_in_doubt else ''}"
    had_work = cost.during.requests or (cost.before.per_second and not _was_idle(cost))
    if cost.during.per_second == 0 and had_work:
        return "0% work"
    return "no scrape" if cost.unscraped_seconds else ""


def _is_slower(cost: Cost) -> bool:
    return (cost.factor or 0) >= SLOWED_FACTOR


def _was_idle(cost: Cost) -> bool:
    """Triton counts only the requests that wait, and not one that it is stuck in."""
    return cost.during.requests == 0 and cost.latency_of == "token"


def _verdict(cost: Cost) -> str:
    during = cost.during
    if cost.factor:
        slower = f"{cost.factor:,.1f} times slower"
        speed = slower if _is_slower(cost) else "about as fast or faster"
        if cost.work_left is not None:
            return f"ran {speed} at times, but did {cost.work_left:.0%} of the usual work"
        return f"ran {speed}" + " when it answered" * bool(cost.unscraped_seconds)
    if during.per_second == 0:
        if during.requests:
            return "finished no work, with requests in it"
        return "was idle" if _was_idle(cost) else "finished no work"
    if during.latency_seconds:
        return "has no latency from a calm time before to compare with"
    return "reported no latency"


def _change(
    name: str, was: float | None, became: float | None, text: Callable[[float], str], unit: str = ""
) -> str:
    if was is None and became is None:
        return ""
    old, new = ("unknown" if value is None else text(value) for value in (was, became))
    return f"{name} {new}{unit * (became is not None)}, was {old}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def _latency(seconds: float) -> str:
    return f"{_count(seconds)} s" if seconds >= 1 else f"{_count(seconds * 1000)} ms"


def _share(ratio: float) -> str:
    return f"{ratio:.0%}"
