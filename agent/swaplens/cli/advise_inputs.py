"""The flags of `swaplens advise`, and the sources that they choose."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct

from swaplens.advise.history.promql import Scope, literal
from swaplens.advise.history.usage import WorkloadHistory, fold
from swaplens.advise.manifests.cluster import Cluster
from swaplens.advise.manifests.files import read_manifests
from swaplens.advise.manifests.workloads import LARGEST_QUANTITY, read_workloads
from swaplens.advise.report import WorkloadReport, report
from swaplens.advise.sizing.advice import Policy, Profile
from swaplens.advise.sizing.ledger import Packing
from swaplens.advise.spec import MIB, Node, Workload, WorkloadKey, least_swap
from swaplens.errors import SwaplensError
from swaplens.kube.client import KubeClient
from swaplens.model.quantity import parse_bytes
from swaplens.text import duration

if TYPE_CHECKING:
    from swaplens.advise.history.prometheus import Access

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
LONGEST = 90 * _SECONDS["d"]


class _Parsed(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    def __init__(self, name: str, parse: Callable[[str], float]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _size(text: str) -> int:
    count = parse_bytes(text)
    if count and not MIB <= count <= LARGEST_QUANTITY:
        raise ValueError(f"{text} is {count} bytes; give a size with its unit, such as 64Gi")
    return count


def _duration(text: str) -> int:
    if not re.fullmatch(r"([0-9]{1,9}[smhdw])+", text):
        raise ValueError(f"{text!r} is not a duration such as 90m, 48h or 7d")
    seconds = sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(.)", text))
    if not 10 <= seconds <= LONGEST:
        raise ValueError(f"{text} is not between 10 s and {duration(LONGEST)}")
    return seconds


def _time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


SIZE, DURATION, TIME = (
    _Parsed("size", _size),
    _Parsed("duration", _duration),
    _Parsed("time", _time),
)


class Inputs(Struct, frozen=True, kw_only=True):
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


def gather(inputs: Inputs) -> list[WorkloadReport]:
    """Specs come from files, else the cluster, else metrics."""
    if inputs.node_memory == 0:
        raise click.UsageError("--node-memory must be above 0")
    if inputs.profile != "balanced" and not inputs.prometheus:
        raise click.UsageError("--profile sizes from history, so it needs --prometheus")
    cluster = None
    asked = inputs.cluster or inputs.kubeconfig or inputs.context
    if asked or not (inputs.filename or inputs.prometheus):
        cluster = Cluster(KubeClient(inputs.kubeconfig, inputs.context), inputs.namespace)

    workloads = None
    if inputs.filename:
        workloads = read_workloads(read_manifests(inputs.filename), inputs.namespace or "default")
    elif cluster:
        workloads = cluster.workloads(templates=inputs.output == "patch" or bool(inputs.packing))
    history = _history(inputs) if inputs.prometheus else {}
    if workloads is None:
        workloads = [seen.workload for seen in history.values()]

    policy, reports = Policy(inputs.profile, inputs.window, inputs.startup_peak), []
    any_node = least_swap(seen.node for seen in history.values() if seen.node)
    for workload in workloads:
        if inputs.selects(workload.key):
            seen = history.get(workload.key)
            node = _node(inputs, workload, seen.node if seen else None, cluster, any_node)
            containers = seen.containers if seen else {} if inputs.prometheus else None
            reports.append(report(workload, node, containers, policy, inputs.packing))
    if not reports:
        files = ("standard input" if name == "-" else name for name in inputs.filename)
        source = ", ".join(files) or ("the cluster" if cluster else "the history")
        named = f" named {inputs.workload}" if inputs.workload else ""
        within = f" in namespace {inputs.namespace}" if inputs.namespace else ""
        raise SwaplensError(f"{source}: no pod or workload{named}{within}")
    return reports


def _node(
    inputs: Inputs,
    workload: Workload,
    seen_on: Node | None,
    cluster: Cluster | None,
    any_node: Node | None,
) -> Node:
    """Flags win, so that one can ask what a node with more swap would give."""
    if inputs.node_memory and inputs.node_swap is not None:
        return Node(inputs.node_memory, inputs.node_swap)
    node = seen_on or (cluster and cluster.node_of(workload)) or any_node
    if not node:
        raise SwaplensError(
            f"the node of {workload.key.kind} {workload.key.name} is unknown: "
            "give --node-memory and --node-swap"
        )
    if inputs.node_swap is not None:
        return Node(node.memory, inputs.node_swap)
    return Node(inputs.node_memory or node.memory, node.swap, node.kubelet_swaps)


def _history(inputs: Inputs) -> dict[WorkloadKey, WorkloadHistory]:
    # Imported here: urllib3 and ssl would slow every check of a manifest.
    from swaplens.advise.history.prometheus import Prometheus
    from swaplens.advise.history.runs import read_runs

    server = Prometheus(inputs.prometheus or "", _access(inputs))
    in_namespace = (f"namespace={literal(inputs.namespace)}",) if inputs.namespace else ()
    scope = Scope(inputs.window, tuple(map(_matcher, inputs.match)), in_namespace)
    runs = read_runs(server, scope, inputs.until or time.time(), inputs.startup_time)
    if not runs:
        matchers = ", ".join((*scope.matchers, *in_namespace))
        raise SwaplensError(
            f"{server.url} has no history of swaplens_container_info{{{matchers}}} "
            f"in the window of {duration(inputs.window)}: is the agent scraped?"
        )
    return fold(runs)


def _matcher(text: str) -> str:
    if not (match := re.fullmatch(r'([a-zA-Z_]\w*)=("?)(.*)\2', text, re.ASCII)):
        raise click.UsageError(f"--match {text}: expected LABEL=VALUE, such as cluster=prod")
    return f"{match[1]}={literal(match[3])}"


def _access(inputs: Inputs) -> "Access":
    from swaplens.advise.history.prometheus import Access

    token = inputs.bearer_token
    if inputs.bearer_token_file:
        token = inputs.bearer_token_file.read_text("utf-8-sig", errors="replace")
    return Access(
        bearer_token=token and token.strip(),
        tenant=inputs.tenant,
        tenant_header=inputs.tenant_header,
        ca_file=inputs.ca_file,
        cert_file=inputs.cert_file,
        key_file=inputs.key_file,
    )
