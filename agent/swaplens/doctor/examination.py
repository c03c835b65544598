"""Gathers what `doctor` needs beyond a snapshot."""

from collections.abc import Iterator

from swaplens.doctor.facts import Access, Facts, GpuFacts, Grant, Service
from swaplens.kernel.cgroups import files
from swaplens.model.identity.layout import lineage
from swaplens.model.identity.members import expected_entitlement
from swaplens.model.snapshot import Snapshot
from swaplens.sampling.node_reader import NodeReader
from swaplens.sampling.sampler import Sampler


def examine(sampler: Sampler, snapshot: Snapshot, access: Access | None = None) -> Facts:
    reader, gpu = sampler.reader, sampler.gpu
    mounts = (mount for mount in reader.node_files.mounts() if mount.type == "cgroup2")
    return Facts(
        snapshot=snapshot,
        page_size=reader.host.page_size,
        cgroup_options=next((mount.options for mount in mounts), None),
        has_kubelet=bool(reader.members.pod_roots or reader.members.strays),
        grants=list(_grants(reader)),
        services=list(_services(reader)),
        gpu=GpuFacts(gpu.answer is not None, gpu.has_gpu, gpu.problem, gpu.sees_host_pids),
        access=access,
    )


def _grants(reader: NodeReader) -> Iterator[Grant]:
    members = {member.key: member for member in reader.members.containers}
    for container in reader.memory.containers:
        if container.swap_limit is not None:
            pod, spec = members[container.key].pod, members[container.key].spec
            expected = expected_entitlement(pod, spec, reader.memory.node, reader.host.page_size)
            yield Grant("/".join(container.key), container.swap_limit, expected)


def _services(reader: NodeReader) -> Iterator[Service]:
    """Not users' sessions, scopes or mounts. Without systemd, a name has no suffix."""
    swap = {unit.key[0]: unit.swap for unit in reader.memory.units}
    for cgroup in reader.members.units:
        if cgroup.unit.endswith(".service") or "." not in cgroup.unit:
            limit_files = files(filter(None, lineage(cgroup.path)), "memory.swap.max")
            limits = list(map(reader.node_files.line, limit_files))
            may_swap = False if "0" in limits else all(limits) or None
            yield Service(cgroup.unit, cgroup.path.split("/")[1], swap.get(cgroup.unit), may_swap)
