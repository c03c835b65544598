"""Parsers for the text of cgroup and /proc files. They raise ValueError on a malformed one."""

import math

from swaplens.model.readings import Stat


def parse_count(text: bytes) -> int:
    count = int(text)
    if not 0 <= count < 1 << 63:
        raise ValueError(f"{count} is out of range")
    return count


def parse_limit(text: bytes) -> float:
    return math.inf if text.rstrip() == b"max" else parse_count(text)


def parse_keyed(text: bytes, keys: tuple[bytes, ...]) -> list[int | None]:
    """The values of these keys in lines of `key value`. An unfinished last line is left out."""
    words = text[: text.rfind(b"\n") + 1].split()
    if not words or len(words) % 2:
        raise ValueError("not lines of a key and a value")
    found = dict(zip(words[::2], words[1::2], strict=True))
    return [int(found[key]) if key in found else None for key in keys]


def parse_pressure(text: bytes) -> tuple[float | None, float | None]:
    """Seconds in which some, and all, tasks were stalled."""
    totals = {line[:4]: int(line.rpartition(b"total=")[2]) / 1e6 for line in text.split(b"\n")[:-1]}
    if not totals:
        raise ValueError("no whole line")
    return totals.get(b"some"), totals.get(b"full")


SWAP_TRAFFIC_KEYS = (b"pswpin", b"zswpin", b"pswpout", b"zswpout")
_STAT_KEYS = (
    *(b"anon", b"file", b"shmem", b"kernel", b"swapcached", b"inactive_file", b"unevictable"),
    *(b"pgmajfault", b"workingset_refault_file", b"workingset_refault_anon", *SWAP_TRAFFIC_KEYS),
)


def swap_bytes(device_pages: int | None, zswap_pages: int | None, page_size: int) -> int | None:
    return None if device_pages is None else (device_pages + (zswap_pages or 0)) * page_size


def parse_stat(text: bytes, page_size: int) -> Stat:
    values = parse_keyed(text, _STAT_KEYS)
    file_refault, anon_refault, read, zswap_read, written, zswap_written = values[-6:]
    if read is None:
        read, zswap_read = anon_refault, None  # Refaults already include zswap.
    values[-6:] = (
        None if file_refault is None else file_refault * page_size,
        swap_bytes(read, zswap_read, page_size),
        swap_bytes(written, zswap_written, page_size),
    )
    return Stat(*values)
