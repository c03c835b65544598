"""How full memory-backed volumes are, read through a process that has them mounted."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from swaplens.background import Background
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.kernel.processes import pids_in
from swaplens.model.incidents.volumes import Fullness, Fullnesses

_PAUSE_SECONDS = 1.0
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
        self._mounts: Sequence[WatchedMount] = ()
        self._ways: dict[WatchedMount, str] = {}  # The path by which each was last read.

    def ask(self, mounts: Sequence[WatchedMount]) -> None:
        """Processes are looked up anew, so that a PID is not trusted for long."""
        self._mounts, self._ways = mounts, {}

    def run(self) -> None:
        while not self.stopped.wait(_PAUSE_SECONDS):
            self.measure()
            self.delivered()

    def measure(self) -> None:
        found: Fullnesses = {}
        for mount in self._mounts:
            if mount.volume not in found and (fullness := self._fullness(mount)):
                found[mount.volume] = fullness
        if found != self.latest:
            self.latest = found

    def _fullness(self, mount: WatchedMount) -> Fullness | None:
        """Through the same process as a second ago, since listing them costs far more."""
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
