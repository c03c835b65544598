"""The few fields of pods, nodes and Services that it takes to find something in a cluster."""

from collections.abc import Mapping
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct, field

from swaplens.kube.client import KubeClient
from swaplens.kube.pod_reader import workload_of_pod
from swaplens.kube.pod_schema import Metadata
from swaplens.model.identity.workload import WorkloadName


class _Object(Struct, rename="camel", kw_only=True):
    pass


class _Metadata(_Object):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}


class _PodMetadata(Metadata, frozen=True):
    deletion_timestamp: datetime | None = None


class _Port(_Object):
    container_port: int
    name: str = ""


class _HttpGet(_Object):
    scheme: str = "HTTP"


class _Probe(_Object):
    http_get: _HttpGet | None = None


class _Variable(_Object):
    name: str  # Never its value.


class _Container(_Object):
    ports: list[_Port] = []
    readiness_probe: _Probe | None = None
    env: list[_Variable] = []


class _PodSpec(_Object):
    node_name: str = ""
    containers: list[_Container] = []


class _Waiting(_Object):
    reason: str = ""


class _State(_Object):
    waiting: _Waiting | None = None


class _ContainerStatus(_Object):
    state: _State = field(default_factory=_State)


class _Condition(_Object):
    type: str
    status: str


class _PodStatus(_Object):
    phase: str = "Pending"
    reason: str = ""
    conditions: list[_Condition] = []
    container_statuses: list[_ContainerStatus] = []


class NamedObject(_Object):
    metadata: _Metadata


class ListedPod(_Object):
    """With the ports, probes and states that the agent's own `ApiPod` must not keep."""

    metadata: _PodMetadata
    spec: _PodSpec = field(default_factory=_PodSpec)
    status: _PodStatus = field(default_factory=_PodStatus)

    @property
    def workload(self) -> WorkloadName:
        return workload_of_pod(self.metadata)

    @property
    def is_ready(self) -> bool:
        is_ready = any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)
        return is_ready and not self.metadata.deletion_timestamp

    @property
    def state(self) -> str:
        """As `kubectl get pods` says it, such as Running or CrashLoopBackOff."""
        waits = (each.state.waiting for each in self.status.container_statuses)
        reason = next((wait.reason for wait in waits if wait), "")
        return self.status.reason or reason or self.status.phase

    def port(self, name: str) -> int | None:
        ports = (port for container in self.spec.containers for port in container.ports)
        return next((port.container_port for port in ports if port.name == name), None)


class ServicePort(_Object):
    port: int
    name: str = ""
    target_port: int | str = 0
    app_protocol: str = ""


class _ServiceSpec(_Object):
    selector: dict[str, str] = {}
    ports: list[ServicePort] = []


class ListedService(NamedObject):
    spec: _ServiceSpec = field(default_factory=_ServiceSpec)


def collection(resource: str, namespace: str | None) -> str:
    within = f"namespaces/{quote(namespace, safe='')}/" if namespace else ""
    return f"/api/v1/{within}{resource}"


def selector(terms: Mapping[str, str]) -> str:
    """A backslash, comma or equals sign in a value is escaped, so that it adds no term."""
    escapes = str.maketrans({character: f"\\{character}" for character in "\\,="})
    return ",".join(f"{key}={value.translate(escapes)}" for key, value in terms.items())


def list_pods(
    client: KubeClient,
    namespace: str | None,
    *,
    labels: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
) -> list[ListedPod]:
    query = {"labelSelector": selector(labels or {}), "fieldSelector": selector(fields or {})}
    return client.cached_list(collection("pods", namespace), ListedPod, query)
