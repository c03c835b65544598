"""Parsers for the text of cgroup and /proc files. They raise ValueError on a malformed one."""

import math
import re
from functools import lru_cache

from swaplens.model.readings import Stat

_PRESSURE = re.compile(rb"some .* total=(\d{1,20})\n(?:full .* total=(\d{1,20})\n)?")


def parse_count(text: bytes) -> int:
    count = int(text)
    if not 0 <= count < 1 << 63:
        raise ValueError(f"{count} is out of range")
    return count


@lru_cache(maxsize=256)  # Limits seldom change.
def parse_limit(text: bytes) -> float:
    return math.inf if text.rstrip() == b"max" else parse_count(text)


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


def parse_pressure(text: bytes) -> tuple[float | None, float | None]:
    """Seconds in which some, and all, tasks were stalled."""
    if not (match := _PRESSURE.match(text)):
        raise ValueError("no whole line")
    some, full = match.groups()
    return int(some) / 1e6, None if full is None else int(full) / 1e6


SWAP_TRAFFIC_KEYS = (b"pswpin", b"zswpin", b"pswpout", b"zswpout")
_parse_stat_keys = KeyedParser(
    *(b"anon", b"file", b"shmem", b"kernel", b"swapcached", b"inactive_file", b"unevictable"),
    *(b"pgmajfault", b"workingset_refault_file", b"workingset_refault_anon", *SWAP_TRAFFIC_KEYS),
)


def swap_bytes(device_pages: int | None, zswap_pages: int | None, page_size: int) -> int | None:
    return None if device_pages is None else (device_pages + (zswap_pages or 0)) * page_size


def parse_stat(text: bytes, page_size: int) -> Stat:
    values = _parse_stat_keys(text)
    file_refault, anon_refault, read, zswap_read, written, zswap_written = values[-6:]
    if read is None:
        read, zswap_read = anon_refault, None  # Refaults already include zswap.
    values[-6:] = (
        None if file_refault is None else file_refault * page_size,
        swap_bytes(read, zswap_read, page_size),
        swap_bytes(written, zswap_written, page_size),
    )
    return Stat(*values)
