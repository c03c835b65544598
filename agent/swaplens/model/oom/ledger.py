"""The kills of one boot, and how much of each cgroup's counters they explain."""

from typing import NamedTuple

from msgspec import Struct

from swaplens.model.identity.layout import lineage
from swaplens.model.oom.report import Report

MAX_OPEN_KILLS = 200  # Later evidence can refine this many.
_ALWAYS_OPEN = 50
_MAX_REMEMBERED_CONTAINERS = 2048
_ID_LENGTH = 16


class Count(NamedTuple):
    """An amount of `oom_kill` and of `oom_group_kill`."""

    kills: int = 0
    groups: int = 0

    def plus(self, other: "Count", times: int = 1) -> "Count":
        return Count(self.kills + times * other.kills, self.groups + times * other.groups)


NOTHING = Count()


class Kill(Struct):
    """One decision of the kernel."""

    id: str
    path: str  # The finest cgroup known to hold the victim.
    seen: float  # When the agent learnt of it.
    time: float | None = None
    booked_at: str = ""
    booked: Count = NOTHING
    report: Report | None = None
    ended: str = ""  # The ID of the container whose status tells of it.
    approximate: bool = False  # The counters allow more kills than this one.
    number: int = 1  # More for a lump of old kills that is only counted.

    @property
    def is_placed_by_log(self) -> bool:
        return self.report is not None and self.report.path is not None


class Ledger(Struct):
    """All of it is saved, so that a restarted agent carries on where it was."""

    boot_id: str
    kills: list[Kill] = []
    bookings: dict[str, Count] = {}  # Each kill is booked on its cgroup and on all above it.
    last_sequence: int = -1
    counted_containers: dict[str, None] = {}  # An ordered set.
    serial: int = 0

    def after_boot(self, boot_id: str) -> "Ledger":
        """Counters and the log start over with the kernel. Pod statuses do not."""
        if boot_id == self.boot_id:
            return self
        return Ledger(boot_id, counted_containers=self.counted_containers)

    def add(self, path: str, now: float, sequence: int | None = None) -> Kill:
        """A logged kill is named by its record, so an agent without a store repeats its ID."""
        self.serial += 1
        name = f"{int(now):x}.{self.serial}" if sequence is None else sequence
        self.kills.append(Kill(f"{self.boot_id[:8] or 'boot'}-{name}", path, now))
        return self.kills[-1]

    def book(self, kill: Kill, path: str, count: Count) -> None:
        """Replace the kill's booking."""
        for step in lineage(kill.booked_at):
            if step in self.bookings:
                self.bookings[step] = self.bookings[step].plus(kill.booked, -1)
        for step in lineage(path):
            self.bookings[step] = self.bookings.get(step, NOTHING).plus(count)
        kill.booked_at, kill.booked = path, count

    def pass_on_spare(self, kill: Kill, processes: int) -> None:
        """Group kills found together split their processes by guess. Mend it as one is known."""
        others = [
            other
            for other in self.kills
            if other.approximate and other.booked.groups and other.booked_at == kill.booked_at
            if other is not kill and kill.approximate and kill.booked.groups
        ]
        if other := max(others, key=lambda other: other.booked.kills, default=None):
            share = max(other.booked.kills + kill.booked.kills - processes, 1)
            self.book(other, other.booked_at, other.booked._replace(kills=share))

    def has_counted(self, container_id: str) -> bool:
        return container_id[:_ID_LENGTH] in self.counted_containers

    def mark_counted(self, container_id: str) -> None:
        """Note that a kill in this container is known, so that its status adds none."""
        self.counted_containers.pop(container_id[:_ID_LENGTH], None)
        self.counted_containers[container_id[:_ID_LENGTH]] = None
        if len(self.counted_containers) > _MAX_REMEMBERED_CONTAINERS:
            del self.counted_containers[next(iter(self.counted_containers))]

    def trim(self) -> None:
        """Close the oldest kills, first those that no status could still be taken for."""
        if (excess := len(self.kills) - MAX_OPEN_KILLS) > 0:
            older = self.kills[:-_ALWAYS_OPEN]
            older.sort(key=lambda kill: not (kill.ended or kill.is_placed_by_log))
            closed = {kill.id for kill in older[:excess]}
            self.kills = [kill for kill in self.kills if kill.id not in closed]
