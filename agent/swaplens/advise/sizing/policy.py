"""What the user wants of the advice, and when it must leave a container what it has."""

from typing import Literal

from msgspec import Struct

from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import Usage, trouble
from swaplens.model.thresholds import SLOWED_FACTOR

Profile = Literal["balanced", "dense", "latency", "training"]

TOO_SHORT_TO_LOWER = 3600
SAMPLING_MARGIN = 1.05  # Swap use is known at each scrape, and the peak between them too.


class Policy(Struct, frozen=True):
    profile: Profile = "balanced"
    window: float = 48 * 3600
    startup_peak: int | None = None  # Given by the user.


def tolerates_swap(usage: Usage) -> bool:
    """Its server was as quick as ever while it had pages in swap, and nothing else went wrong."""
    harmed = (
        usage.kills.count or usage.evictions or usage.swap_ins.stalled or usage.refaults.stalled
    )
    slowdown = usage.slowdown_in_swap
    return not harmed and slowdown is not None and slowdown < SLOWED_FACTOR


def tolerates_limit(usage: Usage, limit: float) -> bool:
    """And this limit puts no more in swap than it had there, as a lower one in a manifest may."""
    return (
        tolerates_swap(usage)
        and (usage.peak or 0) <= (limit + (usage.swapped or 0)) * SAMPLING_MARGIN
    )


def why_keep(history: ContainerHistory, policy: Policy) -> str | None:
    """Why neither the request nor the limit may be lowered, if so."""
    usage = history.usage
    if what := trouble(usage):
        return f"it {what} in the window"
    if usage.need_max is None:
        return "what it needs is not known"
    if usage.observed < min(TOO_SHORT_TO_LOWER, policy.window / 2) or not usage.settled:
        return "there is too little history to lower it"
    for before in history.witnesses:
        if what := trouble(before):
            return f"an earlier revision {what}"
        if before.need_max is None and before.peak is not None:
            return "what an earlier revision needed is not known"
    return None
