"""Opens the sources that a question names, and makes a report for each workload."""

import re
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.history.promql import Scope, literal
from swaplens.advise.history.usage import WorkloadHistory, fold
from swaplens.advise.manifests.cluster import Cluster
from swaplens.advise.manifests.files import read_manifests
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.report import Answer, report
from swaplens.advise.sizing.advice import Policy, Profile
from swaplens.advise.sizing.ledger import Packing
from swaplens.advise.spec import Inventory, Node, Workload, WorkloadKey, least_swap
from swaplens.errors import SwaplensError, UsageError
from swaplens.kube.client import KubeClient
from swaplens.text import duration

if TYPE_CHECKING:
    from swaplens.advise.history.prometheus import Credentials


class Question(Struct, frozen=True, kw_only=True):
    filename: tuple[str, ...]
    cluster: bool
    kubeconfig: Path | None
    context: str | None
    namespace: str | None
    workload: str | None
    node_memory: int | None
    node_swap: int | None
    reserve: int | None
    replicas_per_node: int | None
    startup_peak: int | None
    prometheus: str | None
    window: int
    until: float | None
    startup_time: int
    profile: Profile
    match: tuple[str, ...]
    bearer_token: str | None
    bearer_token_file: Path | None
    tenant: str | None
    tenant_header: str
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None
    output: str

    @property
    def packing(self) -> Packing | None:
        if (self.reserve, self.replicas_per_node, self.startup_peak) == (None, None, None):
            return None
        return Packing(self.reserve or 0, self.replicas_per_node or 1, self.startup_peak)

    def selects(self, key: WorkloadKey) -> bool:
        names = ("", key.name.lower(), f"{key.kind}/{key.name}".lower())
        return (self.workload or "").lower() in names and self.namespace in (None, key.namespace)


def gather(question: Question) -> Answer:
    """Specs come from files, else the cluster, else metrics."""
    if question.node_memory == 0:
        raise UsageError("--node-memory must be above 0")
    if question.profile != "balanced" and not question.prometheus:
        raise UsageError("--profile sizes from history, so it needs --prometheus")
    cluster = None
    asked = question.cluster or question.kubeconfig or question.context
    if asked or not (question.filename or question.prometheus):
        cluster = Cluster(KubeClient(question.kubeconfig, question.context), question.namespace)

    inventory = None
    if question.filename:
        inventory = read_inventory(
            read_manifests(question.filename), question.namespace or "default"
        )
    elif cluster:
        inventory = cluster.inventory(
            templates=question.output == "patch" or bool(question.packing)
        )
    history = _history(question) if question.prometheus else {}
    workloads, problems = inventory or Inventory([seen.workload for seen in history.values()], [])
    problems = [p for p in problems if p.key is None or question.selects(p.key)]

    policy, reports = Policy(question.profile, question.window, question.startup_peak), []
    any_node = least_swap(seen.node for seen in history.values() if seen.node)
    for workload in workloads:
        if question.selects(workload.key):
            seen = history.get(workload.key)
            node = _node(question, workload, seen.node if seen else None, cluster, any_node)
            containers = seen.containers if seen else {} if question.prometheus else None
            reports.append(report(workload, node, containers, policy, question.packing))
    if not reports and problems:
        raise SwaplensError(f"{problems[0].finding.reason} {problems[0].finding.fix}")
    if not reports:
        files = ("standard input" if name == "-" else name for name in question.filename)
        source = ", ".join(files) or ("the cluster" if cluster else "the history")
        named = f" named {question.workload}" if question.workload else ""
        within = f" in namespace {question.namespace}" if question.namespace else ""
        raise SwaplensError(f"{source}: no pod or workload{named}{within}")
    return Answer(reports, problems)


def _node(
    question: Question,
    workload: Workload,
    seen_on: Node | None,
    cluster: Cluster | None,
    any_node: Node | None,
) -> Node:
    """Flags win, so that one can ask what a node with more swap would give."""
    if question.node_memory and question.node_swap is not None:
        return Node(question.node_memory, question.node_swap)
    node = seen_on or (cluster and cluster.node_of(workload)) or any_node
    if not node:
        raise SwaplensError(
            f"the node of {workload.key.kind} {workload.key.name} is unknown: "
            "give --node-memory and --node-swap"
        )
    if question.node_swap is not None:
        return Node(node.memory, question.node_swap)
    return replace(node, memory=question.node_memory or node.memory)


def _history(question: Question) -> dict[WorkloadKey, WorkloadHistory]:
    # Imported here: urllib3 and ssl would slow every check of a manifest.
    from swaplens.advise.history.prometheus import Prometheus
    from swaplens.advise.history.runs import read_runs

    server = Prometheus(question.prometheus or "", _access(question))
    in_namespace = (f"namespace={literal(question.namespace)}",) if question.namespace else ()
    scope = Scope(question.window, tuple(map(_matcher, question.match)), in_namespace)
    runs = read_runs(server, scope, question.until or time.time(), question.startup_time)
    if not runs:
        matchers = ", ".join((*scope.matchers, *in_namespace))
        raise SwaplensError(
            f"{server.url} has no history of swaplens_container_info{{{matchers}}} "
            f"in the window of {duration(question.window)}: is the agent scraped?"
        )
    return fold(runs)


def _matcher(text: str) -> str:
    if not (match := re.fullmatch(r'([a-zA-Z_]\w*)=("?)(.*)\2', text, re.ASCII)):
        raise UsageError(f"--match {text}: expected LABEL=VALUE, such as cluster=prod")
    return f"{match[1]}={literal(match[3])}"


def _access(question: Question) -> "Credentials":
    from swaplens.advise.history.prometheus import Credentials

    token = question.bearer_token
    if question.bearer_token_file:
        token = question.bearer_token_file.read_text("utf-8-sig", errors="replace")
    return Credentials(
        bearer_token=token and token.strip(),
        tenant=question.tenant,
        tenant_header=question.tenant_header,
        ca_file=question.ca_file,
        cert_file=question.cert_file,
        key_file=question.key_file,
    )
