"""Opens the sources that a question names, and makes a report for each workload."""

import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from swaplens.advise.history.revisions import WorkloadHistory, fold, parts
from swaplens.advise.history.scope import Labels, Scope
from swaplens.advise.history.usage import Run
from swaplens.advise.manifests.cluster import Cluster
from swaplens.advise.manifests.files import read_manifests
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.progress import Progress, unseen
from swaplens.advise.question import Question
from swaplens.advise.report import FullReport, report
from swaplens.advise.sizing.policy import Policy
from swaplens.advise.spec import Inventory, Node, Workload, WorkloadKey, least_swap
from swaplens.errors import SwaplensError, UsageError
from swaplens.kube.client import KubeClient
from swaplens.text import duration

History = Mapping[Labels, list[Run]]  # By cluster.


class _Subject(NamedTuple):
    workload: Workload
    seen: WorkloadHistory | None = None
    cluster: Labels = ()


def gather(question: Question, progress: Progress = unseen) -> FullReport:
    """Specs come from files, else the cluster, else metrics."""
    if question.node_memory == 0:
        raise UsageError("--node-memory must be above 0")
    if question.profile != "balanced" and not question.prometheus:
        raise UsageError("--profile sizes from history, so it needs --prometheus")
    cluster = None
    asked = question.cluster or question.kubeconfig or question.context
    if asked or not (question.filename or question.prometheus):
        cluster = Cluster(KubeClient(question.kubeconfig, question.context), question.namespace)

    inventory = _inventory(question, cluster, progress)
    workloads = inventory and [w for w in inventory.workloads if question.selects(w.key)]
    history = (
        _history(question, _wanted(question, workloads), progress) if question.prometheus else {}
    )
    problems = []
    if inventory:
        subjects = list(_joined(workloads or (), history))
        problems = [p for p in inventory.problems if p.key is None or question.selects(p.key)]
    else:
        subjects = list(_from_metrics(question, history))
    if question.output == "patch" and len(clusters := {s.cluster for s in subjects}) > 1:
        raise _which_cluster(clusters)
    if not subjects and problems:
        raise SwaplensError(f"{problems[0].finding.reason} {problems[0].finding.fix}")
    if not subjects:
        files = ("standard input" if name == "-" else name for name in question.filename)
        source = ", ".join(files) or ("the cluster" if cluster else "the history")
        named = f" named {question.workload}" if question.workload else ""
        within = f" in namespace {question.namespace}" if question.namespace else ""
        raise SwaplensError(f"{source}: no pod or workload{named}{within}")

    policy, reports = Policy(question.profile, question.window, question.startup_peak), []
    nodes = {run.node for runs in history.values() for run in runs if run.node}
    for workload, seen, labels in subjects:
        name = ",".join(map("=".join, labels))
        seen_on = seen.node if seen else None
        node = _node(question, workload, seen_on, cluster, nodes)
        containers = seen.containers if seen else {} if question.prometheus else None
        assumed = not seen_on or question.node_swap is not None
        reports.append(
            report(
                workload,
                node,
                containers,
                policy,
                question.packing,
                cluster=name,
                assumes_swap=assumed,
            )
        )
    return FullReport(reports, problems)


def _inventory(question: Question, cluster: Cluster | None, progress: Progress) -> Inventory | None:
    if question.filename:
        manifests = progress(read_manifests(question.filename), "Reading manifests", "objects")
        return read_inventory(manifests, question.namespace or "default")
    if cluster:
        templates = question.output == "patch" or bool(question.packing)
        return cluster.inventory(templates=templates, progress=progress)
    return None


def _wanted(question: Question, workloads: list[Workload] | None) -> Callable[[Run], bool]:
    """Whether a run may be in the report."""
    if workloads is None:
        return lambda run: question.selects(run.workload)
    keys = {_any_case(workload.key) for workload in workloads}
    by_pattern = [workload for workload in workloads if workload.pod_names]
    return lambda run: (
        _any_case(run.workload) in keys or any(w.has_pod(run.workload, run.pod) for w in by_pattern)
    )


def _by_owner(runs: Iterable[Run]) -> dict[WorkloadKey, list[Run]]:
    owners = defaultdict(list)
    for run in runs:
        owners[_any_case(run.workload)].append(run)
    return owners


def _any_case(key: WorkloadKey) -> WorkloadKey:
    return key._replace(kind=key.kind.lower())


def _from_metrics(question: Question, history: History) -> Iterator[_Subject]:
    for cluster, runs in history.items():
        for key, own in sorted(_by_owner(runs).items()):
            if question.selects(key):
                for part, alike in parts(own):
                    seen = fold(alike, part)
                    yield _Subject(seen.workload, seen, cluster)


def _joined(workloads: Iterable[Workload], history: History) -> Iterator[_Subject]:
    """Each workload with its history."""
    # Nothing says which cluster of a store a spec is meant for.
    if any(history):
        raise _which_cluster(history)
    runs = history.get((), [])
    owners = _by_owner(runs)
    for workload in workloads:
        if workload.pod_names:
            own = [run for run in runs if workload.has_pod(run.workload, run.pod)]
        else:
            own = owners.get(_any_case(workload.key), [])
        seen = fold(own) if own else None
        # An autoscaler may run more or fewer than the spec says.
        yield _Subject(
            replace(workload, replicas=seen.workload.replicas) if seen else workload, seen
        )


def _which_cluster(clusters: Iterable[Labels]) -> UsageError:
    choices = (
        " ".join(f"--match {shlex.quote('='.join(label))}" for label in labels)
        for labels in sorted(clusters)
    )
    return UsageError(
        f"the store has several clusters: choose with {' or '.join(choices)}; "
        "if they are one, give --cluster-label none"
    )


def _node(
    question: Question,
    workload: Workload,
    seen_on: Node | None,
    cluster: Cluster | None,
    others: Iterable[Node],
) -> Node:
    """Flags win, so that one can ask what a node with more swap would give."""
    swappiness = seen_on.swappiness if seen_on else None
    if question.node_memory and question.node_swap is not None:
        return Node(question.node_memory, question.node_swap, swappiness=swappiness)
    node = seen_on or (cluster and cluster.node_of(workload))
    node = node or least_swap(others, holding=workload.memory.request)
    if not node:
        raise SwaplensError(
            f"the node of {workload.key.kind} {workload.key.name} is unknown: "
            "give --node-memory and --node-swap"
        )
    if question.node_swap is not None:
        return Node(node.memory, question.node_swap, swappiness=swappiness)
    return replace(node, memory=question.node_memory or node.memory)


def _history(question: Question, wanted: Callable[[Run], bool], progress: Progress) -> History:
    # Imported here: urllib3 and ssl would slow every check of a manifest.
    from swaplens.advise.history.runs import read_runs

    server = question.connect(question.prometheus or "", progress)
    scope = Scope(
        window=question.window,
        end=question.until or time.time(),
        startup=question.startup_time,
        matchers=question.matchers,
        cluster_label=question.cluster_label,
        namespaces=(question.namespace,) if question.namespace else (),
    )
    if not (history := read_runs(server, scope, wanted)):
        raise SwaplensError(
            f"{server.url} has no history of {scope.series('info')} "
            f"in the window of {duration(question.window)}: is the agent scraped?"
        )
    return history
