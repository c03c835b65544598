"""Reads the memory files of cgroups, one file across many cgroups at a time."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import SHORT_FILE_SIZE, CgroupReader
from swaplens.kernel.parsers import (
    NamedParser,
    Pressure,
    parse_count,
    parse_limit,
    parse_pressure,
    parse_stat,
)
from swaplens.model.readings import Reading, Stat

_FAST_SIZE = 32  # Files read every second may use the reserved quarter of the descriptors.
_STAT_SIZE = 8192
_READ_TOGETHER = 8
_parse_swap_events = lru_cache(maxsize=256)(NamedParser("max fail"))
_NO_PRESSURE = Pressure()


class CgroupFiles(CgroupReader):
    def __init__(self, host: Host, health: Health) -> None:
        super().__init__(host, health)
        self.page_size = host.page_size
        self._parse_stat = partial(parse_stat, page_size=host.page_size)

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
            Reading(usage, swap, limit, swap_max_events=refused["max"] if refused else None)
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
        limits = self._column(paths, "memory.max", parse_limit)
        swap_limits = self._column(paths, "memory.swap.max", parse_limit)
        for index, path in enumerate(paths):
            # crun puts the limits on a child. Under containerd it shows by what it leaves as the
            # swap limit here: none, or the memory limit.
            if "/crio-" in path or swap_limits[index] in (limits[index], math.inf):
                for column, name in ((limits, "memory.max"), (swap_limits, "memory.swap.max")):
                    inner = self._once(f"{path}/container", name, parse_limit)
                    column[index] = _least(column[index], inner)
        # The peaks come first, so that one that is still growing never seems to have shrunk.
        peaks = self._counts(paths, "memory.peak")
        swap_peaks = self._counts(paths, "memory.swap.peak")
        swaps = self._counts(paths, "memory.swap.current")
        usages, stats = self._usage_and_stats(paths)
        refusals = [r or {} for r in self._column(paths, "memory.swap.events", _parse_swap_events)]
        stalls, io_stalls = (self._stalls(paths, f"{kind}.pressure") for kind in ("memory", "io"))
        return [
            Reading(
                usage=usages[index],
                swap=swaps[index],
                limit=limits[index],
                swap_limit=swap_limits[index],
                swap_peak=swap_peaks[index],
                swap_max_events=refusals[index].get("max"),
                swap_fail_events=refusals[index].get("fail"),
                stat=stats[index],
                stall_some=stalls[index].some,
                stall_full=stalls[index].full,
                io_stall=io_stalls[index].some,
                peak=peaks[index],
            )
            for index in range(len(paths))
        ]

    def _usage_and_stats(self, paths: Sequence[str]) -> tuple[list[int | None], list[Stat]]:
        """Demand is the one less a part of the other, so both must be of one instant."""
        usages: list[int | None] = []
        stats: list[Stat] = []
        for start in range(0, len(paths), _READ_TOGETHER):
            some = paths[start : start + _READ_TOGETHER]
            usages += self._counts(some, "memory.current")
            stats += self.stats(some)
        return usages, stats

    def _stalls(self, paths: Sequence[str], name: str) -> list[Pressure]:
        stalls = self._changed_column(paths, name, parse_pressure)
        return [stall or _NO_PRESSURE for stall in stalls]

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
        stats = self._changed_column(paths, "memory.stat", self._parse_stat, _STAT_SIZE)
        return [stat or Stat() for stat in stats]


def _least(outer: float | None, inner: float | None) -> float | None:
    return outer if inner is None else inner if outer is None else min(outer, inner)
