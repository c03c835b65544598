"""What is known of a pod apart from its cgroups."""

from msgspec import Struct

from swaplens.model.entitlement import Qos


class Termination(Struct, frozen=True):
    container_id: str
    reason: str
    exit_code: int
    time: float | None


class ContainerSpec(Struct, frozen=True):
    name: str
    request: int | None = None
    limit: int | None = None
    gpus: int = 0
    id: str = ""  # The latest run.
    terminations: tuple[Termination, ...] = ()  # Newest first.


class Pod(Struct, frozen=True):
    uid: str  # As in its cgroup's name. A static pod has another in the API.
    namespace: str
    name: str
    containers: tuple[ContainerSpec, ...] = ()
    api_uid: str = ""
    qos: Qos | None = None
    critical: bool = False
    workload_kind: str = ""
    workload: str = ""
    revision: str = ""
    created: float = 0.0
    reason: str = ""  # Why the pod as a whole ended, such as "Evicted".
    message: str = ""

    @property
    def has_spec(self) -> bool:
        """False for a pod known only by its log names: its requests and limits are unknown."""
        return bool(self.api_uid)

    def container(self, name: str | None) -> ContainerSpec | None:
        return next((spec for spec in self.containers if spec.name == name), None)
