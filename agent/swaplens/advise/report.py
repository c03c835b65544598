"""Puts specs, history, findings and advice together. Field names are those of the JSON output."""

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.checks import check_pod_range, check_range, check_spec, check_workload
from swaplens.advise.finding import Finding
from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import Usage
from swaplens.advise.sizing import evidence
from swaplens.advise.sizing.advice import Advice, advise, usable_swap
from swaplens.advise.sizing.ledger import NodeLedger, Packing, check_ledger, ledger
from swaplens.advise.sizing.policy import Policy
from swaplens.advise.sizing.swap_fit import SwapFit, swap_fit
from swaplens.advise.sizing.vram import GpuAdvice, advise_gpu, check_gpu
from swaplens.advise.spec import Container, Node, Problem, Role, Workload
from swaplens.model.entitlement import NoSwapReason, Qos

# The fix of each names a limit, and the advice has a better one.
_ABOUT_THE_LIMIT = (
    "no_memory_limit",
    "limit_close_to_request",
    "pinned_over_limit",
    "pinned_near_limit",
)


class Revision(Struct, frozen=True):
    revision: str
    pods: int
    observed_seconds: int
    demand_p95_bytes: int | None
    demand_peak_bytes: int | None
    startup_peak_bytes: int | None
    oom_kills: int
    evictions: int
    mapped_bytes: int | None
    demand_max_bytes: int | None


class ContainerReport(Struct, kw_only=True):
    cluster: str = ""
    namespace: str
    workload_kind: str
    workload: str
    part: str
    replicas: int | None
    container: str
    role: Role | None
    qos: Qos
    request_bytes: int | None
    limit_bytes: int | None
    swap_entitlement_bytes: int
    no_swap_reason: NoSwapReason | None
    ceiling_bytes: int | None
    node_memory_bytes: int
    node_swap_bytes: int | None
    limited_swap_assumed: bool = False
    findings: list[Finding]
    history: Revision | None = None
    previous: Revision | None = None
    advice: Advice | None = None
    swap_fit: SwapFit | None = None
    gpu: GpuAdvice | None = None
    ledger: NodeLedger | None = None


class WorkloadReport(Struct, frozen=True):
    workload: Workload
    containers: list[ContainerReport]
    history: dict[str, ContainerHistory]

    @property
    def title(self) -> str:
        namespace, kind, name = self.workload.key
        notes = ", ".join(filter(None, (self.workload.part, self.containers[0].cluster)))
        return f"{kind} {namespace}/{name}{f' ({notes})' if notes else ''}"

    @property
    def advised(self) -> Workload:
        sizes = {row.container: row.advice.memory for row in self.containers if row.advice}
        return self.workload.resized(sizes)


class FullReport(Struct, frozen=True):
    reports: list[WorkloadReport]
    problems: list[Problem]


def report(
    workload: Workload,
    node: Node,
    history: dict[str, ContainerHistory] | None,
    policy: Policy,
    packing: Packing | None,
    *,
    cluster: str = "",
    assumes_swap: bool = False,
) -> WorkloadReport:
    """`history` is None where none was asked for. `assumes_swap` where no metric showed it."""
    rows = [_from_spec(workload, container, node) for container in workload.containers]
    # The ledger and a start-up peak that the user gives are about the pod's main container.
    main = max(rows, key=lambda row: (row.role != "init", row.request_bytes or 0))
    for container, row in zip(workload.containers, rows, strict=True):
        row.cluster = cluster
        row.limited_swap_assumed = assumes_swap and node.kubelet_swaps and bool(node.swap)
        if history and container.name in history:
            own = policy if row is main else replace(policy, startup_peak=None)
            _add_history(row, workload, container, history[container.name], node, own)
        elif history is not None:
            row.findings.append(evidence.NO_HISTORY)
    main.findings += check_workload(workload, node)
    whole = WorkloadReport(workload, rows, history or {})
    if history and main.advice:
        _fit_pod_range(whole, main, node, policy)
    for container, row in zip(workload.containers, rows, strict=True):
        if row.advice and (advised := row.advice.memory) != container.memory:
            row.findings += check_range(container.name, advised, container.allowed, advised=True)
    if packing:
        main.ledger = ledger(whole.advised, node, packing)
        main.findings += check_ledger(main.ledger)
    return whole


