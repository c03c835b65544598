"""Values as the kernel gives them, in bytes and seconds. `None` is a value that cannot be read."""

from functools import cached_property
from typing import NamedTuple

from msgspec import Struct


class Moment(NamedTuple):
    wall: float  # Since the epoch; may step.
    steady: float  # For spans.


class Stat(Struct, frozen=True, gc=False):
    """memory.stat."""

    anon: int | None = None
    file: int | None = None
    shmem: int | None = None
    kernel: int | None = None  # With slab and the zswap pool.
    sock: int | None = None
    swapcached: int | None = None
    active_file: int | None = None
    inactive_file: int | None = None
    unevictable: int | None = None
    file_mapped: int | None = None  # With the shared memory that is mapped.
    slab_reclaimable: int | None = None
    zswap: int | None = None  # Compressed.
    hugetlb: int | None = None  # Only where huge pages are charged to cgroups.
    major_faults: int | None = None
    file_refault: int | None = None
    reclaimed: int | None = None  # By tasks that had to wait for it, as at a limit.
    stolen: int | None = None  # By any reclaim.
    swap_in: int | None = None
    swap_out: int | None = None

    @property
    def cache(self) -> int:
        """The file pages that can be dropped: neither shared memory nor locked."""
        return (self.active_file or 0) + (self.inactive_file or 0)

    @property
    def droppable(self) -> int:
        return self.cache + (self.slab_reclaimable or 0)

    @property
    def mapped(self) -> int | None:
        """The kernel does not say how much shared memory is mapped. This takes it all to be."""
        if self.file_mapped is None or self.shmem is None:
            return None
        return max(self.file_mapped - self.shmem, 0)

    @property
    def mapped_cache(self) -> int:
        """The most of `cache` that can be mapped. Locked pages are mapped, but not in it."""
        locked = max((self.file or 0) - (self.shmem or 0) - self.cache, 0)
        return min(max((self.file_mapped or 0) - locked, 0), self.cache)


class Reading(Struct, frozen=True, dict=True):
    """One cgroup's files, apart from memory.events. What follows from them is worked out once."""

    usage: int | None = None
    swap: int | None = None
    limit: float | None = None
    swap_limit: float | None = None
    swap_peak: int | None = None
    swap_max_events: int | None = None
    swap_fail_events: int | None = None
    stat: Stat = Stat()
    stall_some: float | None = None
    stall_full: float | None = None
    io_stall: float | None = None
    peak: int | None = None  # Of the usage. Since Linux 5.19.

    @property
    def only_in_swap(self) -> int:
        return (self.swap or 0) - (self.stat.swapcached or 0)

    @cached_property
    def demand(self) -> int | None:
        """The memory that cannot simply be dropped, in RAM or in swap."""
        stat = self.stat
        if self.usage is None or stat.inactive_file is None:
            return None
        # What zswap holds counts as swap at its full size, so its pool must not count too.
        in_ram = max(self.usage - stat.droppable - (stat.zswap or 0), 0)
        return in_ram + max(self.only_in_swap, 0)

    @cached_property
    def need(self) -> int | None:
        """Demand and mapped pages, each once."""
        demand = self.demand
        return None if demand is None else demand + self.stat.mapped_cache

    @cached_property
    def spare(self) -> int:
        """The usage that is no part of the need."""
        return self.stat.droppable - self.stat.mapped_cache


class Events(Struct, frozen=True, gc=False):
    """memory.events, which counts a cgroup and all that ever was below it."""

    oom_kill: int  # Processes. A group kill often counts its first victim twice.
    oom_group_kill: int | None = None  # Since Linux 5.17.
    oom: int | None = None
    own_oom: int | None = None  # From memory.events.local: this cgroup's own limit was hit.
    high: int | None = None
    max: int | None = None
    kills_as_group: bool | None = None  # memory.oom.group, where there is no `oom_group_kill`.
