"""Lists a cluster's workloads and the sizes of its nodes, once."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.workloads import read_workloads
from swaplens.advise.spec import KINDS, Inventory, Node, Workload, least_swap
from swaplens.errors import SwaplensError
from swaplens.kube.client import KubeClient
from swaplens.model.quantity import parse_bytes

PAGE_LENGTH = 500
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

    def inventory(
        self, *, templates: bool, progress: Callable[[int], object] = lambda count: None
    ) -> Inventory:
        return Inventory(self.workloads(templates=templates), [])

    def workloads(self, *, templates: bool) -> list[Workload]:
        """Each workload as its newest pod has it. Only `templates` reads more than pods."""
        workloads = read_workloads(self._list("Pod", f"/api/v1{self._scope}"))
        if templates:
            declared = {
                workload.key: workload
                for kind in _CONTROLLERS
                for workload in read_workloads(
                    self._list(kind, f"/apis/{KINDS[kind]}{self._scope}")
                )
            }
            workloads = [_with_template(w, declared.get(w.key, w)) for w in workloads]
        return sorted(workloads, key=lambda workload: workload.key)

    def node_of(self, workload: Workload) -> Node | None:
        """The pod's own node, or the least favourable of those that its nodeSelector allows."""
        if machine := self._machines.get(workload.node_name):
            return machine.size
        wanted, machines = workload.node_selector.items(), self._machines.values()
        allowed = [machine for machine in machines if wanted <= machine.labels.items()]
        # A pool scaled to zero leaves none, and must not stop the report on everything else.
        return least_swap(machine.size for machine in allowed or machines)

    @cached_property
    def _machines(self) -> dict[str, _Machine]:
        machines = {}
        for _, _, node in self._list("Node", "/api/v1"):
            status, metadata = node.get("status", {}), node["metadata"]
            if memory := parse_bytes(status.get("capacity", {}).get("memory", 0)):
                # The kubelet reports -1 where it could not read the size.
                swap = max(0, status.get("nodeInfo", {}).get("swap", {}).get("capacity", 0))
                machines[metadata["name"]] = _Machine(
                    metadata.get("labels", {}), Node(memory, swap)
                )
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


def _with_template(pod: Workload, template: Workload) -> Workload:
    declared = {container.name for container in template.containers}
    containers = tuple(replace(c, injected=c.name not in declared) for c in pod.containers)
    return replace(pod, containers=containers, surges=template.surges)
