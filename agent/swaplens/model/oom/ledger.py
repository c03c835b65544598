"""The kills of one boot, and how much of each cgroup's counters they explain."""

from typing import NamedTuple

from msgspec import Struct

from swaplens.model.identity.layout import lineage
from swaplens.model.oom.report import Report

MAX_OPEN_KILLS = 200  # Later evidence can refine this many. Older ones are closed.
_ALWAYS_OPEN = 50  # The newest.
_MAX_REMEMBERED_CONTAINERS = 2048
_ID_LENGTH = 16
_CLOCK_STEP = 2.0  # Seconds. The boot time is rounded to one.


class Count(NamedTuple):
    """An amount of `oom_kill` and of `oom_group_kill`."""

    kills: int = 0
    groups: int = 0

    def plus(self, other: "Count", times: int = 1) -> "Count":
        return Count(self.kills + times * other.kills, self.groups + times * other.groups)


NOTHING = Count()


class Attribution(Struct, frozen=True):
    """The series that count a kill, besides the node's."""

    unit: str | None = None
    pod_uid: str | None = None
    container: str | None = None


class Kill(Struct):
    """One decision of the kernel."""

    path: str  # The finest cgroup known to hold the victim.
    seen: float  # When the agent learnt of it.
    id: str = ""  # Empty until `name_new_kills` has run.
    time: float | None = None
    booked_at: str = ""
    booked: Count = NOTHING  # How much of the counters at and above `booked_at` it explains.
    report: Report | None = None
    ended: str = ""  # The ID of the container whose status tells of it.
    approximate: bool = False  # The counters allow more kills than this one.
    number: int = 1  # More where it stands for many old kills, which get no incidents.
    counted_on: Attribution | None = None  # None until the tally has it.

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
    most_statuses: int = 0  # That said OOMKilled at one time.
    boot_time: float | None = None  # By the clock that gave each kill its `seen`.

    def after_boot(self, boot_id: str) -> "Ledger":
        """Counters and the log start over with the kernel. Pod statuses do not."""
        if boot_id == self.boot_id:
            return self
        return Ledger(
            boot_id, counted_containers=self.counted_containers, most_statuses=self.most_statuses
        )

    def follow_clock(self, boot_time: float | None) -> None:
        """A step of the clock moves the boot time, and with it the times of all logged kills."""
        if boot_time is None or self.boot_time is None:
            self.boot_time = boot_time
        elif abs(step := boot_time - self.boot_time) > _CLOCK_STEP:
            self.boot_time = boot_time
            for kill in self.kills:
                kill.seen += step

    def add(self, path: str, now: float) -> Kill:
        self.kills.append(Kill(path, now))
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
        """Correct a guess at how group kills that were found together share their processes.

        `kill` is now known to have taken `processes`, so the largest other one gets the difference.
        """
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
        # A status that is still shown must never be forgotten, or it would count again.
        if len(self.counted_containers) > _MAX_REMEMBERED_CONTAINERS + self.most_statuses:
            del self.counted_containers[next(iter(self.counted_containers))]

    def trim(self) -> None:
        """Close the oldest kills. Those that a status may yet name go last."""
        if (excess := len(self.kills) - MAX_OPEN_KILLS) > 0:
            older = [kill for kill in self.kills[:-_ALWAYS_OPEN] if kill.counted_on]
            older.sort(key=lambda kill: not (kill.ended or kill.is_placed_by_log))
            closed = {kill.id for kill in older[:excess]}
            self.kills = [kill for kill in self.kills if kill.id not in closed]
