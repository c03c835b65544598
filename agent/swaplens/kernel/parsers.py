"""Parsers for the text of cgroup and /proc files. They raise ValueError on a malformed one.

The formats are in the kernel's Documentation/admin-guide/cgroup-v2.rst and accounting/psi.rst.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from swaplens.model.readings import Stat


# 1048576
def parse_count(text: bytes) -> int:
    count = int(text)
    if not 0 <= count < 1 << 63:
        raise ValueError(f"{count} is out of range")
    return count


# max
@lru_cache(maxsize=256)  # Limits seldom change.
def parse_limit(text: bytes) -> float:
    return math.inf if text.rstrip() == b"max" else parse_count(text)


# high 0
# max 12
class KeyedParser:
    """Gives the values of some keys from lines of `key value`, and None for an absent key."""

    def __init__(self, *keys: bytes) -> None:
        self._wanted = keys
        # A kernel prints its keys in one order, so where they stand is found only once.
        self._layout: tuple[list[bytes], list[int | None]] = ([], [])

    def __call__(self, text: bytes) -> list[int | None]:
        words = text[: text.rfind(b"\n") + 1].split()  # An unfinished last line may be cut short.
        if not words or len(words) % 2:
            raise ValueError("not lines of a key and a value")
        keys, places = self._layout
        if words[::2] != keys:
            keys = words[::2]
            places = [2 * keys.index(key) + 1 if key in keys else None for key in self._wanted]
            self._layout = (keys, places)
        return [place and int(words[place]) for place in places]


class NamedParser:
    """As `KeyedParser`, but gives the values by key."""

    def __init__(self, keys: str) -> None:
        self._keys = keys.split()
        self._parse = KeyedParser(*keys.encode().split())

    def __call__(self, text: bytes) -> dict[str, int | None]:
        return dict(zip(self._keys, self._parse(text), strict=True))


# some avg10=0.00 avg60=0.12 avg300=0.05 total=2500000
# full avg10=0.00 avg60=0.06 avg300=0.02 total=1250000
_PRESSURE = re.compile(
    rb"some .* total=(?P<some>\d{1,20})\n(?:full .* total=(?P<full>\d{1,20})\n)?"
)


class Pressure(NamedTuple):
    """Seconds in which some, and all, tasks were stalled."""

    some: float | None = None
    full: float | None = None


def parse_pressure(text: bytes) -> Pressure:
    if not (match := _PRESSURE.match(text)):
        raise ValueError("no whole line")
    return Pressure(int(match["some"]) / 1e6, int(match["full"]) / 1e6 if match["full"] else None)


# Counts of pages, under the same names in memory.stat and /proc/vmstat.
SWAP_TRAFFIC_KEYS = "pswpin pswpout zswpin zswpout zswpwb"
Counts = Mapping[str, int | None]


def pages_swapped_in(counts: Counts) -> int | None:
    return None if counts["pswpin"] is None else counts["pswpin"] + (counts["zswpin"] or 0)


def pages_swapped_out(counts: Counts) -> int | None:
    """A page that zswap writes back to the device left RAM once, but is in both counts."""
    if counts["pswpout"] is None:
        return None
    return counts["pswpout"] + max((counts["zswpout"] or 0) - (counts["zswpwb"] or 0), 0)


def in_bytes(pages: int | None, page_size: int) -> int | None:
    return None if pages is None else pages * page_size


_parse_stat_keys = NamedParser(
    f"""anon file shmem kernel sock swapcached active_file inactive_file unevictable file_mapped
    zswap hugetlb pgmajfault pgsteal pgsteal_direct workingset_refault_file workingset_refault_anon
    slab slab_reclaimable slab_unreclaimable kernel_stack pagetables percpu {SWAP_TRAFFIC_KEYS}"""
)


# anon 36700160
# file 157286400
# workingset_refault_file 61440
def parse_stat(text: bytes, page_size: int) -> Stat:
    """Sizes are in bytes, and events in pages."""
    values = _parse_stat_keys(text)
    swap_in = pages_swapped_in(values)
    if swap_in is None:  # Before Linux 6.13. These refaults include zswap's.
        swap_in = values["workingset_refault_anon"]
    return Stat(
        anon=values["anon"],
        file=values["file"],
        shmem=values["shmem"],
        kernel=_kernel_from_parts(values) if values["kernel"] is None else values["kernel"],
        sock=values["sock"],
        swapcached=values["swapcached"],
        active_file=values["active_file"],
        inactive_file=values["inactive_file"],
        unevictable=values["unevictable"],
        file_mapped=values["file_mapped"],
        slab_reclaimable=values["slab_reclaimable"],
        zswap=values["zswap"],
        hugetlb=values["hugetlb"],
        major_faults=values["pgmajfault"],
        file_refault=in_bytes(values["workingset_refault_file"], page_size),
        reclaimed=in_bytes(values["pgsteal_direct"], page_size),
        stolen=in_bytes(values["pgsteal"], page_size),
        swap_in=in_bytes(swap_in, page_size),
        swap_out=in_bytes(pages_swapped_out(values), page_size),
    )


def _kernel_from_parts(values: Counts) -> int | None:
    """Before Linux 5.18 there is no key for the whole."""
    halves = values["slab_reclaimable"], values["slab_unreclaimable"]
    slab = halves if values["slab"] is None else (values["slab"],)
    parts = (*slab, values["kernel_stack"], values["pagetables"], values["percpu"])
    known = [part for part in parts if part is not None]
    return sum(known) if known else None
