"""Gathers what `doctor` needs beyond a snapshot."""

from collections.abc import Iterator

from swaplens.collector import Published
from swaplens.doctor.facts import Access, Facts, GpuFacts, Service, SwapLimit, UserSpaceKiller
from swaplens.gpu.tracker import GpuRecord
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import files
from swaplens.kernel.node import NodeFiles
from swaplens.model.identity.census import Census
from swaplens.model.identity.layout import lineage
from swaplens.model.identity.members import Members, expected_entitlement
from swaplens.model.snapshot import Memory


def examine(host: Host, published: Published, access: Access | None = None) -> Facts:
    census, gpu = published.records.of(Census), published.records.of(GpuRecord)
    members, memory = census.members, published.snapshot.memory
    node_files = NodeFiles(host, published.vitals.source("node"))
    mounts = (mount for mount in node_files.mounts() if mount.type == "cgroup2")
    return Facts(
        snapshot=published.snapshot,
        page_size=host.page_size,
        cgroup_trouble=census.trouble,
        cgroup_options=next((mount.options for mount in mounts), None),
        has_kubelet=bool(members.pod_roots or members.strays),
        swap_limits=list(_swap_limits(members, memory, host.page_size)),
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


def _services(members: Members, memory: Memory, node_files: NodeFiles) -> Iterator[Service]:
    """Not users' sessions, scopes or mounts. Without systemd, a name has no suffix."""
    swap = {unit.key[0]: unit.swap for unit in memory.units}
    for cgroup in members.units:
        if cgroup.unit.endswith(".service") or "." not in cgroup.unit:
            limit_files = files(filter(None, lineage(cgroup.path)), "memory.swap.max")
            limits = list(map(node_files.line, limit_files))
            may_swap = False if "0" in limits else all(limits) or None
            yield Service(cgroup.unit, cgroup.path.split("/")[1], swap.get(cgroup.unit), may_swap)
