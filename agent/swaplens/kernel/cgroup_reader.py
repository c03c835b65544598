"""Reads one file across many cgroups at a time, and reports those that are bad."""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import TypeVar

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_tree import MOUNT

Parsed = TypeVar("Parsed")

SHORT_FILE_SIZE = 400


def files(paths: Iterable[str], name: str) -> list[str]:
    return [f"{MOUNT}{path}/{name}" for path in paths]


class _FileNames(dict[str, str]):
    """One file's path by cgroup. Building and hashing these anew costs as much as reading them."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __missing__(self, path: str) -> str:
        (self[path],) = files([path], self._name)
        return self[path]


class CgroupReader:
    def __init__(self, host: Host, health: Health) -> None:
        self._host = host
        self._health = health
        self._names: dict[str, _FileNames] = {}

    def forget(self, path: str) -> None:
        for names in self._names.values():
            names.pop(path, None)

    def _files(self, paths: Sequence[str], name: str) -> list[str]:
        if name not in self._names:
            self._names[name] = _FileNames(name)
        return list(map(self._names[name].__getitem__, paths))

    def _column(
        self,
        paths: Sequence[str],
        name: str,
        parse: Callable[[bytes], Parsed],
        size: int = SHORT_FILE_SIZE,
    ) -> list[Parsed | None]:
        named = self._files(paths, name)
        return self._parse_each(named, self._host.read_held(named, size, self._unreadable), parse)

    def _once(self, path: str, name: str, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        (file,) = files([path], name)
        try:
            return self._parse(file, self._host.read(file), parse)
        except OSError as error:
            self._unreadable(file, error)
            return None

    def _parse_each(
        self, named: Sequence[str], texts: Sequence[bytes | None], parse: Callable[[bytes], Parsed]
    ) -> list[Parsed | None]:
        return list(map(self._parse, named, texts, repeat(parse)))

    def _parse(
        self, file: str, text: bytes | None, parse: Callable[[bytes], Parsed]
    ) -> Parsed | None:
        try:
            return None if text is None else parse(text)
        except (ValueError, OverflowError):
            self._health.stumbled(f"{file} is malformed", file.rpartition("/")[2])
            return None

    def _unreadable(self, file: str, error: OSError) -> None:
        self._health.stumbled(f"cannot read {file}: {error.strerror}", file.rpartition("/")[2])
