"""From a pod as the API gives it, to what may be kept of it and to the model's record."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from swaplens.kube.evictions.status_message import known_sentences, parse_eviction
from swaplens.kube.pod_schema import (
    NVIDIA_GPU,
    Amounts,
    Annotations,
    ApiCondition,
    ApiContainer,
    ApiPod,
    ApiResources,
    ApiVolume,
    ContainerStatus,
    Labels,
    Metadata,
    Owner,
    PodStatus,
    Spec,
    Terminated,
)
from swaplens.model.entitlement import CRITICAL_PRIORITY
from swaplens.model.identity.pods import (
    ContainerSpec,
    Eviction,
    MemoryVolume,
    MountPoint,
    Pod,
    Role,
    Termination,
    scheduled_total,
)
from swaplens.model.identity.workload import WorkloadName, workload_of
from swaplens.model.quantity import parse_bytes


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
    owner, workload = _controller(metadata), workload_of_pod(metadata)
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
        created=_seconds(metadata.creation_timestamp) or 0.0,
        reason=status.reason,
        message=_message(item),
        priority=spec.priority or 0,
        memory_volumes=tuple(_memory_volume(volume, spec) for volume in _in_memory(spec)),
        eviction=_eviction(item, containers),
        node=spec.node_name,
        request=_pod_request(spec, containers),
    )


def workload_of_pod(metadata: Metadata) -> WorkloadName:
    owner, labels = _controller(metadata), metadata.labels or Labels()
    return workload_of(
        pod=metadata.name,
        owner_kind=owner.kind,
        owner_name=owner.name,
        template_hash=labels.template_hash,
        rollout_hash=labels.rollout_hash,
        created=_seconds(metadata.creation_timestamp) or 0.0,
    )


def _controller(metadata: Metadata) -> Owner:
    return next((each for each in metadata.owner_references or () if each.controller), Owner())


def _pod_request(spec: Spec, containers: Sequence[ContainerSpec]) -> int:
    """GetResourceRequestQuantity, in the kubelet's pkg/api/v1/resource/helpers.go."""
    roles: dict[str, Role] = {
        each.name: "sidecar" if each.restart_policy == "Always" else "init"
        for each in spec.init_containers or ()
    }
    request = _memory(spec.resources.requests, None) if spec.resources else None
    if request is None:
        request = scheduled_total((roles.get(c.name, "app"), c.request or 0) for c in containers)
    return request and request + (_memory(spec.overhead, None) or 0)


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
        terminations=tuple(_termination(each) for each in ended if each),
    )


def _termination(ended: Terminated) -> Termination:
    return Termination(
        container_id=_bare_id(ended.container_id),
        reason=ended.reason,
        exit_code=ended.exit_code,
        time=_seconds(ended.finished_at),
        started=_seconds(ended.started_at),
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
