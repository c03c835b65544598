"""Puts specs, history, findings and advice together. Field names are those of the JSON output."""

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.checks import check_spec, check_workload
from swaplens.advise.finding import Finding
from swaplens.advise.history.usage import ContainerHistory, Usage
from swaplens.advise.sizing import evidence
from swaplens.advise.sizing.advice import Advice, Policy, advise
from swaplens.advise.sizing.ledger import NodeLedger, Packing, check_ledger, ledger
from swaplens.advise.sizing.vram import GpuAdvice, advise_gpu, check_gpu
from swaplens.advise.spec import Container, Node, Problem, Role, Workload
from swaplens.model.entitlement import NoSwapReason, Qos


class Revision(Struct, frozen=True):
    revision: str
    pods: int
    observed_seconds: int
    demand_p95_bytes: int | None
    demand_peak_bytes: int | None
    startup_peak_bytes: int | None
    oom_kills: int


class ContainerReport(Struct, kw_only=True):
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
    findings: list[Finding]
    history: Revision | None = None
    previous: Revision | None = None
    advice: Advice | None = None
    gpu: GpuAdvice | None = None
    ledger: NodeLedger | None = None


class WorkloadReport(Struct, frozen=True):
    workload: Workload
    containers: list[ContainerReport]
    history: dict[str, ContainerHistory]


class Answer(Struct, frozen=True):
    reports: list[WorkloadReport]
    problems: list[Problem]


def report(
    workload: Workload,
    node: Node,
    history: dict[str, ContainerHistory] | None,
    policy: Policy,
    packing: Packing | None,
) -> WorkloadReport:
    """`history` is None where none was asked for."""
    rows = [_from_spec(workload, container, node) for container in workload.containers]
    # The ledger and a start-up peak that the user gives are about the pod's main container.
    main = max(rows, key=lambda row: (row.role != "init", row.request_bytes or 0))
    for container, row in zip(workload.containers, rows, strict=True):
        if history and container.name in history:
            own = policy if row is main else replace(policy, startup_peak=None)
            _add_history(row, workload, container, history[container.name], node, own)
        elif history is not None:
            row.findings.append(evidence.NO_HISTORY)
    main.findings += check_workload(workload, node)
    if packing:
        advised = {row.container: row.advice.memory for row in rows if row.advice}
        main.ledger = ledger(workload.resized(advised), node, packing)
        main.findings += check_ledger(main.ledger)
    return WorkloadReport(workload, rows, history or {})


def _from_spec(workload: Workload, container: Container, node: Node) -> ContainerReport:
    earned, limit = workload.entitlement(container.memory, node), workload.limit_of(container)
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
        swap_entitlement_bytes=earned.bytes,
        no_swap_reason=earned.reason,
        ceiling_bytes=limit and limit + earned.bytes,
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
    if container.role is None and usage.peak is None:
        row.findings.clear()  # Its limit was never read, which does not mean that it has none.
    row.history = _revision(usage)
    row.previous = _revision(seen.previous) if seen.previous else None
    row.advice = advise(workload, container, usage, node, policy)
    row.findings += evidence.check_usage(usage, row.limit_bytes, row.swap_entitlement_bytes)
    if row.advice:
        row.findings += evidence.check_basis(usage, row.advice, row.limit_bytes, node, policy)
    else:
        row.findings.append(evidence.NO_HISTORY)
    if usage.vram:
        row.gpu = advise_gpu(usage.vram, container)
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
    )
