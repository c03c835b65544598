"""The few fields of a Pod that swaplens needs. Decoding skips the rest, env and arguments too.

Captures hold pods in this form, under the API's own field names.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from swaplens.kube.status_message import known_sentences, parse_eviction
from swaplens.model.entitlement import CRITICAL_PRIORITY, Qos
from swaplens.model.identity.pods import (
    ContainerSpec,
    Eviction,
    MemoryVolume,
    MountPoint,
    Pod,
    Termination,
)
from swaplens.model.identity.workload import workload_of
from swaplens.model.quantity import parse_bytes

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


def essentials(item: ApiPod, *, is_picked_by_node: bool) -> ApiPod:
    """What may be kept and captured. An update to anything else then compares as no change."""
    spec, in_memory = item.spec, _in_memory(item.spec)
    names = {volume.name for volume in in_memory}

    def with_memory_mounts(container: ApiContainer) -> ApiContainer:
        mounts = tuple(mount for mount in container.volume_mounts or () if mount.name in names)
        return replace(container, volume_mounts=mounts or None)

    def trimmed(group: Sequence[ApiContainer] | None) -> tuple[ApiContainer, ...] | None:
        return tuple(map(with_memory_mounts, group or ())) or None

    message, disruption = _message(item), _disruption(item.status)
    others = (volume for volume in spec.volumes or () if volume.name not in names)
    overfull = (ApiVolume(volume.name) for volume in others if f'"{volume.name}"' in message)
    conditions = (replace(disruption, message=None),) if disruption else None
    return ApiPod(
        replace(item.metadata, resource_version=""),
        replace(
            spec,
            node_name="" if is_picked_by_node else spec.node_name,
            init_containers=trimmed(spec.init_containers),
            containers=trimmed(spec.containers),
            ephemeral_containers=trimmed(spec.ephemeral_containers),
            volumes=(*in_memory, *overfull) or None,
        ),
        replace(item.status, message=message, conditions=conditions),
    )


def to_pod(item: ApiPod) -> Pod:
    """Raises ValueError for a quantity that is not one."""
    metadata, spec, status = item.metadata, item.spec, item.status
    labels = metadata.labels or Labels()
    annotations = metadata.annotations or Annotations()
    owner = next((o for o in metadata.owner_references or () if o.controller), Owner())
    created = _seconds(metadata.creation_timestamp) or 0.0
    workload = workload_of(
        pod=metadata.name,
        owner_kind=owner.kind,
        owner_name=owner.name,
        template_hash=labels.template_hash,
        rollout_hash=labels.rollout_hash,
        created=created,
    )
    statuses = {
        each.name: each
        for group in (
            status.init_container_statuses,
            status.container_statuses,
            status.ephemeral_container_statuses,
        )
        for each in group or ()
    }
    containers = tuple(_container(c, statuses.get(c.name)) for c in _containers(spec))
    # Only the kubelet may set the mirror annotation, while anyone may set the hash.
    is_static = bool(annotations.mirror) or (bool(annotations.hash) and owner.kind == "Node")
    return Pod(
        uid=(annotations.hash or annotations.mirror) if is_static else metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        containers=containers,
        api_uid=metadata.uid,
        qos=status.qos_class,
        critical=is_static or (spec.priority or 0) >= CRITICAL_PRIORITY,
        workload_kind=workload.kind,
        workload=workload.name,
        revision=labels.template_hash or labels.rollout_hash or labels.controller_hash,
        created=created,
        reason=status.reason,
        message=_message(item),
        priority=spec.priority or 0,
        memory_volumes=tuple(_memory_volume(volume, spec) for volume in _in_memory(spec)),
        eviction=_eviction(item, containers),
        node=spec.node_name,
    )


def _containers(spec: Spec) -> list[ApiContainer]:
    groups = (spec.init_containers, spec.containers, spec.ephemeral_containers)
    return [container for group in groups for container in group or ()]


def _in_memory(spec: Spec) -> tuple[ApiVolume, ...]:
    return tuple(v for v in spec.volumes or () if v.empty_dir and v.empty_dir.medium == "Memory")


def _memory_volume(volume: ApiVolume, spec: Spec) -> MemoryVolume:
    limit = volume.empty_dir.size_limit if volume.empty_dir else None
    mounts = tuple(
        MountPoint(container.name, mount.mount_path)
        for container in _containers(spec)
        for mount in container.volume_mounts or ()
        if mount.name == volume.name
    )
    return MemoryVolume(volume.name, parse_bytes(limit or 0) or None, mounts)  # 0 is no limit.


def _disruption(status: PodStatus) -> ApiCondition | None:
    wanted = ("DisruptionTarget", "TerminationByKubelet")
    return next((c for c in status.conditions or () if (c.type, c.reason) == wanted), None)


def _message(item: ApiPod) -> str:
    disruption = _disruption(item.status) or ApiCondition()
    if not (message := item.status.message or disruption.message):
        return ""
    names = {c.name for c in _containers(item.spec)} | {v.name for v in item.spec.volumes or ()}
    return known_sentences(message, {item.metadata.name, *names})


def _eviction(item: ApiPod, containers: Sequence[ContainerSpec]) -> Eviction | None:
    disruption, message = _disruption(item.status), _message(item)
    # The kubelet sets the condition at a node's shutdown too, with a message that is not kept.
    if item.status.reason != "Evicted" and not (disruption and message):
        return None
    ends = (end.time for c in containers for end in c.terminations if end.container_id == c.id)
    time = _seconds(disruption.last_transition_time) if disruption else None
    return parse_eviction(message, time or max(filter(None, ends), default=None))


def _container(container: ApiContainer, status: ContainerStatus | None) -> ContainerSpec:
    status = status or ContainerStatus(container.name)
    wanted = container.resources or ApiResources()
    applied = status.resources or ApiResources()
    asked = {**(wanted.limits or {}), **(wanted.requests or {})}
    ended = (state.terminated for state in (status.state, status.last_state) if state)
    return ContainerSpec(
        name=container.name,
        request=_memory(wanted.requests, applied.requests),
        limit=_memory(wanted.limits, applied.limits),
        gpus=sum(parse_bytes(count) for name, count in asked.items() if NVIDIA_GPU.fullmatch(name)),
        id=_bare_id(status.container_id),
        terminations=tuple(
            Termination(_bare_id(t.container_id), t.reason, t.exit_code, _seconds(t.finished_at))
            for t in ended
            if t
        ),
    )


def _memory(wanted: Amounts | None, applied: Amounts | None) -> int | None:
    """What runs, which after a refused resize is not the spec. An inherited limit is left out."""
    if not wanted or "memory" not in wanted:
        return None
    return parse_bytes((applied or {}).get("memory", wanted["memory"]))


def _bare_id(container_id: str) -> str:
    return container_id.rpartition("://")[2]


def _seconds(time: datetime | None) -> float | None:
    # The kubelet writes the epoch for a time that it does not know.
    return time.timestamp() if time and time.year > 1970 else None
