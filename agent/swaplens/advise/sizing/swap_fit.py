"""Whether swap suits a container, from what it did."""

from typing import Literal

from msgspec import Struct

from swaplens.advise.history.usage import Usage
from swaplens.advise.sizing.policy import tolerates_swap
from swaplens.advise.spec import Container
from swaplens.model.thresholds import HIGH_SWAP_BYTES, SLOWED_FACTOR
from swaplens.text import size

BURST_RATIO = 1.2  # A peak over steady demand that is worth absorbing.


class SwapFit(Struct, frozen=True):
    suits: Literal["yes", "no", "not_needed", "unknown"]
    reason: str


def swap_fit(usage: Usage, container: Container) -> SwapFit:
    steady, peak = usage.p95 or 0, usage.peak or 0
    if usage.swap_ins.stalled:
        return SwapFit("no", "it kept reading pages back")
    if tolerates_swap(usage):
        return SwapFit("yes", f"its server did not slow with {size(usage.swapped or 0)} in swap")
    if usage.kills.swap_unused:
        return SwapFit("no", "it was killed with swap to spare")
    if usage.refaults.stalled or (usage.mapped or 0) > max(peak, HIGH_SWAP_BYTES):
        return SwapFit("no", "it lives on files, which are dropped and never swapped")
    pinned = max(container.server.pinned, usage.locked or 0)
    if container.server.locks_model or 2 * pinned > peak:
        return SwapFit("no", "most of its memory is pinned")
    if usage.kills.count:
        return SwapFit("unknown", "a kill cut its peak short")
    if not usage.settled or usage.p95 is None:
        return SwapFit("unknown", "it was not seen past its start")
    if (usage.slowdown_in_swap or 0) >= SLOWED_FACTOR:
        return SwapFit("unknown", "its server slowed with pages in swap, but it did not thrash")
    if (swapped := usage.swapped or 0) >= HIGH_SWAP_BYTES:
        return SwapFit("yes", f"it had {size(swapped)} in swap and did not thrash")
    if peak > max(steady * BURST_RATIO, steady + HIGH_SWAP_BYTES):
        when = " as it starts" if (usage.steady_peak or peak) < peak else ""
        return SwapFit("yes", f"it bursts by {size(peak - steady)}{when}")
    return SwapFit("not_needed", "its demand is level")
