"""What the user wants of the advice, and when it must leave a container what it has."""

from typing import Literal

from msgspec import Struct

from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import trouble

Profile = Literal["balanced", "dense", "latency", "training"]

TOO_SHORT_TO_LOWER = 3600


class Policy(Struct, frozen=True):
    profile: Profile = "balanced"
    window: float = 48 * 3600
    startup_peak: int | None = None  # Given by the user.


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
