"""The kernel's kill counters from look to look, held against the ledger's bookings."""

from collections.abc import Mapping

from swaplens.model.identity.layout import is_within, lineage, parent
from swaplens.model.oom.ledger import NOTHING, Count
from swaplens.model.readings import Events

FRESH_SECONDS = 5.0
LAG_SECONDS = 60.0  # For one witness of a kill to follow another.
_SUSPECT_LOOKS = 4  # For how long a removed cgroup may be that of a kill still being counted.


class Counters:
    def __init__(self, bookings: dict[str, Count]) -> None:
        self.events: Mapping[str, Events] = {}
        self._bookings = bookings
        self._looks = 0
        self._last_kills: dict[str, int] = {}
        self._rose: dict[str, float] = {}  # When each counter was seen to rise.
        self._vanished: dict[str, int] = {}  # Removed cgroups, and the look that noticed.
        self._unmatched: dict[str, float] = {}  # Since when a booking has exceeded its counter.

    def follow(self, now: float, events: Mapping[str, Events], was_settled: bool) -> None:
        self._looks += 1
        oldest = self._looks if was_settled else self._looks - _SUSPECT_LOOKS
        self._vanished = {p: look for p, look in self._vanished.items() if look > oldest}
        self._vanished.update(dict.fromkeys(self.events.keys() - events.keys(), self._looks))
        self.events = events
        self._rose = {p: t for p, t in self._rose.items() if abs(now - t) < FRESH_SECONDS}
        kills = {path: each.oom_kill for path, each in events.items() if each.oom_kill}
        for path, earlier in self._last_kills.items():
            if path not in events and path in self._bookings:
                kills[path] = earlier
            elif kills.get(path, 0) < earlier:  # A new cgroup of the same name.
                self._bookings[path], self._last_kills[path] = NOTHING, 0
        if self._looks > 1:
            self._rose.update({p: now for p, k in kills.items() if k > self._last_kills.get(p, 0)})
        self._last_kills = kills
        self._drop_unmatched_bookings(now)

    def _drop_unmatched_bookings(self, now: float) -> None:
        """Cut a booking down to its counter, once that has had time to catch up with the log."""
        since, self._unmatched = self._unmatched, {}
        for path, booked in list(self._bookings.items()):
            events = self.events.get(path)
            if events and events.oom_kill >= booked.kills:
                continue
            self._unmatched[path] = since.get(path, now)
            is_overdue = abs(now - self._unmatched[path]) > LAG_SECONDS
            if events and (is_overdue or self._looks == 1):
                self._bookings[path] = _count(events)
            elif is_overdue:
                del self._bookings[path]

    def unbooked(self, path: str) -> Count:
        events = self.events[path]
        left = _count(events).plus(self._bookings.get(path, NOTHING), -1)
        return left if events.oom_group_kill is not None else Count(left.kills)

    def nearest(self, path: str) -> str | None:
        """The cgroup that now keeps the counts of `path`."""
        return next((step for step in lineage(path) if step in self.events), None)

    def has_room(self, path: str, count: Count) -> bool:
        """Whether the counters at `path` show that much beyond what is booked."""
        if (keeper := self.nearest(path)) is None:
            return False
        left, knows_groups = self.unbooked(keeper), self.events[keeper].oom_group_kill is not None
        return left.kills >= count.kills and not (knows_groups and left.groups < count.groups)

    def rose_at(self, path: str) -> float | None:
        """When the counter was just seen to rise. What the first look found has no time."""
        return self._rose.get(path) if self._looks > 2 else None

    def suspect(self, path: str) -> str:
        """The likely victim of a kill counted at `path`: the one cgroup just removed below it."""
        gone = [each for each in self._vanished if is_within(each, path)]
        while len(children := [each for each in gone if parent(each) == path]) == 1:
            path = children[0]
        return path


def _count(events: Events) -> Count:
    return Count(events.oom_kill, events.oom_group_kill or 0)
