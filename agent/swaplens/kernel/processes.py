"""Looks into the processes of some cgroups, on a thread of its own.

Reading a process's mappings takes its memory lock, which one that thrashes may hold for seconds.
No path, argument or environment of a process leaves this file.
"""

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from swaplens.background import Background
from swaplens.kernel.cgroup_tree import MOUNT

MAX_PROCESSES = 64  # Of one cgroup. Workers of one server map the same files.
_NOT_CACHE = ("/dev/", "/memfd:", "/SYSV", "/anon_hugepage")  # Devices and shared memory.


class Inspection(Struct, frozen=True):
    """What the processes of one cgroup showed."""

    mapped_files: int | None = None  # Bytes. None where a process may not be looked into.


Inspections = Mapping[str, Inspection]  # By cgroup.


class Inspector(Background):
    """`latest` answers the last `ask`, and is replaced, never changed."""

    def __init__(self, host_root: Path) -> None:
        super().__init__()
        self.latest: Inspections = {}
        self._root = host_root
        self._wanted: Collection[str] = ()
        self._asked = threading.Event()

    def ask(self, cgroups: Collection[str]) -> None:
        self._wanted = cgroups
        self._asked.set()

    def stop(self) -> None:
        super().stop()
        self._asked.set()

    def run(self) -> None:
        while self._asked.wait() and not self.stopped.is_set():
            self._asked.clear()
            self.latest = {cgroup: self._inspect(cgroup) for cgroup in self._wanted}
            self.delivered()

    def _inspect(self, cgroup: str) -> Inspection:
        pids = list(islice(self._pids(cgroup), MAX_PROCESSES))
        return Inspection(mapped_files=self._mapped_files(pids))

    def _pids(self, cgroup: str) -> Iterator[int]:
        # cgroup.procs is "812\n815\n", with 0 for a process outside the reader's PID namespace.
        with suppress(OSError):  # The cgroup may be gone.
            for listing in (self._root / f"{MOUNT}{cgroup}").rglob("cgroup.procs"):
                yield from filter(None, map(int, listing.read_bytes().split()))

    def _mapped_files(self, pids: Collection[int]) -> int | None:
        import psutil

        psutil.PROCFS_PATH = str(self._root / "proc")
        mapped: Counter[str] = Counter()
        sizes: dict[str, int] = {}
        for pid in pids:
            try:
                mappings = psutil.Process(pid).memory_maps()
            except psutil.NoSuchProcess:
                continue
            except (psutil.AccessDenied, OSError):
                return None
            for mapping in mappings:
                if (path := mapping.path).startswith("/") and not path.startswith(_NOT_CACHE):
                    mapped[path] += mapping.size
                    size = self._file_size(pid, path) or mapping.size
                    sizes[path] = max(sizes.get(path, 0), size)
        # A file may be mapped in part, by several processes, or beyond its end.
        return sum(min(mapped[path], size) for path, size in sizes.items()) or None

    def _file_size(self, pid: int, path: str) -> int | None:
        try:
            return (self._root / f"proc/{pid}/root{path}").stat().st_size
        except OSError:
            return None
