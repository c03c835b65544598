"""What the node's own files say about its GPUs and the processes on them."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from swaplens.host.interface import Host
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.model.identity.layout import Layout

_PCI = "sys/bus/pci/devices"
_NVIDIA, _DISPLAY_CLASS = b"0x10de", b"0x03"  # The class takes in VGA and 3D controllers.
_CONTAINER_ID = re.compile(rb"[0-9a-f]{64}")
_WITNESSES = 3  # One may be the agent's own container, whose PIDs it always sees.
_MAX_SUBGROUPS = 64


def has_nvidia_device(host: Host) -> bool:
    with suppress(OSError):
        return any(
            _read(host, f"{_PCI}/{name}/vendor").startswith(_NVIDIA)
            and _read(host, f"{_PCI}/{name}/class").startswith(_DISPLAY_CLASS)
            for name in host.names(_PCI) or ()
        )
    return False


class Owners:
    """Finds the containers of processes in one layout, and reads for each process only once."""

    def __init__(self, host: Host, layout: Layout) -> None:
        self.layout = layout
        self._host = host
        containers = layout.of_kind("container")
        self._paths = {c.container_id.encode(): c.path for c in containers if c.container_id}
        self._found: dict[int, str | None] = {}
        # The kernel lists a process outside the reader's PID namespace as 0.
        listings = (self._pids(cgroup.path) for cgroup in (*containers, *layout.of_kind("unit")))
        seen = [any(pids) for pids in islice(filter(None, listings), _WITNESSES)]
        self.sees_host_pids = all(seen) if seen else None

    def find(self, pids: Collection[int]) -> dict[int, str | None]:
        """Each process's container, as a cgroup path."""
        if self.sees_host_pids is False:
            return {}
        found = {pid: self._found[pid] for pid in pids if pid in self._found}
        members: dict[int, str] | None = None
        for pid in pids:
            if pid in found:
                continue
            if text := _read(self._host, f"proc/{pid}/cgroup"):
                # The path is relative to the reader's cgroup namespace, so only IDs can be matched.
                # The outermost counts, since a container names its own sub-cgroups.
                paths = map(self._paths.get, _CONTAINER_ID.findall(text))
                found[pid] = next(filter(None, paths), None)
            else:
                members = self._members() if members is None else members
                found[pid] = members.get(pid)
        self._found = found
        return found

    def _members(self) -> dict[int, str]:
        return {pid: path for path in self._paths.values() for pid in self._pids(path)}

    def _pids(self, path: str) -> list[int]:
        folders = islice(self._subtree(MOUNT + path), _MAX_SUBGROUPS)
        words = (
            w for folder in folders for w in _read(self._host, f"{folder}/cgroup.procs").split()
        )
        return [int(word) for word in words if word.isdigit() and len(word) <= 10]

    def _subtree(self, folder: str) -> Iterator[str]:
        yield folder
        with suppress(OSError):
            for name in self._host.subfolders(folder) or ():
                yield from self._subtree(f"{folder}/{name}")


def _read(host: Host, path: str) -> bytes:
    try:
        return host.read(path) or b""
    except OSError:
        return b""
