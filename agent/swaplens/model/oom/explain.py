"""From a kill and its scene to an incident."""

import math
from datetime import UTC, datetime

from msgspec import Struct, structs

from swaplens.model.layout import Cgroup, Layout
from swaplens.model.members import expected_entitlement
from swaplens.model.oom.advice import advice_for
from swaplens.model.oom.incident import Incident, MakeUp, Witness, to_limit
from swaplens.model.oom.ledger import NOTHING, Kill
from swaplens.model.oom.limit_hits import Domain
from swaplens.model.oom.verdict import Scene, boundary_of, swap_bounds, swap_verdict
from swaplens.model.pods import ContainerSpec, Pod
from swaplens.model.roster import Roster
from swaplens.model.snapshot import NodeMemory

_PAUSE_OOM_SCORE_ADJ = -998


class Surroundings(Struct, frozen=True):
    node_name: str | None
    layout: Layout
    roster: Roster
    node: NodeMemory
    page_size: int


def explain(kill: Kill, scene: Scene, around: Surroundings, earlier: Incident | None) -> Incident:
    """An incident without its history and GPUs, unless `earlier` has them."""
    cgroup = around.layout.locate(kill.path)
    pod = around.roster.pod(cgroup.pod_uid)
    spec = _container(kill, cgroup, pod, around.roster) if pod else None
    report = kill.report
    domain = _domain(kill, scene, around.layout)

    own_limit = scene.reading.limit or (spec.limit if spec else None)
    pod_limit = report.domain_limit if report and domain == "pod" else scene.pod_limit
    declared = spec if pod and pod.has_spec else None
    if pod_limit is None and pod and declared and len(pod.containers) == 1:
        pod_limit = declared.limit
    if own_limit is None and pod and pod.has_spec and spec is None:
        # Whichever container it was, it had no such limit of its own.
        own_limit = None if any(c.limit == pod_limit for c in pod.containers) else math.inf
    boundary = boundary_of(domain, declared, own_limit, pod_limit)

    expected = expected_entitlement(pod, spec, around.node, around.page_size) if pod else None
    entitlement = scene.reading.swap_limit
    if entitlement is None and expected:
        entitlement = expected.bytes
    bounds = swap_bounds(report, domain, scene, _siblings_entitled(pod, spec, around))
    stat = (
        report.stat if report and domain in ("container", "pod", "unit") else None
    ) or scene.reading.stat
    limit = pod_limit if boundary == "pod" and pod_limit is not None else own_limit
    if report and boundary in ("container", "pod", "unit") and report.domain_limit is not None:
        limit = report.domain_limit

    incident = Incident(
        id=kill.id,
        time=None if kill.time is None else datetime.fromtimestamp(round(kill.time, 3), UTC),
        node=around.node_name,
        container=spec.name if spec else None,
        unit=cgroup.unit or None,
        boundary=boundary,
        swap=swap_verdict(entitlement, bounds, report, scene),
        approximate=kill.approximate,
        witnesses=_witnesses(kill),
        pod_uid=cgroup.pod_uid or None,
        container_id=cgroup.container_id or None,
        victim=report.victim if report else None,
        processes=report.processes if report else None,
        request_bytes=spec.request if spec else None,
        limit_bytes=to_limit(limit),
        entitlement_bytes=to_limit(entitlement),
        swap_used_bytes=int(bounds[0])
        if bounds[0] == bounds[1] or scene.swap is not None
        else None,
        memory=None
        if stat.anon is None
        else MakeUp(stat.anon, stat.file, stat.shmem, stat.kernel, stat.unevictable),
    )
    if pod:
        incident = structs.replace(
            incident,
            namespace=pod.namespace,
            pod=pod.name,
            workload_kind=pod.workload_kind or None,
            workload=pod.workload or None,
            qos=pod.qos,
        )
    if earlier:
        incident = incident.filled_from(earlier)
    no_swap = (expected.reason or "kubelet_no_swap") if expected else None
    return structs.replace(incident, advice=advice_for(incident, no_swap))


def _container(kill: Kill, cgroup: Cgroup, pod: Pod, roster: Roster) -> ContainerSpec | None:
    if named := pod.container(roster.container_name(pod.uid, cgroup.container_id)):
        return named
    is_pause = kill.report and kill.report.victim.oom_score_adj == _PAUSE_OOM_SCORE_ADJ
    is_helper = cgroup.kind == "container" and not cgroup.container_id
    return pod.containers[0] if len(pod.containers) == 1 and not (is_pause or is_helper) else None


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
