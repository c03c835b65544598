"""Reads the memory files of cgroups, one file across many cgroups at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from msgspec import structs

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_tree import MOUNT, is_cgroup_v1
from swaplens.kernel.parsers import (
    KeyedParser,
    parse_count,
    parse_limit,
    parse_pressure,
    parse_stat,
)
from swaplens.model.readings import Events, Reading, Stat

Parsed = TypeVar("Parsed")

_FAST_SIZE = 32  # The host gives such small reads first call on its descriptors.
_SHORT_FILE_SIZE = 400
_STAT_SIZE = 8192
_parse_events = KeyedParser(b"oom_kill", b"oom_group_kill", b"oom", b"high", b"max")
_parse_own_oom = KeyedParser(b"oom")
_parse_swap_events = lru_cache(maxsize=256)(KeyedParser(b"max", b"fail"))


def files(paths: Iterable[str], name: str) -> list[str]:
    return [f"{MOUNT}{path}/{name}" for path in paths]


class _FileNames(dict[str, str]):
    """One file's path by cgroup. Building and hashing these anew costs as much as reading them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, path: str) -> str:
        (self[path],) = files([path], self._name)
        return self[path]


class CgroupFiles:
    def __init__(self, host: Host, health: Health) -> None:
        self._host = host
        self._health = health
        self._parse_stat = partial(parse_stat, page_size=host.page_size)
        self._names: dict[str, _FileNames] = {}
        self._event_texts: dict[str, bytes] = {}
        self.events: dict[str, Events] = {}

    def problem(self) -> str | None:
        """Why this node has no cgroup v2 memory files, if it has none."""
        if is_cgroup_v1(self._host):
            return "the node uses cgroup v1, so containers, pods and units have no figures"
        if (controllers := self._once("", "cgroup.controllers", bytes.split)) is None:
            return None if self._host.stamp(MOUNT) else f"there is no {MOUNT} in the host root"
        if b"memory" not in controllers:
            return "cgroup v2 has no memory controller, so containers have no figures"
        return None

    def usage_and_swap(self, paths: Sequence[str]) -> list[int | None]:
        """The fast pass: every cgroup's usage, then every cgroup's swap."""
        usage = self._counts(paths, "memory.current", _FAST_SIZE)
        return [*usage, *self._counts(paths, "memory.swap.current", _FAST_SIZE)]

    def _counts(
        self, paths: Sequence[str], name: str, size: int = _SHORT_FILE_SIZE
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

    def kills_as_group(self, path: str) -> bool:
        return any(
            self._once(p, "memory.oom.group", parse_count) for p in (path, f"{path}/container")
        )

    def read_events(self, paths: Sequence[str]) -> bool:
        """Update `events` in this order, and say whether an OOM counter moved."""
        moved = False
        texts = self._host.read_held(
            self._files(paths, "memory.events"), _SHORT_FILE_SIZE, self._unreadable
        )
        for path, text in zip(paths, texts, strict=True):
            if text is None:
                moved |= self.forget(path)
            elif text != self._event_texts.get(path) and (new := self._events(path, text)):
                old = self.events.get(path, Events(0, new.oom_group_kill, 0))
                moved |= _oom_counts(new) != _oom_counts(old)
                self._event_texts[path], self.events[path] = text, new
        return moved

    def forget(self, path: str) -> bool:
        for names in self._names.values():
            names.pop(path, None)
        self._event_texts.pop(path, None)
        return self.events.pop(path, None) is not None

    def _events(self, path: str, text: bytes) -> Events | None:
        """None for a file that is empty or cut short: that is no news, not a count of 0."""
        (values,) = self._parse_each(files([path], "memory.events"), [text], _parse_events)
        kills, groups, ooms, high, at_max = values or [None] * 5
        old = self.events.get(path)
        if kills is None or (old and old.oom_group_kill is not None and groups is None):
            return None
        if old and (old.oom_kill, old.oom_group_kill, old.oom) == (kills, groups, ooms):
            return structs.replace(old, high=high, max=at_max)
        own_oom: int | None = 0
        if ooms:
            local = self._once(path, "memory.events.local", _parse_own_oom)
            own_oom = local[0] if local else None
        return Events(kills, groups, ooms, own_oom, high, at_max)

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

    def _files(self, paths: Sequence[str], name: str) -> list[str]:
        if name not in self._names:
            self._names[name] = _FileNames(name)
        return list(map(self._names[name].__getitem__, paths))

    def _column(
        self,
        paths: Sequence[str],
        name: str,
        parse: Callable[[bytes], Parsed],
        size: int = _SHORT_FILE_SIZE,
    ) -> list[Parsed | None]:
        named = self._files(paths, name)
        return self._parse_each(named, self._host.read_held(named, size, self._unreadable), parse)

    def _once(self, path: str, name: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        named = files([path], name)
        try:
            return self._parse_each(named, [self._host.read(named[0])], parse)[0]
        except OSError as error:
            self._unreadable(named[0], error)
            return None

    def _parse_each(
        self, named: Sequence[str], texts: Sequence[bytes | None], parse: Callable[[bytes], Parsed]
    ) -> list[Parsed | None]:
        values: list[Parsed | None] = []
        for file, text in zip(named, texts, strict=True):
            try:
                values.append(None if text is None else parse(text))
            except (ValueError, OverflowError):
                values.append(None)
                self._health.stumbled(f"{file} is malformed", file.rpartition("/")[2])
        return values

    def _unreadable(self, file: str, error: OSError) -> None:
        self._health.stumbled(f"cannot read {file}: {error.strerror}", file.rpartition("/")[2])


def _split(
    pairs: Sequence[Sequence[Parsed] | None],
) -> tuple[list[Parsed | None], list[Parsed | None]]:
    return [p[0] if p else None for p in pairs], [p[1] if p else None for p in pairs]


def _oom_counts(events: Events) -> tuple[int, int, int]:
    return events.oom_kill, events.oom_group_kill or 0, events.oom or 0


def _least(outer: float | None, inner: float | None) -> float | None:
    return outer if inner is None else inner if outer is None else min(outer, inner)
