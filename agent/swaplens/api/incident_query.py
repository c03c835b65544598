"""Which of an agent's incidents a query means."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from swaplens.api.schema.incidents import IncidentQuery, LeftOut
from swaplens.model.incidents.schema import Cause, Culprit, MemoryIncident
from swaplens.model.oom.incident import Incident

_MOST_EARLIER = 20


class Choice(NamedTuple):
    """Incidents, by their places in the list that was chosen from."""

    matching: set[int]
    # Outside the time asked about: the nearest on each side, and the last ones of the pods that
    # match, which tell a crash loop and when a pod was last calm.
    nearest: set[int]
    left_out: LeftOut


class _Match(NamedTuple):
    place: int
    is_own: bool  # If not, the name is that of a culprit.
    trouble: tuple[str, Cause]


def choose(query: IncidentQuery, oldest_first: Iterable[MemoryIncident], now: float) -> Choice:
    """Holds no incident, since a full store is large once it is unpacked."""
    since = -math.inf if query.since is None else query.since
    until = math.inf if query.until is None else query.until
    matches, kills, timeless = [], set(), 0
    before: list[int] = []
    after: list[int] = []
    pods = []
    for place, incident in enumerate(oldest_first):
        start, end = span_of(incident, now)
        is_own = _is_about(incident, query)
        pods.append((incident.namespace, incident.pod))
        if is_own and incident.cause == "oom_kill":
            kills.add(place)
        if since <= end and start <= until:
            if is_own or (query.name and blames(incident, query.name, query.namespace)):
                matches.append(_Match(place, is_own, (incident.subject, incident.cause)))
        elif is_own and incident.time:
            (before if end < since else after).append(place)
        elif is_own:
            timeless += 1
    matching = set(_ranked(matches)[: query.limit])
    victims = {pods[place] for place in matching}
    earlier = [place for place in before if pods[place] in victims]
    nearest = {*earlier[-_MOST_EARLIER:], *before[-1:], *after[:1]}
    left_out = LeftOut(len(matches) - len(matching), len(kills - matching - nearest), timeless)
    return Choice(matching, nearest, left_out)


def _ranked(oldest_first: list[_Match]) -> list[int]:
    """The latest of each trouble comes first, so that a crash loop hides nothing else."""
    later: Counter[tuple[str, Cause]] = Counter()
    ranks = {}
    for match in reversed(oldest_first):
        ranks[match.place] = (not match.is_own, later[match.trouble], -match.place)
        later[match.trouble] += 1
    return sorted(ranks, key=ranks.__getitem__)


def _is_about(incident: MemoryIncident, query: IncidentQuery) -> bool:
    names = names_of(incident) | qualified(incident.namespace, incident.workload)
    return query.namespace in (None, incident.namespace) and query.name in (None, *names)


def span_of(incident: MemoryIncident, now: float) -> tuple[float, float]:
    """A kill of unknown time is from before the agent started, and so in no given window."""
    if incident.time is None:
        return -math.inf, -math.inf
    start = incident.time.timestamp()
    return start, incident.end.timestamp() if incident.end else max(now, start)


def blames(incident: MemoryIncident, name: str, namespace: str | None) -> bool:
    """Whether this pod or service is one of its culprits."""

    def is_meant(culprit: Culprit) -> bool:
        unit = culprit.unit and culprit.unit.removesuffix(".service")
        names = {culprit.unit, unit, *qualified(culprit.namespace, culprit.pod)}
        return name in names and namespace in (None, culprit.namespace)

    return any(map(is_meant, incident.culprits))


def names_of(incident: Incident | MemoryIncident) -> set[str | None]:
    unit = incident.unit and incident.unit.removesuffix(".service")
    own = {incident.id, incident.subject, incident.pod_uid, unit}
    return own | qualified(incident.namespace, incident.pod)


def qualified(namespace: str | None, name: str | None) -> set[str]:
    return {name, f"{namespace}/{name}"} if name else set()


def brief(incident: MemoryIncident) -> MemoryIncident:
    """Enough for a row of a list."""
    return structs.replace(incident, history=None, kill=None, processes=())
