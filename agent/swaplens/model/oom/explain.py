"""From a kill and its scene to an incident."""

import math
from datetime import UTC, datetime

from msgspec import Struct, structs

from swaplens.model.identity.layout import Cgroup, Layout
from swaplens.model.identity.members import expected_entitlement
from swaplens.model.identity.pods import ContainerSpec, Pod
from swaplens.model.identity.roster import Roster
from swaplens.model.journal import Notice
from swaplens.model.oom.advice import advice_for
from swaplens.model.oom.incident import Incident, MakeUp, Victim, Witness, to_limit
from swaplens.model.oom.ledger import NOTHING, Kill
from swaplens.model.oom.limit_hits import Domain
from swaplens.model.oom.report import Charged, Report
from swaplens.model.oom.verdict import Scene, boundary_of, swap_bounds, swap_verdict
from swaplens.model.snapshot import Boundary, NodeMemory

_PAUSE_OOM_SCORE_ADJ = -998
# The pause container or a runtime's helper: in the pod, but not the user's.
_SANDBOX = ContainerSpec("")
_NEAR_DOMAINS = ("container", "pod", "unit")  # The log's figures for these are about the victim.


class Surroundings(Struct, frozen=True):
    node_name: str | None
    layout: Layout
    roster: Roster
    node: NodeMemory
    page_size: int


def explain(kill: Kill, scene: Scene, around: Surroundings, earlier: Incident | None) -> Incident:
    """An incident without its history and GPUs, unless `earlier` has them."""
    cgroup, report = around.layout.locate(kill.path), kill.report
    pod = around.roster.pod(cgroup.pod_uid)
    spec = _container(kill, cgroup, pod, around.roster) if pod else None
    domain = _domain(kill, scene, around.layout)
    boundary, limit = _ceiling(report, domain, scene, pod, spec)

    expected = None
    if pod and spec is not _SANDBOX:
        expected = expected_entitlement(pod, spec, around.node, around.page_size)
    entitlement = scene.reading.swap_limit
    if entitlement is None and expected:
        entitlement = expected.bytes
    siblings_entitled = _siblings_entitled(pod, spec, around)
    least, most = swap_bounds(report, domain, scene, entitlement, siblings_entitled)
    is_swap_known = spec is not _SANDBOX and (least == most or scene.swap is not None)

    incident = structs.replace(
        bare_incident(kill, around.layout, around.node_name),
        container=spec.name or None if spec else None,
        boundary=boundary,
        swap=swap_verdict(entitlement, (least, most), report, scene),
        victim=_victim(report) if report else None,
        processes=report.processes if report else None,
        request_bytes=spec.request if spec else None,
        limit_bytes=to_limit(limit),
        entitlement_bytes=to_limit(entitlement),
        swap_used_bytes=int(least) if is_swap_known else None,
        memory=_make_up(report, domain, scene),
        limit_cgroup=report.domain
        if report and _is_foreign_limit(report, domain, cgroup)
        else None,
        numa_nodes=report.numa_nodes if report else None,
        swappiness=scene.swappiness,
    )
    if pod:
        incident = structs.replace(
            incident,
            namespace=pod.namespace,
            pod=pod.name,
            workload_kind=pod.workload_kind or None,
            workload=pod.workload or None,
            qos=pod.qos,
            memory_volumes=tuple(volume.name for volume in pod.memory_volumes),
        )
    if earlier:
        incident = incident.filled_from(earlier)
    no_swap = (expected.reason or "kubelet_no_swap") if expected else None
    return structs.replace(incident, advice=advice_for(incident, no_swap))


def bare_incident(kill: Kill, layout: Layout, node_name: str | None) -> Incident:
    """When and where, without an explanation."""
    cgroup = layout.locate(kill.path)
    return Incident(
        id=kill.id,
        time=None if kill.time is None else datetime.fromtimestamp(round(kill.time, 3), UTC),
        node=node_name,
        unit=cgroup.unit or None,
        approximate=kill.approximate,
        witnesses=_witnesses(kill),
        pod_uid=cgroup.pod_uid or None,
        container_id=cgroup.container_id or None,
    )


