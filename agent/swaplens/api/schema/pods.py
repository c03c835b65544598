"""/api/v1/pods."""

from msgspec import Struct

from swaplens.model.entitlement import Qos
from swaplens.model.identity.pods import ContainerSpec, Pod, Termination


class ServedTermination(Struct, frozen=True):
    container_id: str
    reason: str
    exit_code: int
    time: float | None


class ServedContainer(Struct, frozen=True):
    name: str
    request: int | None = None
    limit: int | None = None
    gpus: int = 0
    id: str = ""
    terminations: tuple[ServedTermination, ...] = ()

    @classmethod
    def of(cls, spec: ContainerSpec) -> "ServedContainer":
        ends = tuple(
            ServedTermination(end.container_id, end.reason, end.exit_code, end.time)
            for end in spec.terminations
        )
        return cls(spec.name, spec.request, spec.limit, spec.gpus, spec.id, ends)

    def to_spec(self) -> ContainerSpec:
        ends = tuple(
            Termination(end.container_id, end.reason, end.exit_code, end.time)
            for end in self.terminations
        )
        return ContainerSpec(self.name, self.request, self.limit, self.gpus, self.id, ends)


class ServedPod(Struct, frozen=True):
    uid: str
    namespace: str
    name: str
    containers: tuple[ServedContainer, ...] = ()
    api_uid: str = ""
    qos: Qos | None = None
    critical: bool = False
    workload_kind: str = ""
    workload: str = ""
    revision: str = ""
    created: float = 0.0
    reason: str = ""
    message: str = ""

    @classmethod
    def of(cls, pod: Pod) -> "ServedPod":
        return cls(
            uid=pod.uid,
            namespace=pod.namespace,
            name=pod.name,
            containers=tuple(map(ServedContainer.of, pod.containers)),
            api_uid=pod.api_uid,
            qos=pod.qos,
            critical=pod.critical,
            workload_kind=pod.workload_kind,
            workload=pod.workload,
            revision=pod.revision,
            created=pod.created,
            reason=pod.reason,
            message=pod.message,
        )

    def to_pod(self) -> Pod:
        return Pod(
            uid=self.uid,
            namespace=self.namespace,
            name=self.name,
            containers=tuple(container.to_spec() for container in self.containers),
            api_uid=self.api_uid,
            qos=self.qos,
            critical=self.critical,
            workload_kind=self.workload_kind,
            workload=self.workload,
            revision=self.revision,
            created=self.created,
            reason=self.reason,
            message=self.message,
        )
