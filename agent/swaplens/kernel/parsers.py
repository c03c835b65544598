"""Parsers for the text of cgroup and /proc files. They raise ValueError on a malformed one.

The formats are in the kernel's Documentation/admin-guide/cgroup-v2.rst and accounting/psi.rst.
"""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec import DecodeError, Struct, json

from swaplens.model.readings import Stat

Keyed = TypeVar("Keyed", bound=Struct)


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
def keyed_parser(kind: type[Keyed]) -> Callable[[bytes], Keyed]:
    """Fills the fields of `kind` from lines of `key value`, and skips the other keys.

    The lines are respelled as a JSON object, which decodes in half the time that a split takes.
    """
    decode = json.Decoder(kind).decode

    def parse(text: bytes) -> Keyed:
        lines = text.rpartition(b"\n")[0]  # An unfinished last line may be cut short.
        try:
            return decode(b'{"%b}' % lines.replace(b" ", b'":').replace(b"\n", b',"'))
        except (DecodeError, RecursionError) as error:
            raise ValueError("not lines of a key and a value") from error

    return parse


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


class SwapTraffic(Struct, gc=False):
    """Counts of pages, under the same names in memory.stat and /proc/vmstat."""

    pswpin: int | None = None
    pswpout: int | None = None
    zswpin: int = 0
    zswpout: int = 0
    zswpwb: int = 0

    @property
    def pages_in(self) -> int | None:
        return None if self.pswpin is None else self.pswpin + self.zswpin

    @property
    def pages_out(self) -> int | None:
        """A page that zswap writes back to the device left RAM once, but is in both counts."""
        return None if self.pswpout is None else self.pswpout + max(self.zswpout - self.zswpwb, 0)


def in_bytes(pages: int | None, page_size: int) -> int | None:
    return None if pages is None else pages * page_size


class _StatKeys(SwapTraffic):
    anon: int | None = None
    file: int | None = None
    shmem: int | None = None
    kernel: int | None = None
    sock: int | None = None
    swapcached: int | None = None
    active_file: int | None = None
    inactive_file: int | None = None
    unevictable: int | None = None
    file_mapped: int | None = None
    zswap: int | None = None
    hugetlb: int | None = None
    pgmajfault: int | None = None
    pgsteal: int | None = None
    pgsteal_direct: int | None = None
    workingset_refault_file: int | None = None
    workingset_refault_anon: int | None = None
    slab: int | None = None
    slab_reclaimable: int | None = None
    slab_unreclaimable: int | None = None
    kernel_stack: int | None = None
    pagetables: int | None = None
    percpu: int | None = None


_parse_stat_keys = keyed_parser(_StatKeys)


# anon 36700160
# file 157286400
# workingset_refault_file 61440
def parse_stat(text: bytes, page_size: int) -> Stat:
    """Sizes are in bytes, and events in pages."""
    values = _parse_stat_keys(text)
    swap_in = values.pages_in
    if swap_in is None:  # Before Linux 6.13. These refaults include zswap's.
        swap_in = values.workingset_refault_anon
    return Stat(
        anon=values.anon,
        file=values.file,
        shmem=values.shmem,
        kernel=_kernel_from_parts(values) if values.kernel is None else values.kernel,
        sock=values.sock,
        swapcached=values.swapcached,
        active_file=values.active_file,
        inactive_file=values.inactive_file,
        unevictable=values.unevictable,
        file_mapped=values.file_mapped,
        slab_reclaimable=values.slab_reclaimable,
        zswap=values.zswap,
        hugetlb=values.hugetlb,
        major_faults=values.pgmajfault,
        file_refault=in_bytes(values.workingset_refault_file, page_size),
        reclaimed=in_bytes(values.pgsteal_direct, page_size),
        stolen=in_bytes(values.pgsteal, page_size),
        swap_in=in_bytes(swap_in, page_size),
        swap_out=in_bytes(values.pages_out, page_size),
    )


def _kernel_from_parts(values: _StatKeys) -> int | None:
    """Before Linux 5.18 there is no key for the whole."""
    halves = values.slab_reclaimable, values.slab_unreclaimable
    slab = halves if values.slab is None else (values.slab,)
    parts = (*slab, values.kernel_stack, values.pagetables, values.percpu)
    known = [part for part in parts if part is not None]
    return sum(known) if known else None