def notice_of(incident: Incident) -> Notice | None:
    if not (incident.namespace and incident.pod):
        return None
    victim = f" ({incident.victim.name})" if incident.victim else ""
    return Notice(
        node=incident.node,
        namespace=incident.namespace,
        pod=incident.pod,
        pod_uid=incident.pod_uid,
        container=incident.container,
        reason="OOMKilled",
        message=f"OOM kill in {incident.container or 'the pod'}{victim}: boundary"
        f" {incident.boundary}, swap {incident.swap}. {incident.advice}",
    )


def _victim(report: Report) -> Victim:
    process = report.victim
    return Victim(process.name, process.pid, process.anon, process.oom_score_adj)


def _is_foreign_limit(report: Report, domain: Domain | None, victim: Cgroup) -> bool:
    """Whether the limit was on a slice above the victim's unit, or on something inside it."""
    return domain in ("unit", "group") and report.domain not in (None, "", victim.path)


def _container(kill: Kill, cgroup: Cgroup, pod: Pod, roster: Roster) -> ContainerSpec | None:
    if named := pod.container(roster.container_name(pod.uid, cgroup.container_id)):
        return named
    if (
        roster.is_sandbox(pod.uid, cgroup.container_id)
        or (kill.report and kill.report.victim.oom_score_adj == _PAUSE_OOM_SCORE_ADJ)
        or (cgroup.kind == "container" and not cgroup.container_id)
    ):
        return _SANDBOX
    return pod.containers[0] if len(pod.containers) == 1 else None


def _ceiling(
    report: Report | None,
    domain: Domain | None,
    scene: Scene,
    pod: Pod | None,
    spec: ContainerSpec | None,
) -> tuple[Boundary, float | None]:
    """Which ceiling was hit, and the limit that the victim was under."""
    own_limit = scene.reading.limit or (spec.limit if spec else None)
    pod_limit = report.domain_limit if report and domain == "pod" else scene.pod_limit
    declared = spec if spec is _SANDBOX or (pod and pod.has_spec) else None
    if pod and declared and pod_limit is None and len(pod.containers) == 1:
        pod_limit = declared.limit
    if pod and pod.has_spec and not spec and all(c.limit != pod_limit for c in pod.containers):
        own_limit = math.inf  # Whichever container it was, its own limit is not the pod's.
    boundary = boundary_of(domain, declared, own_limit, pod_limit)
    if report and report.domain_limit is not None and domain in (*_NEAR_DOMAINS, "group"):
        return boundary, report.domain_limit
    if boundary == "pod":
        return boundary, pod_limit
    return boundary, own_limit if spec or not pod else None


def _make_up(report: Report | None, domain: Domain | None, scene: Scene) -> MakeUp | None:
    logged = report.stat if report and domain in _NEAR_DOMAINS else None
    stat = logged or Charged.of(scene.reading.stat)
    if stat.anon is None:
        return None
    return MakeUp(stat.anon, stat.file, stat.shmem, stat.kernel, stat.unevictable)


def _domain(kill: Kill, scene: Scene, layout: Layout) -> Domain | None:
    if kill.report and kill.report.node_wide:
        return "node"
    if kill.report and kill.report.domain is not None:
        return layout.locate(kill.report.domain).kind
    return None if kill.report and scene.domain == "node" else scene.domain


def _siblings_entitled(pod: Pod | None, spec: ContainerSpec | None, around: Surroundings) -> float:
    if pod is None:
        return math.inf
    siblings = (
        expected_entitlement(pod, other, around.node, around.page_size)
        for other in pod.containers
        if other is not spec
    )
    return sum(math.inf if each is None else each.bytes for each in siblings)


def _witnesses(kill: Kill) -> tuple[Witness, ...]:
    present: dict[Witness, object] = {
        "kernel_log": kill.report,
        "counters": not kill.report and kill.booked != NOTHING,
        "pod_status": kill.ended,
    }
    return tuple(witness for witness, evidence in present.items() if evidence)
