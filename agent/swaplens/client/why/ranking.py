"""Which incident to explain, and which to list first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from swaplens.client.selection import latest, oldest_first
from swaplens.client.why.accounts import Account
from swaplens.client.why.window import Period, period_of
from swaplens.model.incidents.schema import Cause, MemoryIncident
from swaplens.model.thresholds import RECENT_SECONDS

FATAL: tuple[Cause, ...] = ("eviction", "oom_kill", "cuda_oom")
_GRAVEST_FIRST = (*FATAL, "swap_thrash", "file_thrash", "node_pressure", "shm_full", "throttled")


@dataclass(frozen=True, eq=False)
class Sighting:
    """An incident, and the account that tells of it."""

    incident: MemoryIncident
    account: Account

    @property
    def period(self) -> Period:
        return period_of(self.incident, self.account.now)


class Trouble(NamedTuple):
    """All the incidents of one subject and one cause."""

    last: Sighting
    times: int


def sightings(accounts: Iterable[Account]) -> list[Sighting]:
    """Oldest first."""
    found = (Sighting(each, account) for account in accounts for each in account.incidents)
    return sorted(found, key=lambda each: each.period.start)


def worst_first(found: Iterable[Sighting]) -> list[Trouble]:
    """What lasts or is news comes first. Then the graver cause, and then the later time."""
    groups = defaultdict(list)
    for each in found:
        incident = each.incident
        groups[incident.subject, incident.cause, incident.node].append(each)

    def rank(trouble: Trouble) -> tuple[bool, int, float]:
        last, end = trouble.last, trouble.last.period.end
        is_old = end < min(last.account.now, last.account.asked.end) - RECENT_SECONDS
        return is_old, _GRAVEST_FIRST.index(last.incident.cause), -end

    troubles = (Trouble(max(g, key=lambda each: each.period.end), len(g)) for g in groups.values())
    return sorted(troubles, key=rank)


def most_telling(found: Sequence[Sighting], *, is_about_a_moment: bool) -> Sighting:
    """The latest, or the nearest to the moment. A death beats the episode that led up to it."""

    def distance(each: Sighting) -> tuple[float, float]:
        asked, period = each.account.asked, each.period
        if not is_about_a_moment:
            return -period.end, -period.start
        moment = (asked.start + asked.end) / 2
        return max(period.start - moment, moment - period.end, 0), -period.start

    nearest = min(reversed(found), key=distance)
    if nearest.incident.cause in FATAL:
        deaths = [each for each in found if each.period.end <= nearest.period.end]
    else:
        end = min(nearest.period.end, nearest.account.asked.end)
        around = Period(max(nearest.period.start, end - RECENT_SECONDS), end + 60)
        deaths = [each for each in found if around.overlaps(each.period)]
    if not (deaths := [each for each in deaths if each.incident.cause in FATAL]):
        return nearest
    chosen = latest(oldest_first(each.incident for each in deaths))
    return next(each for each in deaths if each.incident is chosen)
