"""The few fields of a Pod that swaplens needs. Decoding skips the rest, env and arguments too.

Captures hold pods in this form, under the API's own field names.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field

from swaplens.model.entitlement import Qos

NVIDIA_GPU = re.compile(r"nvidia\.com/(?:gpu|gpu\.shared|mig-.+)")

Amounts = Mapping[str, str | int | float]


class _Fields(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    pass


class Labels(_Fields, frozen=True):
    template_hash: str = field(default="", name="pod-template-hash")
    rollout_hash: str = field(default="", name="rollouts-pod-template-hash")
    controller_hash: str = field(default="", name="controller-revision-hash")


class Annotations(_Fields, frozen=True):
    mirror: str = field(default="", name="kubernetes.io/config.mirror")
    hash: str = field(default="", name="kubernetes.io/config.hash")


class Owner(_Fields, frozen=True):
    kind: str = ""
    name: str = ""
    controller: bool | None = None


class Metadata(_Fields, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = "default"
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    labels: Labels | None = None
    annotations: Annotations | None = None
    owner_references: tuple[Owner, ...] | None = None


class ApiResources(_Fields, frozen=True):
    requests: Amounts | None = None
    limits: Amounts | None = None


class ApiMount(_Fields, frozen=True):
    name: str
    mount_path: str = ""


class ApiContainer(_Fields, frozen=True):
    name: str
    resources: ApiResources | None = None
    volume_mounts: tuple[ApiMount, ...] | None = None
    restart_policy: str | None = None


class ApiEmptyDir(_Fields, frozen=True):
    medium: str | None = None
    size_limit: str | int | float | None = None


class ApiVolume(_Fields, frozen=True):
    name: str
    empty_dir: ApiEmptyDir | None = None


class Spec(_Fields, frozen=True):
    node_name: str = ""
    priority: int | None = None
    init_containers: tuple[ApiContainer, ...] | None = None
    containers: tuple[ApiContainer, ...] | None = None
    ephemeral_containers: tuple[ApiContainer, ...] | None = None
    volumes: tuple[ApiVolume, ...] | None = None
    resources: ApiResources | None = None
    overhead: Amounts | None = None


class Terminated(_Fields, frozen=True):
    container_id: str = field(default="", name="containerID")
    reason: str = ""
    exit_code: int = 0
    finished_at: datetime | None = None
    started_at: datetime | None = None


class State(_Fields, frozen=True):
    terminated: Terminated | None = None


class ContainerStatus(_Fields, frozen=True):
    name: str
    container_id: str = field(default="", name="containerID")
    state: State | None = None
    last_state: State | None = None
    resources: ApiResources | None = None


class ApiCondition(_Fields, frozen=True):
    type: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: datetime | None = None


class PodStatus(_Fields, frozen=True):
    qos_class: Qos | None = None
    reason: str = ""
    message: str = ""
    conditions: tuple[ApiCondition, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    ephemeral_container_statuses: tuple[ContainerStatus, ...] | None = None


class ApiPod(_Fields, frozen=True):
    metadata: Metadata
    spec: Spec = Spec()
    status: PodStatus = PodStatus()


class PodList(_Fields, frozen=True):
    items: Sequence[ApiPod] | None
    metadata: Metadata = Metadata()
