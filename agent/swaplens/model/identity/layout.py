"""What each cgroup is, told from its path.

Paths are relative to the cgroup2 mount and start with a slash. The root is the empty string.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct, structs

from swaplens.model.entitlement import Qos

# "pods" is the level of all pods or of one QoS class. A "group" is a folder of units.
Kind = Literal["group", "unit", "pods", "pod", "container"]

_SERVICE_GROUPS = ("", "/system.slice", "/runtime.slice", "/podruntime", "/system")
_CLASSES: dict[str, Qos] = {"burstable": "Burstable", "besteffort": "BestEffort"}
_POD_SLICE = r"(?:.*-)?kubepods(?:-(?P<qos>burstable|besteffort))?-pod(?P<uid>[^:]+)\.slice"
_SYSTEMD_POD = re.compile(_POD_SLICE)
# The kubelet uses systemd and the runtime does not: the container lies in the runtime's unit.
_CONTAINER_IN_RUNTIME_UNIT = re.compile(_POD_SLICE + r":[\w-]+:(?P<id>[0-9a-f]{64})")
_ALL_PODS = re.compile(r"kubepods|(?:.*-)?kubepods\.slice")
_QOS_SLICE = re.compile(r"(?:.*-)?kubepods-(?:burstable|besteffort)\.slice")
_CONTAINER = re.compile(r"(?!crio-conmon-)(?:[a-z-]+-)?([0-9a-f]{64})(?:\.scope)?")


class Cgroup(Struct, frozen=True):
    path: str
    kind: Kind
    pod_uid: str = ""
    container_id: str = ""  # Empty also for a pod's child that is no container, such as conmon.
    qos: Qos | None = None
    unit: str = ""
    serial: int = 0  # Higher for a newer cgroup.


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """The path, then each of its ancestors up to the root."""
    while path:
        yield path
        path = parent(path)
    yield ""


def is_within(path: str, ancestor: str) -> bool:
    return path == ancestor or path.startswith(ancestor + "/")


@lru_cache(maxsize=2048)
def kubernetes_cgroup(path: str) -> Cgroup | None:
    """The kubelet's cgroup that is or holds `path`. What a container nests is the container's."""
    if "/" not in path:
        return None
    above, name = path.rsplit("/", 1)
    outer = kubernetes_cgroup(above)
    if outer and outer.kind == "container":
        return outer
    if outer and outer.kind == "pod":
        match = _CONTAINER.fullmatch(name)
        return Cgroup(path, "container", outer.pod_uid, match[1] if match else "", outer.qos)
    if match := _CONTAINER_IN_RUNTIME_UNIT.fullmatch(name) or _SYSTEMD_POD.fullmatch(name):
        container_id = match.groupdict().get("id", "")
        uid, qos = match["uid"].replace("_", "-"), _CLASSES.get(match["qos"], "Guaranteed")
        return Cgroup(path, "container" if container_id else "pod", uid, container_id, qos)
    if outer and name.startswith("pod"):
        qos = _CLASSES.get(above.rpartition("/")[2], "Guaranteed")
        return Cgroup(path, "pod", name.removeprefix("pod"), qos=qos)
    if _ALL_PODS.fullmatch(name) or (outer and (name in _CLASSES or _QOS_SLICE.fullmatch(name))):
        return Cgroup(path, "pods")
    return outer


class Layout:
    """The cgroups of one node that matter, parents first. Units overlap no other unit."""

    MAX_UNITS = 256  # Further ones count as "other".

    def __init__(self, folders: Iterable[tuple[str, int]] = ()) -> None:
        """Take each folder's path and serial, parents first."""
        found = [(path, serial, kubernetes_cgroup(path)) for path, serial in folders]
        self.pod_roots = [
            path
            for path, _, cgroup in found
            if cgroup and cgroup.kind == "pods" and not kubernetes_cgroup(parent(path))
        ]
        self._groups = {*_SERVICE_GROUPS, *(a for r in self.pod_roots for a in lineage(parent(r)))}
        self.cgroups: dict[str, Cgroup] = {}
        units = {"other"}
        for path, serial, known in found:
            cgroup = known or self._outside_pods(path)
            if cgroup.path != path or (cgroup.unit and len(units) > self.MAX_UNITS):
                continue
            name = path[1:] if cgroup.unit in units else cgroup.unit
            if name:
                units.add(name := path if name in units else name)
            self.cgroups[path] = structs.replace(cgroup, serial=serial, unit=name)

    def of_kind(self, kind: Kind) -> list[Cgroup]:
        return [cgroup for cgroup in self.cgroups.values() if cgroup.kind == kind]

    def locate(self, path: str) -> Cgroup:
        """The cgroup that is or holds `path`, whether or not it still exists."""
        cgroup = kubernetes_cgroup(path) or self._outside_pods(path)
        return self.cgroups.get(cgroup.path, cgroup)

    def container_path(self, pod_uid: str, qos: Qos | None, container_id: str) -> str:
        """A path under the cgroups that have this container's counts, even if it is long gone."""
        for cgroup in self.cgroups.values():
            if cgroup.kind == "container" and not kubernetes_cgroup(parent(cgroup.path)):
                return f"{parent(cgroup.path)}/kubepods-pod{pod_uid}.slice:runtime:{container_id}"
        for cgroup in self.cgroups.values():
            if cgroup.kind == "pod" and cgroup.pod_uid == pod_uid:
                return f"{cgroup.path}/{container_id}"
        level = (qos or "Guaranteed").lower()
        levels = [c.path for c in self.of_kind("pods") if level in c.path.rpartition("/")[2]]
        return f"{[*levels, *self.pod_roots, '/kubepods'][0]}/pod{pod_uid}/{container_id}"

    def without_prefix(self, path: str) -> str:
        """Cut what a node that is itself a container (kind) has above its root in the log."""
        if not any(is_within(path, root) for root in self.pod_roots):
            for root in self.pod_roots:
                if (start := f"{path}/".find(f"{root}/")) > 0:
                    return path[start:]
        return path

    def _outside_pods(self, path: str) -> Cgroup:
        for step in reversed(list(lineage(path))):
            if step not in self._groups:
                above, _, name = step.rpartition("/")
                return Cgroup(step, "unit", unit=name if above.endswith(".slice") else step[1:])
        return Cgroup(path, "group")
