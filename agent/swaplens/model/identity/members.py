"""Which cgroup stands for which pod and container."""

from msgspec import Struct

from swaplens.model.entitlement import Entitlement, entitlement
from swaplens.model.identity.layout import Cgroup, Layout, parent
from swaplens.model.identity.pods import ContainerSpec, Pod
from swaplens.model.identity.roster import Roster
from swaplens.model.snapshot import ContainerKey, NodeMemory


class Member(Struct, frozen=True):
    """A running container."""

    key: ContainerKey
    path: str
    pod: Pod
    spec: ContainerSpec
    pod_path: str | None


class Members:
    """One cgroup for each name, also while an old and a new container overlap."""

    def __init__(self, layout: Layout, roster: Roster) -> None:
        self.pod_paths = {cgroup.pod_uid: cgroup.path for cgroup in layout.of_kind("pod")}
        self.units = layout.of_kind("unit")
        self.pod_roots = layout.pod_roots
        containers = layout.of_kind("container")
        # Containers that lie in the runtime's unit instead of their pod's cgroup.
        self.strays = [c for c in containers if parent(c.path) != self.pod_paths.get(c.pod_uid)]
        uids = {*self.pod_paths, *(cgroup.pod_uid for cgroup in self.strays)}
        self.pods = [pod for uid, pod in roster.shown.items() if uid in uids]
        self.unnamed_pods = sum(roster.pod(uid) is None for uid in uids)

        candidates = []
        for cgroup in containers:
            pod = roster.shown.get(cgroup.pod_uid)
            if pod and (spec := pod.container(roster.container_name(pod.uid, cgroup.container_id))):
                key = (pod.namespace, pod.name, spec.name)
                member = Member(key, cgroup.path, pod, spec, self.pod_paths.get(pod.uid))
                candidates.append((key, _recency(cgroup, spec), member))
        candidates.sort(key=lambda candidate: candidate[:2])
        self.containers = list({key: member for key, _, member in candidates}.values())
        # Cgroups of which only the totals are read.
        self.totals = [*self.pod_roots, *self.pod_paths.values(), *(c.path for c in self.strays)]
        self.paths = {
            *self.totals,
            *(c.path for c in self.units),
            *(m.path for m in self.containers),
        }


def _recency(cgroup: Cgroup, spec: ContainerSpec) -> tuple[bool, bool, int]:
    ended = any(cgroup.container_id == t.container_id for t in spec.terminations)
    return (not ended, cgroup.container_id == spec.id, cgroup.serial)


def expected_entitlement(
    pod: Pod, spec: ContainerSpec | None, node: NodeMemory, page_size: int
) -> Entitlement | None:
    """What the kubelet's formula gives the container, or None where its inputs are unknown."""
    if node.total is None or node.swap_total is None:
        return None
    result = entitlement(
        request=spec.request if spec else None,
        limit=spec.limit if spec else None,
        qos=pod.qos or "Burstable",
        critical=pod.critical,
        node_memory=node.total,
        node_swap=node.swap_total,
        page_size=page_size,
    )
    if result.reason == "no_request" and not (spec and pod.has_spec):
        return None
    return result
