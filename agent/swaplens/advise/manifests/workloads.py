"""Decodes Kubernetes objects into workloads, filling in what the API server would."""

import math
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from swaplens.advise.manifests import schema
from swaplens.advise.manifests.files import Manifest
from swaplens.advise.servers.vllm import read_flags
from swaplens.advise.spec import (
    KINDS,
    Container,
    Inventory,
    Resource,
    Role,
    Workload,
    WorkloadKey,
    gpu_count,
    pod_spec_path,
    pod_total,
    qos_of,
)
from swaplens.errors import SwaplensError
from swaplens.kube.pod_schema import NVIDIA_GPU, ApiPod, Metadata, to_pod
from swaplens.model.entitlement import CRITICAL_PRIORITY, Qos
from swaplens.model.quantity import parse_quantity

Decoded = TypeVar("Decoded")

LARGEST_QUANTITY = 2**63 - 1
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
_SPELLINGS = {kind.lower(): kind for kind in KINDS}
_CRITICAL_CLASSES = ("system-node-critical", "system-cluster-critical")
_GPU = re.compile(NVIDIA_GPU.pattern + r"|amd\.com/gpu|gpu\.intel\.com/(i915|xe)")


class _Invalid(Exception):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")


class _Found(NamedTuple):
    workload: Workload
    owners: tuple[WorkloadKey, ...]
    created: float = 0.0


def read_inventory(manifests: Iterable[Manifest], namespace: str = "default") -> Inventory:
    return Inventory(read_workloads(manifests, namespace), [])


def read_workloads(manifests: Iterable[Manifest], namespace: str = "default") -> list[Workload]:
    """The workloads in order. The newest of an absent owner's pods stands for that owner."""
    declared: list[_Found] = []
    pods: dict[WorkloadKey, _Found] = {}
    for manifest in manifests:
        if not (found := _decode(manifest, namespace)):
            continue
        key = found.workload.key
        if manifest.kind == key.kind:
            declared.append(found)
        elif found.created >= pods.get(key, found).created:
            pods[key] = found
    keys = {found.workload.key for found in declared}
    return [
        *(found.workload for found in declared if keys.isdisjoint(found.owners)),
        *(found.workload for key, found in pods.items() if key not in keys),
    ]


def _decode(manifest: Manifest, namespace: str) -> _Found | None:
    origin, kind, body = manifest
    version, path = body.get("apiVersion"), pod_spec_path(kind)
    version = version if isinstance(version, str) else ""
    in_core = version.rpartition("/")[0] in _BUILT_IN_GROUPS
    if in_core and (meant := _SPELLINGS.get(kind.lower().strip(), kind)) != kind:
        raise SwaplensError(f"{origin}: kind: {kind!r} is spelled {meant}")
    if not (in_core and kind in KINDS) and not isinstance(_dig(body, *path, "containers"), list):
        return None
    name = _dig(body, "metadata", "name") or _dig(body, "metadata", "generateName")
    try:
        if not name or not isinstance(name, str):
            name = "without a name"
            raise _Invalid("metadata.name", "is missing, or not text")
        given = {field: value for field, value in body["metadata"].items() if value}
        metadata = _convert({"namespace": namespace, "name": name} | given, Metadata, "metadata")
        at = ".".join(path)
        spec = _convert(_dig(body, *path), schema.PodSpec, at)
        workload = _workload(WorkloadKey(metadata.namespace, kind, name), spec, at)
    except _Invalid as error:
        raise SwaplensError(f"{origin}: {kind} {name}: {error}") from error
    if kind == "Pod":
        return _as_pod(workload, metadata, _dig(body, "status", "qosClass"))
    return _Found(
        replace(workload, api_version=version, surges=_surges(kind, body)),
        tuple(
            WorkloadKey(metadata.namespace, o.kind, o.name) for o in metadata.owner_references or ()
        ),
    )


def _dig(value: Any, *path: str) -> Any:
    for field in path:
        value = value.get(field) if isinstance(value, dict) else None
    return value


def _convert(value: Any, shape: type[Decoded], at: str) -> Decoded:
    if value is None:
        raise _Invalid(at, "is missing")
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, below = str(error).partition(" - at `")
        raise _Invalid(at + below.partition("$")[2].rstrip("`"), problem) from error


def _as_pod(workload: Workload, metadata: Metadata, qos: Qos | None) -> _Found:
    pod = to_pod(ApiPod(metadata))  # Named as the agent names it, so that history matches.
    workload = replace(
        workload,
        key=WorkloadKey(pod.namespace, pod.workload_kind, pod.workload),
        qos=qos if qos and qos in get_args(Qos) else workload.qos,
        critical=workload.critical or pod.critical,
        surges=pod.workload_kind == "Deployment",  # Its default strategy.
    )
    return _Found(workload, (), pod.created)


