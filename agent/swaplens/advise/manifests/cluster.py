"""Lists a cluster's workloads and the sizes of its nodes, once."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.related import AUTOSCALER, CLAIMS
from swaplens.advise.manifests.schema import dig, mapping
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.progress import Progress, unseen
from swaplens.advise.spec import KINDS, Inventory, Node, Problem, Workload, least_swap
from swaplens.errors import SwaplensError
from swaplens.kube.client import KubeClient
from swaplens.model.quantity import parse_bytes

PAGE_LENGTH = 500
_REPORTS_SWAP = (1, 33)
_CONTROLLERS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob")


class _Page(msgspec.Struct):
    items: list[dict[str, Any]] | None
    metadata: dict[str, Any]


class _Machine(NamedTuple):
    labels: dict[str, str]
    size: Node


class Cluster:
    def __init__(self, client: KubeClient, namespace: str | None) -> None:
        self._client = client
        self._scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""

    def inventory(self, *, templates: bool, progress: Progress = unseen) -> Inventory:
        """Each workload as its newest pod has it. Only `templates` reads controllers."""
        workloads, problems = read_inventory(self._objects(progress))
        if templates:
            lists = (self._list(kind, f"/apis/{KINDS[kind]}{self._scope}") for kind in _CONTROLLERS)
            declared = {w.key: w for w in read_inventory(chain.from_iterable(lists)).workloads}
            workloads = [_with_template(w, declared.get(w.key, w)) for w in workloads]
        return Inventory(sorted(workloads, key=attrgetter("key", "part")), problems)

    def _objects(self, progress: Progress) -> Iterator[Manifest | Problem]:
        has_claims = False
        pods = self._list("Pod", f"/api/v1{self._scope}")
        for pod in progress(pods, "Listing the cluster", "pods"):
            has_claims = has_claims or bool(dig(pod.body, "spec", "resourceClaims"))
            yield pod
        yield from self._if_allowed("LimitRange", "/api/v1")
        yield from self._if_served(AUTOSCALER, "autoscaling.k8s.io")
        for kind in CLAIMS if has_claims else ():
            yield from self._if_served(kind, "resource.k8s.io")

    def _if_served(self, kind: str, group: str) -> Iterator[Manifest | Problem]:
        """The report does without a kind that is not installed."""
        try:
            served = msgspec.json.decode(self._client.get(f"/apis/{group}", {}))
        except (SwaplensError, msgspec.DecodeError):
            return
        if version := dig(served, "preferredVersion", "groupVersion"):
            yield from self._if_allowed(kind, f"/apis/{version}")

    def _if_allowed(self, kind: str, root: str) -> Iterator[Manifest | Problem]:
        try:
            yield from self._list(kind, f"{root}{self._scope}")
        except SwaplensError as error:
            reason = f"{kind}s are not taken into account: {error}"
            finding = Finding("not_listed", "info", reason, f"Allow this user to list {kind}s.")
            yield Problem(self._client.host, None, finding)

    def node_of(self, workload: Workload) -> Node | None:
        """The pod's own node, or the least favourable of those that its nodeSelector allows."""
        if machine := self._machines.get(workload.node_name):
            return machine.size
        wanted, machines = workload.node_selector.items(), self._machines.values()
        allowed = [machine for machine in machines if wanted <= machine.labels.items()]
        # A pool scaled to zero leaves none, and must not stop the report on everything else.
        sizes = (machine.size for machine in allowed or machines)
        return least_swap(sizes, holding=workload.memory.request)

    @cached_property
    def _machines(self) -> dict[str, _Machine]:
        machines = {}
        for _, _, node in self._list("Node", "/api/v1"):
            status, metadata = node.get("status", {}), node["metadata"]
            if memory := parse_bytes(status.get("capacity", {}).get("memory", 0)):
                swap = _swap(mapping(status, "nodeInfo"))
                size = Node(memory, swap or 0, swap_known=swap is not None)
                machines[metadata["name"]] = _Machine(metadata.get("labels", {}), size)
        return machines

    def _list(self, kind: str, prefix: str) -> Iterator[Manifest]:
        query: dict[str, str | int] = {"limit": PAGE_LENGTH}
        while True:
            answer = self._client.get(f"{prefix}/{kind.lower()}s", query)
            try:
                page = msgspec.json.decode(answer, type=_Page)
            except msgspec.DecodeError as error:
                raise SwaplensError(f"{self._client.host} is not a Kubernetes API") from error
            yield from (Manifest(self._client.host, kind, item) for item in page.items or ())
            if not page.metadata.get("continue"):
                return
            query["continue"] = page.metadata["continue"]


def _swap(info: dict[str, Any]) -> int | None:
    """A kubelet that reports swap leaves it out when there is none, and gives -1 for an error."""
    if (capacity := dig(info, "swap", "capacity")) is not None:
        return capacity if capacity >= 0 else None
    version = re.match(r"v(\d+)\.(\d+)", str(info.get("kubeletVersion")))
    return 0 if version and (int(version[1]), int(version[2])) >= _REPORTS_SWAP else None


def _with_template(pod: Workload, template: Workload) -> Workload:
    declared = {container.name for container in template.containers}
    containers = tuple(replace(c, injected=c.name not in declared) for c in pod.containers)
    return replace(pod, containers=containers, surges=template.surges)
