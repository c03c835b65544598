"""Reconciles cgroup counters, the kernel log and pod statuses into one list of kills.

What a counter shows beyond the ledger's bookings is a kill not yet known. Any new evidence first
looks for a known kill that it could describe, so that nothing counts twice.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from swaplens.model.identity.layout import is_within, lineage, parent
from swaplens.model.oom.counters import FRESH_SECONDS, LAG_SECONDS, Counters
from swaplens.model.oom.ledger import NOTHING, Count, Kill, Ledger
from swaplens.model.oom.report import Report
from swaplens.model.readings import Events

MAX_KILLS_AT_ONCE = 100  # From one counter. Older ones are counted, and get no incident.
_SINGLE = Count(1)
_GROUP_SECONDS = 1.0  # For all of a group kill to show in the counters.
_EXIT_SECONDS = 300.0  # For a killed container to end.
_SANDBOX_EXIT_SECONDS = 30.0


class Ended(NamedTuple):
    """A container whose status says OOMKilled."""

    container_id: str
    path: str
    time: float | None


class Reconciler:
    """Takes looks at the evidence, some 0.2 s apart.

    A look must read the log first and then the counters from the root down. That way a counter
    never lags the log, and a parent never shows a kill that its living child does not.
    """

    def __init__(self, ledger: Ledger, boot_time: float | None = None) -> None:
        self.ledger = ledger
        self._boot_time = boot_time
        self._counters = Counters(ledger.bookings)
        self._now = 0.0
        self._saved_at = max((kill.seen for kill in ledger.kills), default=0.0)
        self._waiting: dict[str, Count] = {}  # Seen in one look only: maybe half a group kill.
        self._pathless: dict[int, Report] = {}  # Rate-limited reports, which name no cgroup.
        self._changed: dict[int, Kill] = {}  # By `id()`, as a new kill has no name yet.

    @property
    def is_settled(self) -> bool:
        return not self._waiting

    def look(
        self,
        now: float,
        reports: Iterable[Report],
        events: Mapping[str, Events],
        ended: Sequence[Ended] = (),
        is_named: Callable[[str], bool] = lambda path: True,
    ) -> list[Kill]:
        """Return the kills that are new or better known. `events` lists parents first."""
        self._now = now
        self._counters.follow(now, events, self.is_settled)
        for report in reports:
            self._add_report(report)
        self._add_uncounted_pathless()
        self._add_unbooked()
        self.ledger.most_statuses = max(self.ledger.most_statuses, len(ended))
        for container in ended:
            self._add_ended(container, is_named)
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def _book(self, kill: Kill, path: str, count: Count) -> None:
        self.ledger.book(kill, path, count)
        self._changed[id(kill)] = kill

    def _age(self, kill: Kill) -> float:
        """For how long a kill has been known, unless it was old when it was found."""
        return float("inf") if kill.time is None else abs(self._now - kill.seen)

    # The kernel log.

    def _add_report(self, report: Report) -> None:
        ledger, sequence = self.ledger, report.sequence
        if sequence <= ledger.last_sequence and sequence not in self._pathless:
            known = (k for k in ledger.kills if k.report and k.report.sequence == sequence)
            if (kill := next(known, None)) and kill.booked != _booking(report):
                self._attach(report, kill)  # More of its group has been logged.
        elif report.path is None:
            self._pathless[sequence] = report
        else:
            self._pathless.pop(sequence, None)
            self._place(report)
        ledger.last_sequence = max(ledger.last_sequence, sequence)

    def _place(self, report: Report) -> None:
        """Give the report to the known kill that it describes, or else to a new one."""
        path = report.path

        def fits(kill: Kill) -> bool:
            if kill.report or kill.number > 1 or (path and kill.ended not in path):
                return False
            is_later = report.time is not None and report.time > kill.seen + FRESH_SECONDS
            if is_later and self._age(kill) > LAG_SECONDS:
                return False
            if kill.booked == NOTHING:
                return path is not None
            is_under = path is None or is_within(path, kill.booked_at)
            return is_under and (
                _was_counted_with(kill, report.time)
                or not self._counters.has_room(kill.booked_at, _booking(report))
            )

        def closeness(kill: Kill) -> tuple[bool, bool, float]:
            is_exact = kill.path == path or bool(kill.ended and path)
            gap = abs((kill.time or kill.seen) - (report.time or self._now))
            return (is_exact, bool(kill.booked.groups) == report.as_group, -gap)

        match = max(filter(fits, reversed(self.ledger.kills)), key=closeness, default=None)
        # An earlier run without the log may have counted it, as a kill that is closed by now.
        is_old = report.time is not None and report.time < self._saved_at
        if match or not is_old or self._counters.has_room(path or "", _booking(report)):
            self._attach(report, match or self.ledger.add(path or "", self._now))

    def _attach(self, report: Report, kill: Kill) -> None:
        if not kill.report and report.time is not None:
            kill.time = report.time
        self.ledger.pass_on_spare(kill, report.counted)
        kill.report, kill.approximate = report, False
        kill.path = kill.path if report.path is None else report.path
        self._book(kill, kill.booked_at if report.path is None else report.path, _booking(report))

    def _add_uncounted_pathless(self) -> None:
        """A report without a cgroup waits for the counters, unless they show no kill for it."""
        shown = [self._counters.unbooked(p).kills for p in self._counters.events if not parent(p)]
        covered = max([0, *shown])
        for sequence in list(self._pathless)[covered:]:
            self._place(self._pathless.pop(sequence))

    # The counters.

    def _add_unbooked(self) -> None:
        before, self._waiting = self._waiting, {}
        below: dict[str, Count] = {}  # What still waits in a child, which its ancestors show too.
        singles: list[Kill] = []
        for path in reversed([p for p, each in self._counters.events.items() if each.oom_kill]):
            left = self._counters.unbooked(path).plus(below.get(path, NOTHING), -1)
            left = Count(max(left.kills, 0), max(left.groups, 0))
            if (steady := _steady_part(before.get(path, NOTHING), left)) != NOTHING:
                singles += [k for k in self._add_counted(path, steady) if k.booked == _SINGLE]
            if (waiting := left.plus(steady, -1)) != NOTHING:
                self._waiting[path] = waiting
                below |= {p: below.get(p, NOTHING).plus(waiting) for p in lineage(parent(path))}
        if len(singles) == len(self._pathless) and len({kill.path for kill in singles}) == 1:
            for kill, report in zip(singles, self._pathless.values(), strict=True):
                self._attach(report, kill)
        if singles or self.is_settled:
            self._pathless = {}

    def _add_counted(self, path: str, count: Count) -> list[Kill]:
        """Book the fewest kills that explain `count`."""
        if begun := self._begun(path, count):
            # It may as well have been a single kill, with a whole group kill just after it.
            begun.approximate |= count.groups > 0 and count.kills > 0
            self._book(begun, path, begun.booked.plus(count))
            return []
        number, is_exact = self._fewest(path, count)
        share = Count(1, min(count.groups, 1))
        apart = min(number, MAX_KILLS_AT_ONCE)
        shares = [share] * apart
        if number > apart:
            oldest = self.ledger.add(path, self._now)
            oldest.number = number - apart
            self._book(oldest, path, count.plus(share, -apart))
        else:
            shares[0] = count.plus(share, 1 - apart)
        kills = []
        for each in shares:
            kill = self._booked_above(path, each)
            kill = kill or self.ledger.add(self._counters.suspect(path), self._now)
            self.ledger.pass_on_spare(kill, each.kills)
            kill.path = path if is_within(path, kill.path) else kill.path
            kill.time = kill.time or self._counters.rose_at(path)
            kill.approximate = not is_exact
            self._book(kill, path, each)
            kills.append(kill)
        return [kill for kill in kills if not kill.report]

    def _fewest(self, path: str, count: Count) -> tuple[int, bool]:
        """The fewest kills that take that many processes, and whether there cannot be more."""
        events = self._counters.events[path]
        if count.groups:
            came_at_once = count.groups == 1 and self._counters.rose_at(path) is not None
            return count.groups, count.kills <= count.groups or came_at_once
        knows_groups = events.oom_group_kill is not None or events.kills_as_group is False
        if knows_groups or len(self._pathless) >= count.kills:
            return count.kills, True
        return 1, count.kills == 1 or bool(events.kills_as_group)

    def _begun(self, path: str, count: Count) -> Kill | None:
        """A group kill that was booked while it still went on, if `count` is the rest of it."""
        events = self._counters.events[path]
        hides_groups = events.oom_group_kill is None and events.kills_as_group is not False
        for kill in reversed(self.ledger.kills):
            if kill.report or kill.booked == NOTHING or self._age(kill) > _GROUP_SECONDS:
                continue
            is_one_group = hides_groups or kill.booked.groups + count.groups == 1
            if is_one_group and self._counters.nearest(kill.booked_at) == path:
                return kill
        return None

    def _booked_above(self, path: str, share: Count) -> Kill | None:
        """The kill, if it was booked further up before this cgroup could be read."""
        for kill in self.ledger.kills:
            if (
                kill.number == 1
                and kill.booked != NOTHING
                and not kill.is_placed_by_log
                and kill.booked_at != path
                and is_within(path, kill.booked_at)
                and not self._counters.has_room(kill.booked_at, share)
            ):
                return kill
        return None

    # Pod statuses.

    def _add_ended(self, container: Ended, is_named: Callable[[str], bool]) -> None:
        container_id, path, time = container
        kill = next((k for k in reversed(self.ledger.kills) if container_id in k.path), None)
        if kill is None and not self.ledger.has_counted(container_id):
            if (kill := self._kill_of(container, is_named)) is None:
                return
            kill.path = path
        if kill and not kill.ended:
            kill.ended, kill.time = container_id, kill.time or time
            self._changed[id(kill)] = kill
        self.ledger.mark_counted(container_id)

    def _kill_of(self, container: Ended, is_named: Callable[[str], bool]) -> Kill | None:
        """A status names a kill. It adds one only where the counters cannot have shown it."""
        container_id, path, time = container
        is_before_boot = time is not None and self._boot_time is not None and time < self._boot_time
        if any(is_within(path, other) for other in self._waiting) or any(
            container_id in other for other in self._counters.events
        ):
            return None  # A later look has the counters' view of it.
        # Also for a status from before the boot: a clock that steps forward makes one seem so.
        if kill := self._unplaced(container, is_named):
            return kill
        if is_before_boot or self._counters.nearest(path) is None:
            return self.ledger.add(path, self._now)
        # Several processes that were taken for one kill turn out to be two.
        for rough in self.ledger.kills:
            has_spare = rough.approximate and rough.booked.kills > 1 and not rough.booked.groups
            if has_spare and is_within(path, rough.booked_at):
                self.ledger.book(rough, rough.booked_at, rough.booked.plus(_SINGLE, -1))
                self._book(kill := self.ledger.add(path, self._now), rough.booked_at, _SINGLE)
                kill.approximate = True
                return kill
        return None

    def _unplaced(self, container: Ended, is_named: Callable[[str], bool]) -> Kill | None:
        """The kill, counted above the container or in its pod's sandbox, that best fits its end."""
        _, path, time = container

        def distance(kill: Kill) -> float:
            return _EXIT_SECONDS if kill.time is None or time is None else abs(time - kill.time)

        def fits(kill: Kill) -> bool:
            if kill.ended or kill.number > 1 or (time or 0) > kill.seen + _EXIT_SECONDS:
                return False
            if kill.time and time and kill.time > time + FRESH_SECONDS:
                return False
            if parent(kill.path) == parent(path) and not is_named(kill.path):
                return distance(kill) <= _SANDBOX_EXIT_SECONDS
            is_above = is_within(path, kill.path) and not kill.is_placed_by_log
            return is_above and distance(kill) <= _EXIT_SECONDS

        return min(
            filter(fits, reversed(self.ledger.kills)),
            key=lambda kill: (not kill.booked.groups, distance(kill), -len(kill.path)),
            default=None,
        )


def _was_counted_with(kill: Kill, time: float | None) -> bool:
    """Whether a kill at that time was already in the counters when they showed this one."""
    if time is None or time >= kill.seen:
        return False
    return kill.time is None or abs(kill.time - time) < LAG_SECONDS


def _booking(report: Report) -> Count:
    return Count(report.counted, int(report.as_group))


def _steady_part(before: Count, now: Count) -> Count:
    """What two looks agree on. A group kill shows first as a single one, and then grows."""
    if now.groups and not before.groups:
        return NOTHING
    if 0 < now.groups <= before.groups:
        return now
    return Count(min(before.kills, now.kills), min(before.groups, now.groups))
