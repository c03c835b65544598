"""How full memory-backed volumes are, read through a process that has them mounted."""

import math
import os
import threading
import time
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swaplens.background import Background
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.kernel.processes import pids_in
from swaplens.model.incidents.volumes import Fullness, Fullnesses

_TRUST_SECONDS = 60  # For how long a PID is taken to be the same process.
_MOST_TRIES = 3  # Processes of one container, since any may be ending.


class WatchedMount(NamedTuple):
    volume: str  # The key of its result.
    cgroup: str  # Of the container that mounts it.
    path: str


class VolumeGauge(Background):
    """Apart from the inspector, which a process that thrashes can hold up.

    `latest` is replaced when it changes, and lacks what cannot be read.
    """

    def __init__(self, host_root: Path) -> None:
        super().__init__()
        self.latest: Fullnesses = {}
        self._root = host_root
        self._due: set[WatchedMount] = set()
        self._watched: frozenset[str] = frozenset()
        self._asked = threading.Event()
        self._ways: dict[WatchedMount, str] = {}  # The path by which each was last read.
        self._ways_since = -math.inf

    def watch(self, mounts: Collection[WatchedMount]) -> None:
        """Have these read once, and the other volumes forgotten."""
        self._watched = frozenset(mount.volume for mount in mounts)
        self._due.intersection_update(mounts)  # Bounded, also while a read blocks.
        self.ask(mounts)

    def ask(self, mounts: Collection[WatchedMount]) -> None:
        """Have these read again."""
        self._due.update(mounts)
        self._asked.set()

    def stop(self) -> None:
        super().stop()
        self._asked.set()

    def run(self) -> None:
        while self._asked.wait() and not self.stopped.is_set():
            self._asked.clear()
            self.measure()
            self.delivered()

    def measure(self) -> None:
        if (now := time.monotonic()) > self._ways_since + _TRUST_SECONDS:
            self._ways, self._ways_since = {}, now
        due = self._due.copy()
        self._due.difference_update(due)
        kept = self._watched - {mount.volume for mount in due}
        found = {key: fullness for key, fullness in self.latest.items() if key in kept}
        for mount in due:
            if mount.volume not in found and (fullness := self._fullness(mount)):
                found[mount.volume] = fullness
        if found != self.latest:
            self.latest = found

    def _fullness(self, mount: WatchedMount) -> Fullness | None:
        """Through the same process as last time, since listing them costs far more."""
        ways = self._ways
        if (way := ways.get(mount)) and (fullness := _fullness_at(way)):
            return fullness
        ways.pop(mount, None)
        for pid in islice(pids_in(f"{self._root}/{MOUNT}{mount.cgroup}"), _MOST_TRIES):
            if fullness := _fullness_at(way := f"{self._root}/proc/{pid}/root{mount.path}"):
                ways[mount] = way
                return fullness
        return None


def _fullness_at(path: str) -> Fullness | None:
    try:
        counts = os.statvfs(path)
    except (OSError, ValueError):
        return None
    used = counts.f_blocks - counts.f_bfree
    return Fullness(used=used * counts.f_frsize, size=counts.f_blocks * counts.f_frsize)
