"""The advice as a strategic merge patch."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from swaplens.advise.checks import check_pod_range, check_range, roomier_limit
from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import Usage
from swaplens.advise.report import WorkloadReport
from swaplens.advise.sizing.advice import Advice
from swaplens.advise.spec import KINDS, PAGE, Resource, Workload, pod_spec_path, quantity

_SHOWN = 3
IN_PLACE_FIRST = (
    "First raise the limit in place, which needs no restart (Kubernetes 1.33 or later):"
)
SWAP_ASSUMED = "The kubelet's swapBehavior is assumed to be LimitedSwap: only metrics show it."


class Patch(Struct, frozen=True):
    body: dict[str, Any] | None  # None where nothing can be changed.
    notes: list[str]


def patch(report: WorkloadReport) -> Patch:
    """Changes memory requests and limits, and nothing else."""
    workload = report.workload
    changes, notes = _changes(report)
    notes += _warnings(report)
    if not changes:
        return Patch(None, notes)
    if not workload.patchable or workload.key.kind not in KINDS:
        return Patch(None, [*_in_place(report), *_by_hand(workload, changes), *notes])
    spec: dict[str, Any] = defaultdict(list)
    for container in workload.containers:
        if memory := changes.get(container.name):
            field = "initContainers" if container.role in ("init", "sidecar") else "containers"
            resources = _resources(memory)
            if container.memory.limit == 0:  # It means none, but no request may be above it.
                resources.setdefault("limits", {"memory": None})
            spec[field].append({"name": container.name, "resources": resources})
    # Stated even if unchanged: a request left to its default would follow the containers'.
    if pod_level := _resources(workload.resized(changes).pod_memory):
        spec["resources"] = pod_level
    body = dict(spec)
    namespace, kind, name = workload.key
    for field in reversed(pod_spec_path(kind)):
        body = {field: body}
    identity = {"kind": kind, "metadata": {"name": name, "namespace": namespace}}
    body = {"apiVersion": workload.api_version or KINDS[kind]} | identity | body
    return Patch(body, [*_in_place(report), *_how_to_apply(workload, changes), *notes])


def _changes(report: WorkloadReport) -> tuple[dict[str, Resource], list[str]]:
    changes: dict[str, Resource] = {}
    notes = []
    running = {name for name, seen in report.history.items() if seen.running}
    for container, row in zip(report.workload.containers, report.containers, strict=True):
        name, today = container.name, container.memory
        roomier = roomier_limit(today.request or 0, today.limit or 0)
        memory = (
            row.advice.memory if row.advice else Resource(today.request, roomier or today.limit)
        )
        if memory == today and not _resized_in_place(report.history.get(name), today):
            continue
        if not row.advice and _refused(report.workload.resized(changes | {name: memory})):
            notes.append(f"{name} is left out: the namespace's LimitRange would refuse it.")
        elif container.injected:
            notes.append(f"{name} is left out: it is added to the pod, not part of its template.")
        elif container.role is None and running and name not in running:
            notes.append(f"{name} is left out: it may be an init container. Add --cluster or -f.")
        else:
            changes[name] = memory
    return changes, notes


def _refused(workload: Workload) -> bool:
    own = (any(check_range(c.name, c.memory, c.allowed)) for c in workload.containers)
    return any(own) or any(check_pod_range(workload))


def _resized_in_place(seen: ContainerHistory | None, today: Resource) -> bool:
    """Whether this revision suffered under a lower limit, which its template then still has."""
    usage = seen.usage if seen else Usage()
    limits = (usage.refaults.limit, usage.swap_ins.limit, usage.kills.ceiling)
    return any(limit + PAGE <= (today.limit or 0) for limit in limits if limit)


def resize_lines(advice: Advice) -> list[str]:
    """The commands for its first few pods."""
    lines, rest = advice.resize_commands[:_SHOWN], advice.resize_commands[_SHOWN:]
    return [*lines, *([f"# And {len(rest)} more in --output json."] if rest else [])]


def _in_place(report: WorkloadReport) -> list[str]:
    commands = [
        line for row in report.containers if row.advice for line in resize_lines(row.advice)
    ]
    return [IN_PLACE_FIRST, *commands, "Then make it last:"] if commands else []


def _warnings(report: WorkloadReport) -> Iterator[str]:
    """Whoever applies the patch may never see the table."""
    for row in report.containers:
        for finding in row.findings:
            yield f"{row.container}: {finding.severity}: {finding.reason}"
        if row.advice:
            yield " ".join(
                (f"{row.container}: limit: {row.advice.limit_reason}.", *row.advice.notes)
            )
    if any(row.limited_swap_assumed for row in report.containers):
        yield SWAP_ASSUMED


def _by_hand(workload: Workload, changes: dict[str, Resource]) -> Iterator[str]:
    """A strategic merge on a custom kind would replace its whole list of containers."""
    namespace, kind, name = workload.key
    for container in workload.containers:
        if memory := changes.get(container.name):
            amounts = _resources(memory).items()
            sizes = ", ".join(f"{field}.memory {amount['memory']}" for field, amount in amounts)
            where = container.resources_at or f"container {container.name}"
            yield f"{kind} {namespace}/{name}: set {sizes} at {where}"


def _how_to_apply(workload: Workload, changes: dict[str, Resource]) -> list[str]:
    namespace, kind, name = workload.key
    if kind in ("Pod", "Job"):
        notes = [f"{kind} {namespace}/{name} takes no such patch live: merge it into its manifest."]
    else:
        notes = [
            shlex.join(
                ["kubectl", "patch", kind.lower(), name, "-n", namespace, "--patch-file", "FILE"]
            )
        ]
    notes.append("Applying it restarts the containers.")
    if len(changes) > 1 and workload.containers[0].role is None:
        notes.append("Metrics do not show sidecars. If the patch is refused, add --cluster or -f.")
    return notes


def _resources(memory: Resource) -> dict[str, Any]:
    amounts = {"requests": memory.request, "limits": memory.limit}
    return {field: {"memory": quantity(count)} for field, count in amounts.items() if count}
