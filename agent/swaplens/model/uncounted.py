"""Estimates the swap-in that a container's own counter misses before Linux 6.13.

That counter is of refaults, and the kernel sees one only while it remembers evicting the page. A
node that is short of memory frees those records too, and then misses nearly all. The node's own
count stays true, so what it has beyond the refaults is shared out by major faults.
"""

from msgspec import Struct

from swaplens.model.readings import Reading

_READ_AHEAD_PAGES = 8  # The most that one fault reads from swap, at the default vm.page-cluster.


class NodeFaults(Struct, frozen=True, gc=False):
    major: int
    uncounted_pages: int  # Swapped in with no refault.
    page_size: int


class JointReading(Struct, frozen=True, gc=False):
    """A container and its node, read together."""

    time: float
    reading: Reading
    node: NodeFaults


def uncounted_between(old: JointReading, new: JointReading) -> int:
    """In bytes."""
    own = (new.reading.stat.major_faults or 0) - (old.reading.stat.major_faults or 0)
    missed = new.node.uncounted_pages - old.node.uncounted_pages
    if own <= 0 or missed <= 0:
        return 0
    pages = min(missed * own // max(new.node.major - old.node.major, own), own * _READ_AHEAD_PAGES)
    most = _most_from_swap(old.reading, new.reading, new.time - old.time)
    return min(pages * new.node.page_size, most)


def _most_from_swap(old: Reading, new: Reading, seconds: float) -> int:
    """Files cause major faults too, so the container's swap must bear out its share."""
    if (old.swap, old.stat.swapcached) == (new.swap, new.stat.swapcached):
        return 0
    # A page that it read has either left swap, or was taken from it again.
    moved = old.only_in_swap - new.only_in_swap + (new.stat.stolen or 0) - (old.stat.stolen or 0)
    all_once_a_second = int(max(old.swap or 0, new.swap or 0) * max(seconds, 1))
    return max(min(moved, all_once_a_second), 0)
