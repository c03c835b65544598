"""What is known of a pod apart from its cgroups."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from swaplens.model.entitlement import Qos

Role = Literal["app", "sidecar", "init"]


class Termination(Struct, frozen=True):
    container_id: str
    reason: str
    exit_code: int
    time: float | None
    started: float | None = None


class ContainerSpec(Struct, frozen=True):
    name: str
    request: int | None = None
    limit: int | None = None
    gpus: int = 0
    id: str = ""  # The latest run.
    terminations: tuple[Termination, ...] = ()  # Newest first.


class MountPoint(Struct, frozen=True):
    container: str
    path: str


class MemoryVolume(Struct, frozen=True):
    """An emptyDir with `medium: Memory`."""

    name: str
    size_limit: int | None = None
    mounts: tuple[MountPoint, ...] = ()


class Eviction(Struct, frozen=True):
    """As the kubelet tells it in the pod's status."""

    resource: str = ""  # What the node was low on. Empty where the pod passed a storage limit.
    time: float | None = None
    threshold: int | None = None
    available: int | None = None
    usage: tuple[tuple[str, int], ...] = ()  # By container, for those over their request.

    @property
    def is_for_memory(self) -> bool:
        return self.resource == "memory"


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
    message: str = ""  # Only the kubelet's own sentences, never free text.
    priority: int = 0
    memory_volumes: tuple[MemoryVolume, ...] = ()
    eviction: Eviction | None = None
    node: str = ""  # Empty where the source has already picked this node's pods.
    request: int = 0  # Of memory, for the whole pod, as the kubelet takes it to rank evictions.

    @property
    def has_spec(self) -> bool:
        """False for a pod known only by its log names: its requests and limits are unknown."""
        return bool(self.api_uid)

    def container(self, name: str | None) -> ContainerSpec | None:
        return next((spec for spec in self.containers if spec.name == name), None)


def scheduled_total(amounts: Iterable[tuple[Role, int]]) -> int:
    """A pod's sum as the scheduler takes it: an init container runs beside earlier sidecars."""
    apps = sidecars = during_init = 0
    for role, amount in amounts:
        if role == "init":
            during_init = max(during_init, sidecars + amount)
        elif role == "sidecar":
            sidecars += amount
        else:
            apps += amount
    return max(during_init, sidecars + apps)
