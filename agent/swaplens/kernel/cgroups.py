"""Reads the memory files of cgroups, one file across many cgroups at a time."""

from collections.abc import Sequence
from functools import lru_cache, partial

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import SHORT_FILE_SIZE, CgroupReader, Parsed
from swaplens.kernel.parsers import (
    KeyedParser,
    parse_count,
    parse_limit,
    parse_pressure,
    parse_stat,
)
from swaplens.model.readings import Reading, Stat

_FAST_SIZE = 32  # Files read every second may use the reserved quarter of the descriptors.
_STAT_SIZE = 8192
_parse_swap_events = lru_cache(maxsize=256)(KeyedParser(b"max", b"fail"))


class CgroupFiles(CgroupReader):
    def __init__(self, host: Host, health: Health) -> None:
        super().__init__(host, health)
        self.page_size = host.page_size
        self._parse_stat = partial(parse_stat, page_size=host.page_size)

    def usage_and_swap(self, paths: Sequence[str]) -> list[int | None]:
        """The fast pass: every cgroup's usage, then every cgroup's swap."""
        usage = self._counts(paths, "memory.current", _FAST_SIZE)
        return [*usage, *self._counts(paths, "memory.swap.current", _FAST_SIZE)]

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
        """What pods need."""
        refusals = self._column(paths, "memory.swap.events", _parse_swap_events)
        return [
            Reading(usage, swap, limit, swap_max_events=refused[0] if refused else None)
            for usage, swap, limit, refused in zip(
                *self._total_columns(paths), refusals, strict=True
            )
        ]

    def units(self, paths: Sequence[str]) -> list[Reading]:
        swap_limits = self._column(paths, "memory.swap.max", parse_limit)
        return [
            Reading(usage, swap, limit, swap_limit, stat=stat)
            for usage, swap, limit, swap_limit, stat in zip(
                *self._total_columns(paths), swap_limits, self._stats(paths), strict=True
            )
        ]

    def containers(self, paths: Sequence[str]) -> list[Reading]:
        usage, swap, limits = self._total_columns(paths)
        swap_limits = self._column(paths, "memory.swap.max", parse_limit)
        for index, path in enumerate(paths):
            if "/crio-" in path:  # crun puts the limits on a child.
                for column, name in ((limits, "memory.max"), (swap_limits, "memory.swap.max")):
                    inner = self._once(f"{path}/container", name, parse_limit)
                    column[index] = _least(column[index], inner)
        peaks = self._counts(paths, "memory.swap.peak")
        refusals = _split(self._column(paths, "memory.swap.events", _parse_swap_events))
        stalls = _split(self._column(paths, "memory.pressure", parse_pressure))
        columns = (usage, swap, limits, swap_limits, peaks, *refusals, self._stats(paths), *stalls)
        return list(map(Reading, *columns))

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

    def _stats(self, paths: Sequence[str]) -> list[Stat]:
        stats = self._column(paths, "memory.stat", self._parse_stat, _STAT_SIZE)
        return [stat or Stat() for stat in stats]


def _split(
    pairs: Sequence[Sequence[Parsed] | None],
) -> tuple[list[Parsed | None], list[Parsed | None]]:
    return [p[0] if p else None for p in pairs], [p[1] if p else None for p in pairs]


def _least(outer: float | None, inner: float | None) -> float | None:
    return outer if inner is None else inner if outer is None else min(outer, inner)
