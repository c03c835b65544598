"""The short of a long report: who is at risk, who wastes most, and what the advice adds up to."""

from collections.abc import Sequence

from msgspec import Struct

from swaplens.advise.finding import SEVERITIES, Severity
from swaplens.advise.report import WorkloadReport

# What has already hurt, worst first. It ranks above what only might.
_HARM = ("oom_killed", "evicted", "file_thrash", "swap_thrash", "demand_over_limit")


class Risk(Struct, frozen=True):
    workload: str
    severity: Severity
    codes: list[str]


class Waste(Struct, frozen=True):
    workload: str
    replicas: int
    request_bytes: int  # These two are of one pod.
    advised_request_bytes: int

    @property
    def freed_bytes(self) -> int:
        return (self.request_bytes - self.advised_request_bytes) * self.replicas


class Summary(Struct, frozen=True):
    at_risk: list[Risk]
    wasteful: list[Waste]
    freed_bytes: int  # Requests that the advice lowers.
    needed_bytes: int  # Those that it raises.
    freed_nodes: float  # Net, each workload against its own node's RAM. Below 0, nodes are needed.


def summarise(reports: Sequence[WorkloadReport]) -> Summary:
    changes = [(_change(report), report.containers[0].node_memory_bytes) for report in reports]
    wasteful = [change for change, _ in changes if change.freed_bytes > 0]
    risks = sorted((found for report in reports if (found := _risk(report))), key=lambda r: r[0])
    return Summary(
        at_risk=[risk for _, risk in risks],
        wasteful=sorted(wasteful, key=lambda change: -change.freed_bytes),
        freed_bytes=sum(change.freed_bytes for change in wasteful),
        needed_bytes=-sum(min(0, change.freed_bytes) for change, _ in changes),
        freed_nodes=round(sum(change.freed_bytes / memory for change, memory in changes), 2),
    )


def _change(report: WorkloadReport) -> Waste:
    today, advised = (
        workload.memory.request or 0 for workload in (report.workload, report.advised)
    )
    replicas = report.workload.replicas
    return Waste(report.title, 1 if replicas is None else replicas, today, advised)


def _risk(report: WorkloadReport) -> tuple[tuple[int, int, int], Risk] | None:
    """With its rank, in which less is worse."""
    ranked = sorted(
        (
            _HARM.index(f.code) if f.code in _HARM else len(_HARM),
            -SEVERITIES.index(f.severity),
            f.code,
        )
        for row in report.containers
        for f in row.findings
        if f.reaches("warning")
    )
    if not ranked:
        return None
    kills = sum(row.history.oom_kills for row in report.containers if row.history)
    severity = SEVERITIES[-min(level for _, level, _ in ranked)]
    codes = list(dict.fromkeys(code for *_, code in ranked))
    return (*ranked[0][:2], -kills), Risk(report.title, severity, codes)
