"""Finds each node's agent by its label, and the nodes that have none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from swaplens import DEFAULT_ADDRESS
from swaplens.client.cluster.answers import UNFIT, Gap
from swaplens.client.cluster.connection import PodPort
from swaplens.client.cluster.objects import ListedPod, NamedObject, list_pods, selector
from swaplens.errors import SwaplensError
from swaplens.kube.client import ApiError, KubeClient
from swaplens.text import some_of

ROLE_HINT = "bind swaplens-operator (the chart's value `operators`)"
_LABELS = {"app.kubernetes.io/name": "swaplens"}
# The nodes that the chart keeps its agents off.
_UNFIT_LABELS = {
    "kubernetes.io/os": "windows",
    "eks.amazonaws.com/compute-type": "fargate",
    "type": "virtual-kubelet",
}
_USUAL_NAMESPACE = "swaplens"
_DEFAULT_PORT = int(DEFAULT_ADDRESS.rpartition(":")[2])


class AgentList(NamedTuple):
    by_node: dict[str, PodPort]
    gaps: list[Gap]
    unfit: Sequence[str] = ()


def find_agents(client: KubeClient, namespace: str | None, nodes: Sequence[str]) -> AgentList:
    """With no `nodes`, those of the whole cluster. One node costs the same at any size."""
    pods = _agent_pods(client, namespace, nodes[0] if len(nodes) == 1 else None)
    if len(namespaces := sorted({pod.metadata.namespace for pod in pods})) > 1:
        # Anyone who may make a pod can give it the label, so none is preferred.
        raise SwaplensError(
            f"pods in several namespaces are labelled as agents ({some_of(namespaces)}):"
            " choose with --agent-namespace"
        )
    if not pods and len(nodes) != 1:
        where = f"the namespace {namespace}" if namespace else client.host
        raise SwaplensError(
            f"no pod in {where} has the label {selector(_LABELS)}: is it installed?"
        )
    # In a rollout a node may have two. The better one comes last, and stays.
    pods.sort(key=lambda pod: (pod.state == "Running", pod.is_ready))
    best = {pod.spec.node_name: pod for pod in pods if pod.spec.node_name}
    gaps: list[Gap] = []
    fitness = {} if nodes else _all_nodes(client, gaps)
    running = {node for node, pod in best.items() if pod.state == "Running"}
    unfit = {node for node, is_fit in fitness.items() if not is_fit} - running
    found = AgentList({}, gaps, sorted(unfit))
    for node in sorted(set(nodes) or {*best, *fitness} - unfit):
        if (pod := best.get(node)) is None:
            found.gaps.append(Gap(node, "no_agent", _why_none(client, node if nodes else None)))
        elif pod.state != "Running":
            found.gaps.append(Gap(node, "agent_down", f"its agent is down ({pod.state})"))
        else:
            found.by_node[node] = _port_of(pod)
    return found


def _agent_pods(client: KubeClient, namespace: str | None, node: str | None) -> list[ListedPod]:
    fields = {"spec.nodeName": node} if node else {}
    has_looked = False
    for place in [namespace] if namespace else _places(client):
        try:
            pods = list_pods(client, place, labels=_LABELS, fields=fields)
        except ApiError as error:
            if error.status != 403:
                raise
            continue
        if pods or place is None or namespace:
            return pods
        has_looked |= place == _USUAL_NAMESPACE and bool(node)
    if has_looked:
        return []
    where = f"in {namespace}" if namespace else "in all namespaces, to find the agents"
    other_way = "" if namespace else ", or give --agent-namespace"
    raise SwaplensError(f"you may not list pods {where}: {ROLE_HINT}{other_way}")


def _places(client: KubeClient) -> Iterator[str | None]:
    """All namespaces, and for someone who may not list those, the likely ones."""
    yield from (None, _USUAL_NAMESPACE)
    yield client.namespace


def _all_nodes(client: KubeClient, gaps: list[Gap]) -> dict[str, bool]:
    try:
        return _fitness(client, {})
    except ApiError as error:
        if error.status == 403:
            said = f"you may not list nodes, so any that has no agent goes unnoticed: {ROLE_HINT}"
            gaps.append(Gap(None, "forbidden", said))
        else:
            gaps.append(Gap(None, "error", f"a node with no agent would go unnoticed: {error}"))
        return {}


def _fitness(client: KubeClient, query: dict[str, str]) -> dict[str, bool]:
    """For each node, whether an agent can run on it."""
    nodes = client.cached_list("/api/v1/nodes", NamedObject, query, metadata_only=True)
    return {
        node.metadata.name: _UNFIT_LABELS.items().isdisjoint(node.metadata.labels.items())
        for node in nodes
    }


def _why_none(client: KubeClient, typed: str | None) -> str:
    if typed:
        try:
            fitness = _fitness(client, {"fieldSelector": selector({"metadata.name": typed})})
        except ApiError:
            return "no agent runs there, or there is no such node"
        if not fitness.get(typed):
            return UNFIT if fitness else "the cluster has no such node"
    return "no agent runs there"


def _port_of(pod: ListedPod) -> PodPort:
    containers = pod.spec.containers
    probes = (each.readiness_probe.http_get for each in containers if each.readiness_probe)
    has_tls = any(probe and probe.scheme == "HTTPS" for probe in probes) or any(
        variable.name == "SWAPLENS_TLS_CERT" for each in containers for variable in each.env
    )
    port = pod.port("metrics") or _DEFAULT_PORT
    return PodPort(pod.metadata.namespace, pod.metadata.name, port, has_tls)
