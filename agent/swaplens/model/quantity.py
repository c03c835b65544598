"""Kubernetes resource quantities."""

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
