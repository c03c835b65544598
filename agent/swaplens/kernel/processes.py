"""Looks into the processes of some cgroups, on a thread of its own.

Reading a process's mappings takes its memory lock, which one that thrashes may hold for seconds.
No path, argument or environment of a process leaves this file.
"""

import mmap
import os
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from swaplens.background import Background
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.kernel.node import parse_meminfo
from swaplens.kernel.parsers import parse_stat
from swaplens.model.incidents.schema import ProcessUse, largest
from swaplens.model.processes import Inspection, Inspections

MAX_LISTED = 1024  # Processes of one cgroup.
MAX_MAPPED = 64  # Those whose mappings are read. Workers of one server map the same files.
_NAME = re.compile(rb"Name:\t(.*)")
_SIZES = re.compile(rb"^(?:VmRSS|VmSwap|RssFile|RssShmem):.*\n", re.M)
_NOT_CACHE = ("/dev/", "/memfd:", "/SYSV", "/anon_hugepage")  # Devices and shared memory.


class InspectionOrder(NamedTuple):
    due: Collection[str] = ()  # Cgroups to look at now.
    closely: Collection[str] = ()  # Those of them whose mappings are worth their cost.
    known: Collection[str] = ()  # Those whose earlier results stay.


class Inspector(Background):
    """`latest` is replaced after each order, never changed. A new order replaces a waiting one."""

    def __init__(self, host_root: Path) -> None:
        super().__init__()
        self.latest: Inspections = {}
        self._root = host_root
        self._order = InspectionOrder()
        self._asked = threading.Event()

    def ask(self, order: InspectionOrder) -> None:
        self._order = order
        self._asked.set()

    def stop(self) -> None:
        super().stop()
        self._asked.set()

    def run(self) -> None:
        while self._asked.wait() and not self.stopped.is_set():
            self._asked.clear()
            self.carry_out(self._order)
            self.delivered()

    def carry_out(self, order: InspectionOrder) -> None:
        kept = {cgroup: found for cgroup, found in self.latest.items() if cgroup in order.known}
        self.latest = kept | {c: self._inspect(c, closely=c in order.closely) for c in order.due}

    def _inspect(self, cgroup: str, *, closely: bool) -> Inspection:
        folder = f"{self._root}/{MOUNT}{cgroup}"
        pids = list(islice(pids_in(folder), MAX_LISTED))
        statuses, processes = [], []
        for pid in pids:
            # psutil would take the process's memory lock for its swap. This file takes none:
            # Name:\tpython3
            # VmRSS:\t  153600 kB
            text = _read(f"{self._root}/proc/{pid}/status")
            statuses.append(status := parse_meminfo(b"".join(_SIZES.findall(text))))
            if (name := _NAME.match(text)) and "VmRSS" in status:
                called = name[1].decode(errors="replace")
                processes.append(ProcessUse(called, pid, status["VmRSS"], status.get("VmSwap")))
        found = Inspection(
            borrowed=self._borrowed(folder, statuses),
            mapped_files=self._mapped_files(pids[:MAX_MAPPED]) if closely and pids else None,
        )
        if processes:
            return structs.replace(found, processes=largest(processes), time=time.time())
        # An eviction is known only once they have gone, so the last listing stays.
        last = self.latest.get(cgroup, found)
        return structs.replace(found, processes=last.processes, time=last.time)

    def _borrowed(self, folder: str, statuses: Collection[Mapping[str, int]]) -> int | None:
        """By the process that maps most. psutil does not tell files from shared memory."""
        if not (resident := [(s["RssFile"], s["RssShmem"]) for s in statuses if "RssShmem" in s]):
            return None
        files, shared = max(resident)
        try:
            charged = parse_stat(_read(f"{folder}/memory.stat"), mmap.PAGESIZE).file_mapped
        except ValueError:
            return None
        return None if charged is None else min(max(files + shared - charged, 0), files)

    def _mapped_files(self, pids: Collection[int]) -> int | None:
        import psutil

        psutil.PROCFS_PATH = str(self._root / "proc")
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
                    # A file may be mapped twice, or beyond its end.
                    size = min(mapping.size, self._file_size(pid, path) or mapping.size)
                    sizes[path] = max(sizes.get(path, 0), size)
        return sum(sizes.values()) or None

    def _file_size(self, pid: int, path: str) -> int | None:
        try:
            return os.stat(f"{self._root}/proc/{pid}/root{path}").st_size
        except OSError:
            return None


def pids_in(folder: str) -> Iterator[int]:
    """Those of the cgroup and of all below it."""
    # cgroup.procs is "812\n815\n", with 0 for a process outside the reader's PID namespace.
    yield from filter(None, map(int, _read(f"{folder}/cgroup.procs").split()))
    with suppress(OSError):
        if os.stat(folder).st_nlink != 2:  # Spares the listing of some 80 files.
            for child in [entry.path for entry in os.scandir(folder) if entry.is_dir()]:
                yield from pids_in(child)


def _read(path: str) -> bytes:
    """Empty for a process or cgroup that has gone, or that is hidden."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