def _fit_pod_range(
    whole: WorkloadReport, main: ContainerReport, node: Node, policy: Policy
) -> None:
    """The main container makes up what the pod lacks of the least that a LimitRange admits."""
    workload, pod = whole.workload, whole.advised.memory
    missing = workload.allowed.least_request(pod.limit) - (pod.request or 0)
    if main.advice and missing > 0:
        container = workload.containers[whole.containers.index(main)]
        allowed = replace(container.allowed, least=main.advice.request_bytes + missing)
        seen = whole.history[container.name]
        main.advice = advise(workload, replace(container, allowed=allowed), seen, node, policy)
    if whole.advised.memory != workload.memory:
        main.findings += check_pod_range(whole.advised, advised=True)


def _from_spec(workload: Workload, container: Container, node: Node) -> ContainerReport:
    entitlement, limit = workload.entitlement(container.memory, node), workload.limit_of(container)
    return ContainerReport(
        namespace=workload.key.namespace,
        workload_kind=workload.key.kind,
        workload=workload.key.name,
        part=workload.part,
        replicas=workload.replicas,
        container=container.name,
        role=container.role,
        qos=workload.qos,
        request_bytes=container.memory.request,
        limit_bytes=limit,
        swap_entitlement_bytes=entitlement.bytes,
        no_swap_reason=entitlement.reason,
        ceiling_bytes=limit and limit + usable_swap(workload, container.memory, node),
        node_memory_bytes=node.memory,
        node_swap_bytes=node.swap if node.swap_known else None,
        findings=check_spec(workload, container, node),
    )


def _add_history(
    row: ContainerReport,
    workload: Workload,
    container: Container,
    seen: ContainerHistory,
    node: Node,
    policy: Policy,
) -> None:
    usage = seen.usage
    if container.role is None and usage.peak is None and not row.limit_bytes:
        row.findings.clear()  # Its limit was never read, which does not mean that it has none.
    row.history = _revision(usage)
    row.previous = _revision(seen.previous) if seen.previous else None
    row.advice = advise(workload, container, seen, node, policy)
    if row.advice and row.advice.limit_bytes:
        row.findings = [
            replace(found, fix=evidence.APPLY) if found.code.endswith(_ABOUT_THE_LIMIT) else found
            for found in row.findings
        ]
    swap = usable_swap(workload, container.memory, node)
    row.findings += evidence.check_usage(usage, row.limit_bytes, swap)
    row.findings += evidence.check_earlier(seen.witnesses)
    if row.swap_entitlement_bytes and not swap:
        row.findings.append(evidence.SWAPPINESS_ZERO)
    if row.advice:
        row.swap_fit = swap_fit(usage, container)
        row.findings += evidence.check_basis(usage, row.advice, node, policy)
    else:
        row.findings.append(evidence.NO_HISTORY)
    if usage.vram:
        row.gpu = advise_gpu(usage.vram, container, settled=usage.settled)
        row.findings += check_gpu(row.gpu)


def _revision(usage: Usage) -> Revision:
    return Revision(
        revision=usage.revision,
        pods=usage.pods,
        observed_seconds=round(usage.observed),
        demand_p95_bytes=usage.p95,
        demand_peak_bytes=usage.peak,
        startup_peak_bytes=usage.startup_peak,
        oom_kills=usage.kills.count,
        evictions=usage.evictions,
        mapped_bytes=usage.mapped,
        demand_max_bytes=usage.need_max,
    )
