"""Kubernetes resource quantities, and durations."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_SUFFIXES = {
    **{s: Fraction(1024) ** n for n, s in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)},
    **{s: Fraction(1000) ** n for n, s in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)},
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,40}\.?\d{0,40}|\.\d{1,40}))(?:([eE][+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE])?)",
    re.ASCII,
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"\d{1,9}(\.\d{1,9})?|(\d{1,9}(\.\d{1,9})?[smhdw]){1,5}", re.ASCII)


def parse_quantity(quantity: str | int | float) -> Fraction:
    """The exact value. `kubernetes.utils` has a parser too, but importing it costs 20 MiB."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 512Mi, 1.5Gi or 2e9")
    number, exponent, suffix = match.groups("")
    return Fraction(number + exponent) * _SUFFIXES[suffix]


@lru_cache(maxsize=512)
def parse_bytes(quantity: str | int | float) -> int:
    """Whole bytes, rounded up as Kubernetes does."""
    return math.ceil(parse_quantity(quantity))


def parse_duration(text: str) -> float:
    """Seconds, from text such as 90, 1m30s, 1.5h or 7d."""
    if not _DURATION.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 1m30s, 48h or 7d")
    parts = re.findall(r"([\d.]+)(\D?)", text)
    seconds: float = sum(float(count) * _SECONDS[unit or "s"] for count, unit in parts)
    return int(seconds) if seconds.is_integer() else seconds
