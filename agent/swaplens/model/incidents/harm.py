"""What hurt a container between two readings, if anything did."""

import math
from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from swaplens.model import thresholds
from swaplens.model.incidents.schema import Cause, LimitLevel
from swaplens.model.readings import Reading

Number = TypeVar("Number", int, float)

_FULL_RATIO = 0.97  # Reclaim works in batches, so a full cgroup hovers just under its limit.
_LITTLE_CACHE_RATIO = 0.1
_LOAD_FACTOR = 4  # A load takes in this many times more new pages than it reads back.


class Hits(Struct, frozen=True, gc=False):
    """How often a cgroup met its own memory.max and memory.high."""

    max: int = 0
    high: int = 0


class Change(Struct, frozen=True, gc=False):
    """A container's counters from one reading to a later one. `None` cannot be read."""

    seconds: float
    swap_read: int | None
    file_read: int | None
    stall: float | None
    io_stall: float | None
    taken_in: int  # All that came into its RAM, new or read back, less what it freed.
    left_swap: int  # The fall of what is only in swap.

    @classmethod
    def between(cls, old: Reading, new: Reading, *, seconds: float, uncounted: int) -> "Change":
        counted = rise(old.stat.swap_in, new.stat.swap_in)
        return cls(
            seconds=seconds,
            swap_read=None if counted is None else counted + uncounted,
            file_read=rise(old.stat.file_refault, new.stat.file_refault),
            stall=rise(old.stall_some, new.stall_some),
            io_stall=rise(old.io_stall, new.io_stall),
            taken_in=(new.usage or 0) - (old.usage or 0) + pages_lost(old, new),
            left_swap=old.only_in_swap - new.only_in_swap,
        )

    @property
    def read_back(self) -> int:
        return (self.swap_read or 0) + (self.file_read or 0)

    def is_fast(self, read: int | None) -> bool:
        return (read or 0) > thresholds.THRASH_BYTES_PER_SECOND * self.seconds

    @property
    def is_stalled(self) -> bool:
        """True where there is no PSI, so that the rate alone decides."""
        stalls = [stall for stall in (self.stall, self.io_stall) if stall is not None]
        return max(stalls, default=math.inf) > thresholds.STALL_RATIO * self.seconds

    @property
    def is_hurt_by_swap(self) -> bool:
        """Rate and stall can each read low: a server can be a hundred times slower at 1%."""
        read, is_fast = self.swap_read or 0, self.is_fast(self.swap_read)
        if is_fast and self.is_stalled:
            return True
        is_crawling = (
            read > max(thresholds.CRAWL_BYTES_PER_SECOND * self.seconds, self.file_read or 0)
            and (self.stall or 0) > thresholds.CRAWL_STALL_RATIO * self.seconds
        )
        is_loading = self.taken_in - self.read_back > _LOAD_FACTOR * self.read_back
        is_back_to_stay = 2 * self.left_swap > read
        return (is_fast or is_crawling) and not is_loading and not is_back_to_stay


def rise(old: Number | None, new: Number | None) -> Number | None:
    return None if old is None or new is None else max(new - old, 0)


def pages_lost(old: Reading, new: Reading) -> int:
    """The bytes that reclaim took from it, for whatever reason."""
    before, after = old.stat, new.stat
    return max(rise(before.stolen, after.stolen) or 0, rise(before.swap_out, after.swap_out) or 0)


def limit_met(own: Reading, pod: Reading, *, hits: Hits, pod_hits: Hits) -> LimitLevel | None:
    """A pod's limit that equals its container's is met first, and is the container's to raise."""
    if hits.max or _is_full(own):
        return "container"
    if pod_hits.max or _is_full(pod):
        is_shared = (pod.limit or 0) < (own.limit or 0) or not _is_full(own, 0.9)
        return "pod" if is_shared and pod.limit != own.limit else "container"
    return None


def _is_full(reading: Reading, ratio: float = _FULL_RATIO) -> bool:
    return (reading.usage or 0) >= (reading.limit or math.inf) * ratio


def causes(
    change: Change,
    reading: Reading,
    *,
    is_at_limit: bool,
    is_at_high: bool,
    is_pressed: bool,
) -> Sequence[Cause]:
    """Each that holds, the likeliest first. `is_pressed`: something above it takes its pages."""
    from_swap = change.is_hurt_by_swap
    from_files = change.is_fast(change.file_read) and change.is_stalled
    if is_at_high:
        # A load at memory.high stalls too, but only to drop cache that it does not read again.
        has_no_cache = reading.stat.cache < (reading.usage or 0) * _LITTLE_CACHE_RATIO
        waits = change.stall is not None and change.is_stalled and has_no_cache
        if waits or from_files or from_swap:
            return ["throttled"]
    if is_at_limit:
        found: list[Cause] = ["swap_thrash"] if from_swap else []
        found += ["file_thrash"] if from_files else []
        return found if (change.swap_read or 0) >= (change.file_read or 0) else found[::-1]
    reads_back = from_swap or from_files or change.is_fast(change.swap_read)
    return ["node_pressure"] if is_pressed and not is_at_high and reads_back else []
