"""The most that a container has needed, from its readings and the kernel's high-water marks.

Readings miss what happens between them. The kernel's peaks miss nothing, but count page cache, and
tell nothing new once a cgroup has filled its limit. So each bounds what the other leaves open.
"""

import math

from swaplens.model.readings import Reading

# Reclaim works in batches, so a cgroup that is full hovers this far under its peak.
_HOVER_BYTES, _HOVER_SHARE = 4 << 20, 0.02


def need_so_far(first: Reading) -> int | None:
    """For a container whose start was missed. None where the kernel keeps no peak.

    Today's cache is not taken off: it may have filled the room that a burst left.
    """
    if first.peak is None or first.need is None:
        return None
    return max(first.peak + _swap_peak(first), first.need)


def need_between(old: Reading, new: Reading, *, is_watched: bool) -> int | None:
    """The most it can have needed since `old`. `is_watched`: its usage was read each second."""
    need, usage = new.need, new.usage
    if need is None or usage is None:
        return None
    top, spare = usage, min(old.spare, new.spare)
    if new.peak is not None and new.peak > (old.peak or 0):
        top = new.peak
    elif reclaimed := _reclaimed_at_limit(old, new):
        top = max(old.usage or 0, usage)
        spare = max(spare, old.spare - reclaimed)  # The rest of what went was deleted.
    elif (new.swap_peak or 0) <= (old.swap_peak or 0):
        return need
    released = max(top - usage, 0)
    if (new.swap_peak or 0) > (old.swap_peak or 0):
        released += max((new.swap_peak or 0) - (new.swap or 0), 0)
    if is_watched and released <= _hover(top):
        return need + released  # It is at the top now, so this reading shows what the top is.
    # All that it has released may have been needed, and all cache that it has gained since.
    return max(need + released + new.spare - spare, need)


def _hover(size: float) -> float:
    return max(_HOVER_BYTES, size * _HOVER_SHARE)


def _fills_limit(size: int | None, limit: float | None) -> bool:
    if size is None or limit is None or limit == math.inf:
        return False
    return size >= limit - _hover(limit)


def _reclaimed_at_limit(old: Reading, new: Reading) -> int:
    """A burst in a full cgroup sets no new peak, but has to push cache out."""
    if not _fills_limit(old.usage, old.limit):
        return 0
    return max((new.stat.reclaimed or 0) - (old.stat.reclaimed or 0), 0)


def _swap_peak(reading: Reading) -> int:
    """Before Linux 6.5 there is none, and one that met its limit may have used all it could."""
    if reading.swap_peak is not None:
        return reading.swap_peak
    entitlement = reading.swap_limit or 0
    if _fills_limit(reading.peak, reading.limit) and entitlement < math.inf:
        return max(int(entitlement), reading.swap or 0)
    return reading.swap or 0
