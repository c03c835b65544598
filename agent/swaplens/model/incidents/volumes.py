"""When a memory-backed volume counts as full."""

import math
from typing import Literal

from msgspec import Struct

from swaplens.model import thresholds

DEV_SHM = "/dev/shm"
_HOLD = 0.9  # An open incident lasts down to this share of the thresholds, so that none flaps.


class Fullness(Struct, frozen=True, gc=False):
    used: int
    size: int  # 0 for a tmpfs with no size.


Fullnesses = dict[str, Fullness]  # By pod UID and volume name.


def room_left(fullness: Fullness, *, limit: float) -> float:
    """How much it can grow, at the least, before it meets either bound."""
    half_the_demand = limit * thresholds.VOLUME_LIMIT_RATIO / 2
    nearly_full = fullness.size * thresholds.VOLUME_FULL_RATIO or math.inf
    return min(half_the_demand, nearly_full) - fullness.used


def bound_met(
    fullness: Fullness, *, demand: int, limit: float | None, is_open: bool
) -> Literal["size", "memory_limit"] | None:
    """`demand` and `limit` are those of the cgroup that is charged for it."""
    share, limit = _HOLD if is_open else 1, limit or math.inf
    # The kubelet sizes a volume with no sizeLimit to the memory limit, which is then met first.
    is_near_limit = demand >= limit * thresholds.VOLUME_LIMIT_RATIO * share
    is_main_part = 2 * fullness.used >= demand * share
    is_full = 0 < fullness.size * thresholds.VOLUME_FULL_RATIO * share <= fullness.used
    if is_near_limit and is_main_part and not (is_full and fullness.size < limit):
        return "memory_limit"
    return "size" if is_full else None
