"""Finds the node's cgroups, and lists again only the folders that changed."""

from collections.abc import Iterator
from itertools import count

from swaplens.health import Health
from swaplens.host.interface import Changes, Host
from swaplens.model.identity.census import CgroupTrouble
from swaplens.model.identity.layout import Layout, kubernetes_cgroup

MOUNT = "sys/fs/cgroup"
RESCAN_SECONDS = 60
_MAX_DEPTH_OUTSIDE_PODS = 4  # As deep as the pods of a kind node lie, seen from its host.
TROUBLES: dict[CgroupTrouble, str] = {
    "cgroup_v1": "the node uses cgroup v1, so containers, pods and units have no figures",
    "not_mounted": f"there is no {MOUNT} in the host root",
    "no_controller": "cgroup v2 has no memory controller, so containers have no figures",
}


def is_cgroup_v1(host: Host) -> bool:
    """There, each controller is a mount of its own."""
    return bool(host.stamp(f"{MOUNT}/memory")) and not host.stamp(f"{MOUNT}/cgroup.controllers")


class CgroupTree:
    def __init__(self, host: Host, health: Health) -> None:
        self._host = host
        self._health = health
        self._inodes: dict[str, int] = {}
        self._serials: dict[str, int] = {}
        self._counter = count()
        self._listings: dict[str, dict[str, int]] = {}
        self._all_watched = False
        self._next_rescan = float("-inf")
        self._mount_inode: int | None = None
        self.layout = Layout()
        self.replaced: set[str] = set()  # Paths that the last refresh found removed or recreated.

    def trouble(self) -> CgroupTrouble | None:
        if is_cgroup_v1(self._host):
            return "cgroup_v1"
        if (controllers := self._host.read(f"{MOUNT}/cgroup.controllers")) is None:
            return None if self._host.stamp(MOUNT) else "not_mounted"
        return None if b"memory" in controllers.split() else "no_controller"

    def refresh(self, changes: Changes, now: float) -> bool:
        """Bring `layout` up to date, and say whether it changed."""
        stamp = self._host.stamp(MOUNT)
        mount_inode = stamp[0] if stamp else None
        if changes.lost or now >= self._next_rescan or mount_inode != self._mount_inode:
            self._next_rescan = now + RESCAN_SECONDS
            self._mount_inode = mount_inode
            self._listings.clear()
        elif self._all_watched and not changes.folders:
            return False
        for folder in changes.folders:
            self._listings.pop(folder.removeprefix(MOUNT), None)

        self._all_watched = True
        self.replaced = set()
        inodes = {}
        if mount_inode is not None and not is_cgroup_v1(self._host):
            inodes = dict(self._walk("", mount_inode))
        for path in self._inodes.keys() - inodes.keys():
            self._forget(path)
        if inodes == self._inodes and not self.replaced:
            return False
        self._inodes = inodes
        # Among those found together, the kernel's inodes rise with time.
        for path in sorted(inodes.keys() - self._serials.keys(), key=inodes.__getitem__):
            self._serials[path] = next(self._counter)
        self.layout = Layout((path, self._serials[path]) for path in inodes)
        return True

    def _walk(self, path: str, inode: int) -> Iterator[tuple[str, int]]:
        if self._inodes.get(path, inode) != inode:
            self._forget(path)
        yield path, inode
        listing = self._listings.get(path)
        for name, child_inode in (self._list(path) if listing is None else listing).items():
            yield from self._walk(f"{path}/{name}", child_inode)

    def _list(self, path: str) -> dict[str, int]:
        # Watch first, so that nothing made between the two steps is missed.
        watched = self._host.watch(MOUNT + path)
        cgroup = kubernetes_cgroup(path)
        if cgroup:
            descend = cgroup.path == path and cgroup.kind != "container"
        else:
            descend = path.count("/") < _MAX_DEPTH_OUTSIDE_PODS
        listing: dict[str, int] = {}
        try:
            if descend:
                listing = dict(sorted((self._host.subfolders(MOUNT + path) or {}).items()))
        except OSError as error:
            self._health.stumbled(f"cannot list {MOUNT}{path}: {error.strerror}", "listing")
        if watched:
            self._listings[path] = listing
        else:
            self._all_watched = False
        return listing

    def _forget(self, path: str) -> None:
        self._host.forget(MOUNT + path)
        self._listings.pop(path, None)
        self._serials.pop(path, None)
        self.replaced.add(path)