def _surges(kind: str, body: Any) -> bool:
    """Whether a rollout starts a replacement before it stops the pod that it replaces."""
    if kind == "DaemonSet":
        surge = _dig(body, "spec", "updateStrategy", "rollingUpdate", "maxSurge") or 0
    elif kind == "Deployment" or kind not in KINDS:
        if _dig(body, "spec", "strategy", "type") == "Recreate":
            return False
        surge = _dig(body, "spec", "strategy", "rollingUpdate", "maxSurge")
    else:
        return False
    return surge not in (0, "0", "0%")


def _workload(key: WorkloadKey, spec: schema.PodSpec, at: str) -> Workload:
    in_memory = {volume.name for volume in spec.volumes or () if volume.in_memory}
    containers = [
        _container(container, field, in_memory, bool(spec.host_ipc), f"{at}.{field}[{index}]")
        for field, listed in (
            ("initContainers", spec.init_containers),
            ("containers", spec.containers),
        )
        for index, container in enumerate(listed or ())
    ]
    if len({container.name for container in containers}) < len(containers):
        raise _Invalid(f"{at}.containers", "two containers have the same name")
    pod = _pod_level(spec.resources, containers, f"{at}.resources")
    own = [pair for container in containers for pair in (container.memory, container.cpu)]
    return Workload(
        key=key,
        containers=tuple(containers),
        qos=qos_of(own if pod == (Resource(), Resource()) else pod),
        critical=spec.priority_class_name in _CRITICAL_CLASSES
        or (spec.priority or 0) >= CRITICAL_PRIORITY,
        pod_memory=pod[0],
        node_name=spec.node_name or "",
        node_selector={name: str(value) for name, value in (spec.node_selector or {}).items()},
    )


def _container(
    container: schema.ManifestContainer, field: str, in_memory: set[str], host_ipc: bool, at: str
) -> Container:
    resources, at = container.resources or schema.Resources(), f"{at}.resources"
    names = {*(resources.requests or ()), *(resources.limits or ())}
    gpus = {n: _resource(resources, n, at) for n in sorted(names) if _GPU.fullmatch(n)}
    role: Role = "app"
    if field == "initContainers":
        role = "sidecar" if container.restart_policy == "Always" else "init"
    mounts = container.volume_mounts or ()
    words = [str(word) for word in (*(container.command or ()), *(container.args or ()))]
    env = {variable.name: str(variable.value) for variable in container.env or ()}
    return Container(
        name=container.name,
        role=role,
        memory=_resource(resources, "memory", at),
        cpu=_resource(resources, "cpu", at),
        gpus=gpus,
        memory_backed_shm=host_ipc
        or any(m.mount_path.rstrip("/") == "/dev/shm" and m.name in in_memory for m in mounts),
        vllm=read_flags(words, env, container.image or "", gpu_count(gpus)),
    )


def _pod_level(
    resources: schema.Resources | None, containers: Sequence[Container], at: str
) -> tuple[Resource, Resource]:
    """Memory and CPU. Once a pod has any limit, its requests default to its containers'."""
    resources = resources or schema.Resources()

    def defaulted(name: str) -> Resource:
        request = attrgetter(f"{name}.request")
        if resources.limits and any(request(container) is not None for container in containers):
            return _resource(resources, name, at, pod_total(containers, request))
        return _resource(resources, name, at)

    return defaulted("memory"), defaulted("cpu")


def _resource(
    resources: schema.Resources, name: str, at: str, default: int | None = None
) -> Resource:
    request = _amount(resources.requests, name, f"{at}.requests.{name}")
    limit = _amount(resources.limits, name, f"{at}.limits.{name}")
    if name == "memory" and request is not None and limit is not None and request > limit:
        raise _Invalid(f"{at}.requests.{name}", "is more than the limit")
    if request is None:
        request = limit if default is None else default
    return Resource(request, limit)


def _amount(amounts: dict[str, Any] | None, name: str, at: str) -> int | None:
    if (text := (amounts or {}).get(name)) is None:
        return None
    try:
        if not isinstance(text, str | int | float):
            raise ValueError("is not a quantity such as 512Mi")
        amount = math.ceil(parse_quantity(text) * (1000 if name == "cpu" else 1))
    except ValueError as error:
        raise _Invalid(at, str(error)) from error
    if not 0 <= amount <= LARGEST_QUANTITY:
        raise _Invalid(at, f"{text} is {'negative' if amount < 0 else 'too large'}")
    return amount
