"""Whose limit was hit, told from the `oom` counters where the log does not say."""

from collections.abc import Mapping
from typing import Literal

from swaplens.model.identity.layout import Layout, lineage, parent
from swaplens.model.oom.ledger import Kill
from swaplens.model.readings import Events

# "below": in a cgroup that is gone, which for a pod is its own limit or its container's.
Domain = Literal["container", "pod", "pods", "unit", "group", "node", "below"]

_SECONDS_BEFORE_KILL = 3.0
_INSIDE: dict[str, Domain] = {"container": "container", "pod": "container", "pods": "below"}


class LimitHits:
    def __init__(self) -> None:
        self._events: Mapping[str, Events] = {}
        self._is_first = True
        self._own: dict[str, float] = {}  # When each cgroup last hit its own limit.
        self._below: dict[str, float] = {}  # When a child that is gone did.

    def follow(self, now: float, events: Mapping[str, Events]) -> None:
        own, below = _rises(self._events, events)
        for times, risen in ((self._own, own), (self._below, below)):
            for path in [p for p, t in times.items() if abs(now - t) > 2 * _SECONDS_BEFORE_KILL]:
                del times[path]
            if not self._is_first:
                times.update(dict.fromkeys(risen, now))
        self._events, self._is_first = events, False

    def domain(self, kill: Kill, layout: Layout, is_fresh: bool) -> Domain | None:
        """None where the counters leave a doubt."""
        chain = [path for path in lineage(kill.booked_at) if path]
        living = [path for path in chain if path in self._events]
        if not living or any(self._events[path].own_oom is None for path in living):
            return None
        keeper = self._events[living[0]]
        if is_fresh:
            start = (kill.time or kill.seen) - _SECONDS_BEFORE_KILL
            own = {path for path, time in self._own.items() if time >= start}
            below = {path for path, time in self._below.items() if time >= start}
        else:
            own, below = _rises({}, self._events)
        domains: set[Domain] = {layout.locate(path).kind for path in chain if path in own}
        if living[0] in below:
            domains.add(_INSIDE.get(layout.locate(living[0]).kind, "unit"))
        if not domains:
            return "node" if keeper.oom_kill else None
        # Totals cannot say which of several old kills a limit caused.
        is_only_kill = kill.booked.kills == keeper.oom_kill
        return domains.pop() if len(domains) == 1 and (is_fresh or is_only_kill) else None


def _rises(before: Mapping[str, Events], now: Mapping[str, Events]) -> tuple[set[str], set[str]]:
    """The cgroups whose own limit was hit, and those with a hit that no living child shows."""
    own = set()
    unexplained: dict[str, int] = {}
    for path, new in now.items():
        if new.oom:
            old = before.get(path, Events(0))
            rise, own_rise = new.oom - (old.oom or 0), (new.own_oom or 0) - (old.own_oom or 0)
            if own_rise > 0:
                own.add(path)
            unexplained[path] = unexplained.get(path, 0) + rise - own_rise
            unexplained[parent(path)] = unexplained.get(parent(path), 0) - rise
    return own, {path for path, rise in unexplained.items() if rise > 0}
