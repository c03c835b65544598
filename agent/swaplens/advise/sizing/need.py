"""What a container needs, from what it was seen to use and what happened to it."""

from typing import NamedTuple

from swaplens.advise.history.usage import Usage
from swaplens.model import remedy

CRASH_LOOP_SECONDS = 600  # A container that is killed more often never gets going.


class Need(NamedTuple):
    """Demand plus mapped files, in bytes."""

    steady: int  # 0 where it was not seen past its start.
    peak: int  # What to plan for.
    startup: int = 0
    after_start: int = 0  # The highest outside its starts.
    must_fit: bool = False  # Swap failed it or harmed it, so the peak belongs in RAM.
    mending_limit: int = 0  # For one that thrashed at its limit.


def need_of(usage: Usage, *, ceiling: int | None, node_memory: int) -> Need:
    """`ceiling` is today's, which stands in where that of a kill was not scraped."""
    peak, kills = _with_mapped(usage, usage.peak), usage.kills
    steady = _with_mapped(usage, usage.p95) if usage.settled else 0
    if usage.evictions or kills.by_node:
        steady = peak  # Both pick the pods that are furthest over their requests.

    mending = 0
    if limit := usage.swap_ins.limit:
        mending = remedy.mending_limit(need=peak, limit=limit)
    if limit := usage.refaults.limit:
        starved = remedy.need_when_starved(
            demand=usage.p95 or 0,
            mapped_files=usage.mapped_files,
            limit=limit,
            node_memory=node_memory,
        )
        steady, peak = max(steady, starved or 0), max(peak, starved or 0)
        mending = max(mending, remedy.mending_limit(need=starved, limit=limit))

    crash_loop = False
    if kills.count and not kills.by_node:
        crash_loop = not usage.settled or usage.observed < kills.count * CRASH_LOOP_SECONDS
        peak = max(peak, kills.ceiling or ceiling or 0)
    if kills.count:
        peak = remedy.need_after_kill(peak, crash_loop=crash_loop)
    return Need(
        steady=steady,
        peak=peak,
        startup=_with_mapped(usage, usage.startup_peak),
        after_start=_with_mapped(usage, usage.steady_peak),
        must_fit=crash_loop or kills.swap_unused or usage.swap_ins.stalled,
        mending_limit=min(mending, node_memory),
    )


def _with_mapped(usage: Usage, demand: int | None) -> int:
    """Locked pages are in both figures. The most it has needed counts them once."""
    if demand is None:
        return 0
    both = demand + (usage.mapped or 0)
    return max(demand, min(both, usage.need_max or both))
