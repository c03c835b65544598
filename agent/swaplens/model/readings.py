"""Values as the kernel gives them, in bytes and seconds. `None` is a value that cannot be read."""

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
    kernel: int | None = None
    swapcached: int | None = None
    inactive_file: int | None = None
    unevictable: int | None = None
    major_faults: int | None = None
    file_refault: int | None = None
    swap_in: int | None = None
    swap_out: int | None = None


class Reading(Struct, frozen=True, gc=False):
    """One cgroup's files, apart from memory.events."""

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

    @property
    def demand(self) -> int | None:
        """The memory that cannot simply be dropped, in RAM or in swap."""
        stat = self.stat
        if stat.anon is None or stat.shmem is None:
            return None
        only_in_swap = max((self.swap or 0) - (stat.swapcached or 0), 0)
        return stat.anon + stat.shmem + (stat.kernel or 0) + only_in_swap


class Events(Struct, frozen=True, gc=False):
    """memory.events, which counts a cgroup and all that ever was below it."""

    oom_kill: int  # Processes. A group kill often counts its first victim twice.
    oom_group_kill: int | None = None  # Since Linux 5.17.
    oom: int | None = None
    own_oom: int | None = None  # From memory.events.local: this cgroup's own limit was hit.
    high: int | None = None
    max: int | None = None
    kills_as_group: bool | None = None  # memory.oom.group, where there is no `oom_group_kill`.
