"""The time that --since and --at ask about."""

import math
import re
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import NamedTuple

from swaplens.api.incident_query import span_of
from swaplens.model.incidents.schema import MemoryIncident
from swaplens.model.quantity import parse_duration

AROUND_SECONDS = 300  # A page comes some minutes after its cause.

# 3:12, 03:12:40, 03:12Z, 03:12 UTC, 03:12+02:00, 2027-01-02 03:12, 2027-01-02T03:12:40Z
_CLOCK = re.compile(r"\d\d?:\d\d.*", re.ASCII)
_UTC = re.compile(r" ?(?:UTC|GMT|Z)$", re.IGNORECASE)

When = datetime | time | timedelta  # A timedelta is that long ago.


class Period(NamedTuple):
    start: float = -math.inf
    end: float = math.inf

    def overlaps(self, other: "Period") -> bool:
        return self.start <= other.end and other.start <= self.end


def parse_when(text: str) -> When:
    """Raises ValueError. A time without a zone is local."""
    plain = re.sub(r" (?=[+-]\d)", "", _UTC.sub("+00:00", text.strip()))
    with suppress(ValueError, OverflowError, OSError):
        if _CLOCK.fullmatch(plain):
            return time.fromisoformat(plain if plain[2] == ":" else f"0{plain}")
        if "-" in plain:
            return datetime.fromisoformat(plain).astimezone()
        if not plain.isdigit() and (ago := timedelta(seconds=parse_duration(plain))).days < 3650:
            return ago
    raise ValueError(f"{text!r} is not a time such as 03:12, 03:12Z, '2027-01-02 03:12' or 2h")


def resolved(when: When, now: float) -> float:
    """A time of day is the latest such time. `now` is the source's, which a capture has too."""
    if isinstance(when, timedelta):
        return now - when.total_seconds()
    if isinstance(when, datetime):
        return when.timestamp()
    today = datetime.fromtimestamp(now, when.tzinfo).date()
    moments = (datetime.combine(today - timedelta(days=back), when).timestamp() for back in (0, 1))
    # An agent's clock may be a little behind that of whoever reads the page.
    return next(moment for moment in moments if moment <= now + AROUND_SECONDS)


class Window(NamedTuple):
    since: When | None = None
    at: When | None = None

    def period(self, now: float) -> Period:
        if self.at is not None:
            middle = resolved(self.at, now)
            return Period(middle - AROUND_SECONDS, middle + AROUND_SECONDS)
        return Period() if self.since is None else Period(resolved(self.since, now))


def period_of(incident: MemoryIncident, now: float) -> Period:
    return Period(*span_of(incident, now))
