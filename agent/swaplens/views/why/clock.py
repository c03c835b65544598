"""Clock times, in the reader's zone and with its name."""

import math
from datetime import UTC, datetime

from swaplens.client.why.window import Period


def _local(time: float) -> datetime:
    try:
        return datetime.fromtimestamp(time, UTC).astimezone()
    except (ValueError, OverflowError, OSError):  # Windows has no local time before 1970.
        return datetime.fromtimestamp(0, UTC)


def time_of_day(time: float) -> str:
    return f"{_local(time):%H:%M:%S}"


def moment(time: float) -> str:
    return f"{_local(time):%Y-%m-%d %H:%M:%S %Z}"


def short_moment(time: float, now: float) -> str:
    """With no date on the reader's own today, which a recording's seldom is."""
    local = _local(time)
    is_today = local.date() == _local(now).date() == datetime.now().date()
    return f"{local:%H:%M:%S %Z}" if is_today else f"{local:%b %d %H:%M %Z}"


def from_to(period: Period) -> str:
    if math.isinf(period.end):
        return f"since {moment(period.start)}"
    start, end = _local(period.start), _local(period.end)
    if (start.date(), start.tzname()) == (end.date(), end.tzname()):
        return f"from {start:%Y-%m-%d %H:%M:%S} to {end:%H:%M:%S %Z}"
    return f"from {moment(period.start)} to {moment(period.end)}"
