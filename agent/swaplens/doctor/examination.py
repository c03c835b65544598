"""Gathers what `doctor` needs beyond a snapshot."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import structs

from swaplens.collector import Published
from swaplens.doctor.facts import Access, Disk, Facts, GpuFacts, Service, SwapLimit, UserSpaceKiller
from swaplens.doctor.swap_devices import advised_swap
from swaplens.gpu.tracker import GpuRecord
from swaplens.health import Vitals
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import files
from swaplens.kernel.node import NodeFiles
from swaplens.model.entitlement import Entitlement
from swaplens.model.identity.census import Census
from swaplens.model.identity.layout import lineage
from swaplens.model.identity.members import Members, expected_entitlement
from swaplens.model.snapshot import Memory

_SECTOR = 512
_DISK = re.compile(r"nvme\d+n\d+|(sd|vd|xvd)[a-z]+")
# In device/model. A cloud's network disks pass for NVMe disks and SSDs.
_NETWORK_MODELS = re.compile(
    "Elastic Block Store|PersistentDisk|nvme_card-pd|MSFT NVMe Accelerator|BlockVolume"
)


def examine(host: Host, published: Published, access: Access | None = None) -> Facts:
    census, gpu = published.records.of(Census), published.records.of(GpuRecord)
    members, memory = census.members, published.snapshot.memory
    node_files = NodeFiles(host, Vitals().source("node"))  # The sampler's health is its own.
    has_no_swap = memory.node.swap_total == 0
    mounts = (mount for mount in node_files.mounts() if mount.type == "cgroup2")
    return Facts(
        snapshot=published.snapshot,
        page_size=host.page_size,
        cgroup_trouble=census.trouble,
        cgroup_options=next((mount.options for mount in mounts), None),
        has_kubelet=bool(members.pod_roots or members.strays),
        swap_limits=list(_swap_limits(members, memory, host.page_size)),
        prospects=_prospects(members, memory, host.page_size) if has_no_swap else {},
        disks=list(_disks(host, node_files)) if has_no_swap else [],
        services=list(_services(members, memory, node_files)),
        killers=list(_killers(members, node_files)),
        gpu=GpuFacts(
            is_read=gpu.is_read,
            is_present=gpu.is_present,
            problem=gpu.problem,
            sees_host_pids=gpu.sees_host_pids,
            has_version_mismatch=gpu.has_version_mismatch,
        ),
        access=access,
    )


def _killers(members: Members, node_files: NodeFiles) -> Iterator[UserSpaceKiller]:
    units = {cgroup.unit for cgroup in members.units}
    if "systemd-oomd.service" in units:
        yield "systemd-oomd"
    if "earlyoom.service" in units:
        yield "earlyoom"
    if node_files.line("proc/sys/kernel/osrelease").endswith("-talos"):  # "6.18.1-talos"
        yield "Talos"


def _swap_limits(members: Members, memory: Memory, page_size: int) -> Iterator[SwapLimit]:
    by_key = {member.key: member for member in members.containers}
    for container in memory.containers:
        if container.swap_limit is not None:
            pod, spec = by_key[container.key].pod, by_key[container.key].spec
            expected = expected_entitlement(pod, spec, memory.node, page_size)
            yield SwapLimit("/".join(container.key), container.swap_limit, expected)


def _prospects(members: Members, memory: Memory, page_size: int) -> dict[str, Entitlement | None]:
    node = structs.replace(memory.node, swap_total=advised_swap(memory.node.total or 0))
    return {
        "/".join(member.key): expected_entitlement(member.pod, member.spec, node, page_size)
        for member in members.containers
    }


def _disks(host: Host, node_files: NodeFiles) -> Iterator[Disk]:
    names: list[str] = []
    with suppress(OSError):
        names = host.names("sys/block") or []
    for name in filter(_DISK.fullmatch, sorted(names)):
        sectors = node_files.line(f"sys/block/{name}/size")
        size = int(sectors) * _SECTOR if sectors.isdecimal() else None
        rotational = node_files.line(f"sys/block/{name}/queue/rotational")
        model = node_files.line(f"sys/block/{name}/device/model")
        if _NETWORK_MODELS.search(model):
            yield Disk(name, "network", size)
        elif name.startswith("nvme"):
            yield Disk(name, "nvme", size)
        elif rotational:
            yield Disk(name, "ssd" if rotational == "0" else "rotating", size)


def _services(members: Members, memory: Memory, node_files: NodeFiles) -> Iterator[Service]:
    """Not users' sessions, scopes or mounts. Without systemd, a name has no suffix."""
    swap = {unit.key[0]: unit.swap for unit in memory.units}
    for cgroup in members.units:
        if cgroup.unit.endswith(".service") or "." not in cgroup.unit:
            limit_files = files(filter(None, lineage(cgroup.path)), "memory.swap.max")
            limits = list(map(node_files.line, limit_files))
            may_swap = False if "0" in limits else all(limits) or None
            yield Service(cgroup.unit, cgroup.path.split("/")[1], swap.get(cgroup.unit), may_swap)
