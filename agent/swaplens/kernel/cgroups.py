"""Reads the memory files of cgroups."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

from msgspec import Struct, structs

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import SHORT_FILE_SIZE, CgroupReader
from swaplens.kernel.parsers import (
    Pressure,
    keyed_parser,
    parse_count,
    parse_limit,
    parse_pressure,
    parse_stat,
)
from swaplens.model.readings import Reading, Stat

_FAST_SIZE = 32  # Files read every second may use the reserved quarter of the descriptors.
_STAT_SIZE = 8192
_SWAP_FILES = 2  # The first of a container's files: memory.swap.peak and memory.swap.current.


class _Refusals(Struct, frozen=True):
    """memory.swap.events."""

    max: int | None = None
    fail: int | None = None


_parse_swap_events = lru_cache(maxsize=256)(keyed_parser(_Refusals))
_NO_PRESSURE, _NO_STAT, _NO_REFUSALS = Pressure(), Stat(), _Refusals()


class CgroupFiles(CgroupReader):
    def __init__(self, host: Host, health: Health) -> None:
        super().__init__(host, health)
        self.page_size = host.page_size
        self._parse_stat = partial(parse_stat, page_size=host.page_size)
        # In the order of reading. The peaks come first, so that one that is still growing never
        # seems to have shrunk. Demand is the usage less a part of the stat, so those two adjoin.
        self._container_parsers: dict[str, Callable[[bytes], Any]] = {
            "memory.swap.peak": parse_count,
            "memory.swap.current": parse_count,
            "memory.peak": parse_count,
            "memory.current": parse_count,
            "memory.stat": self._parse_stat,
            "memory.swap.events": _parse_swap_events,
            "memory.pressure": parse_pressure,
            "io.pressure": parse_pressure,
            "memory.max": parse_limit,
            "memory.swap.max": parse_limit,
        }
        self._container_files: dict[str, list[str]] = {}
        self._last: dict[str, tuple[int, Reading]] = {}  # With the hash of the texts behind it.

    def forget(self, path: str) -> None:
        super().forget(path)
        self._container_files.pop(path, None)
        self._last.pop(path, None)

    def usages(self, paths: Sequence[str]) -> Sequence[int | None]:
        return self._counts(paths, "memory.current", _FAST_SIZE)

    def swaps(self, paths: Sequence[str]) -> Sequence[int | None]:
        return self._counts(paths, "memory.swap.current", _FAST_SIZE)

    def _counts(
        self, paths: Sequence[str], name: str, size: int = SHORT_FILE_SIZE
    ) -> Sequence[int | None]:
        count_files = self._files(paths, name)
        texts = self._host.read_held(count_files, size, self._unreadable)
        try:
            counts = list(map(int, texts))  # type: ignore[arg-type]  # None fails like bad text.
            if not counts or (min(counts) >= 0 and max(counts) < 1 << 63):
                return counts
        except (TypeError, ValueError):
            pass
        return self._parse_each(count_files, texts, parse_count)

    def totals(self, paths: Sequence[str]) -> list[Reading]:
        """A pod's files, without its costly memory.stat."""
        refusals = self._column(paths, "memory.swap.events", _parse_swap_events)
        return [
            Reading(usage, swap, limit, swap_max_events=refused.max if refused else None)
            for usage, swap, limit, refused in zip(
                *self._total_columns(paths), refusals, strict=True
            )
        ]

    def units(self, paths: Sequence[str]) -> list[Reading]:
        swap_limits = self._column(paths, "memory.swap.max", parse_limit)
        return [
            Reading(usage=usage, swap=swap, limit=limit, swap_limit=swap_limit, stat=stat)
            for usage, swap, limit, swap_limit, stat in zip(
                *self._total_columns(paths), swap_limits, self.stats(paths), strict=True
            )
        ]

    def containers(self, paths: Sequence[str]) -> list[Reading]:
        """One whose files read as they did last time gets the very same reading."""
        return [self._with_inner_limits(path, self._container(path)) for path in paths]

    def _container(self, path: str) -> Reading:
        parsers = self._container_parsers
        if not (files := self._container_files.get(path)):
            files = self._container_files[path] = [self._files([path], name)[0] for name in parsers]
        last_digest, last = self._last.get(path, (None, None))
        skipped = _files_skipped(last)
        texts = self._host.read_held(files[skipped:], _STAT_SIZE, self._unreadable)
        if last and hash(tuple(texts)) == last_digest:
            return last
        if skipped:
            texts[:0] = self._host.read_held(files[:skipped], _STAT_SIZE, self._unreadable)
        values = list(map(self._parse, files, texts, parsers.values()))
        reading = _container_reading(dict(zip(parsers, values, strict=True)))
        if not any(texts):
            self.forget(path)  # It has gone, and may have been read after the census said so.
        elif values.count(None) == texts.count(None):  # A malformed file is an error each time.
            self._last[path] = (hash(tuple(texts[_files_skipped(reading) :])), reading)
        return reading

    def _with_inner_limits(self, path: str, reading: Reading) -> Reading:
        """crun puts the limits on a child.

        Under containerd it shows by what it leaves as the swap limit here: none, or the memory
        limit.
        """
        if "/crio-" not in path and reading.swap_limit not in (reading.limit, math.inf):
            return reading
        inner = partial(self._once, f"{path}/container", parse=parse_limit)
        limit, swap_limit = inner("memory.max"), inner("memory.swap.max")
        if limit is None and swap_limit is None:
            return reading
        return structs.replace(
            reading,
            limit=_least(reading.limit, limit),
            swap_limit=_least(reading.swap_limit, swap_limit),
        )

    def swap_peak(self, path: str) -> int | None:
        return self._once(path, "memory.swap.peak", parse_count)

    def _total_columns(
        self, paths: Sequence[str]
    ) -> tuple[Sequence[int | None], Sequence[int | None], list[float | None]]:
        return (
            self._counts(paths, "memory.current"),
            self._counts(paths, "memory.swap.current"),
            self._column(paths, "memory.max", parse_limit),
        )

    def stats(self, paths: Sequence[str]) -> list[Stat]:
        stats = self._column(paths, "memory.stat", self._parse_stat, _STAT_SIZE)
        return [stat or _NO_STAT for stat in stats]


def _files_skipped(last: Reading | None) -> int:
    """How many files, from the first, need no reading while the others stay as they were.

    With no entitlement and no swap, a container cannot gain any and leave its memory.stat as it is.
    """
    return _SWAP_FILES if last and last.swap_limit == last.swap == 0 else 0


def _container_reading(by_file: dict[str, Any]) -> Reading:
    refusals = by_file["memory.swap.events"] or _NO_REFUSALS
    stall = by_file["memory.pressure"] or _NO_PRESSURE
    return Reading(
        usage=by_file["memory.current"],
        swap=by_file["memory.swap.current"],
        limit=by_file["memory.max"],
        swap_limit=by_file["memory.swap.max"],
        swap_peak=by_file["memory.swap.peak"],
        swap_max_events=refusals.max,
        swap_fail_events=refusals.fail,
        stat=by_file["memory.stat"] or _NO_STAT,
        stall_some=stall.some,
        stall_full=stall.full,
        io_stall=(by_file["io.pressure"] or _NO_PRESSURE).some,
        peak=by_file["memory.peak"],
    )


def _least(outer: float | None, inner: float | None) -> float | None:
    return outer if inner is None else inner if outer is None else min(outer, inner)
