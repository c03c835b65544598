"""Turns a pod spec into a workload, filling in what the API server would."""

import math
import re
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.related import RelatedObjects
from swaplens.advise.manifests.schema import (
    Invalid,
    ManifestContainer,
    PodSpec,
    Resources,
    amount,
    convert,
)
from swaplens.advise.manifests.shapes import Template
from swaplens.advise.servers.host_memory import read_server
from swaplens.advise.servers.launch import Launch
from swaplens.advise.spec import (
    MIB,
    Container,
    Resource,
    Role,
    Workload,
    WorkloadKey,
    gpu_count,
    pod_total,
    qos_of,
)
from swaplens.kube.pod_schema import NVIDIA_GPU
from swaplens.model.entitlement import CRITICAL_PRIORITY

DEFAULT_SHM = 64 * MIB

_CRITICAL_CLASSES = ("system-node-critical", "system-cluster-critical")
_GPU = re.compile(NVIDIA_GPU.pattern + r"|amd\.com/gpu|gpu\.intel\.com/(i915|xe)")


class PodReader:
    """Decodes at once, and judges once all of the input is known."""

    def __init__(self, key: WorkloadKey, template: Template, *, admitted: bool = False) -> None:
        self.key = key
        self.spec = convert(template.spec, PodSpec, template.at)
        if not self.spec.containers:
            raise Invalid(f"{template.at}.containers", "is missing")
        self._template = replace(template, spec=None)  # The decoded spec is far smaller.
        self._admitted = admitted  # A pod that was stored has been given its defaults.

    def workload(self, related: RelatedObjects) -> Workload:
        spec, template = self.spec, self._template
        containers, findings = [], list(template.findings)
        for container, role, at in self._containers():
            containers.append(self._container(container, role, at, related))
            findings += self._unknown_claims(container, related)
        if len({container.name for container in containers}) < len(containers):
            raise Invalid(f"{template.at}.containers", "two containers have the same name")
        pod = _pod_level(spec.resources, containers, f"{template.at}.resources")
        own = [pair for container in containers for pair in (container.memory, container.cpu)]
        return Workload(
            key=self.key,
            containers=tuple(containers),
            qos=qos_of(own if pod == (Resource(), Resource()) else pod),
            critical=spec.priority_class_name in _CRITICAL_CLASSES
            or (spec.priority or 0) >= CRITICAL_PRIORITY,
            allowed=related.memory_range(self.key.namespace, "Pod"),
            pod_memory=pod[0],
            node_name=spec.node_name,
            node_selector={name: str(value) for name, value in (spec.node_selector or {}).items()},
            part=template.part,
            replicas=template.replicas,
            pod_names=template.pod_names,
            findings=tuple(findings),
        )

    def _containers(self) -> Iterator[tuple[ManifestContainer, Role, str]]:
        at, places = self._template.at, dict(enumerate(self._template.resources_at))
        for index, container in enumerate(self.spec.init_containers or ()):
            role: Role = "sidecar" if container.restart_policy == "Always" else "init"
            yield container, role, f"{at}.initContainers[{index}].resources"
        for index, container in enumerate(self.spec.containers):
            yield container, "app", places.get(index, f"{at}.containers[{index}].resources")

    def _defaulted(
        self, resources: Resources, name: str, at: str, related: RelatedObjects
    ) -> Resource:
        """A LimitRange fills what is still missing after a request has defaulted to its limit."""
        own = _resource(resources, name, at)
        default = Resource() if self._admitted else related.defaults(self.key.namespace, name)
        return Resource(
            default.request if own.request is None else own.request,
            default.limit if own.limit is None else own.limit,
        )

    def _container(
        self, container: ManifestContainer, role: Role, at: str, related: RelatedObjects
    ) -> Container:
        resources, namespace = container.resources or Resources(), self.key.namespace
        names = {*(resources.requests or ()), *(resources.limits or ())}
        gpus = {n: _resource(resources, n, at) for n in sorted(names) if _GPU.fullmatch(n)}
        claims = [
            (c, related.claimed_gpus(namespace, self.spec, c)) for c in resources.claims or ()
        ]
        counted = gpu_count(gpus) + sum(count or 0 for _, count in claims)
        for claim, count in claims:
            if count := int("gpu" in claim.name.lower()) if count is None else count:
                gpus[f"claim {claim.name}/{claim.request or ''}"] = Resource(count, count)
        files, unread = related.files(namespace, self.spec, container)
        launch = Launch(
            image=container.image or "",
            command=[str(word) for word in (*(container.command or ()), *(container.args or ()))],
            env=related.env(namespace, container),
            gpus=counted,
            files=files,
            unread=unread,
        )
        in_memory, shm = self._shared_memory(container)
        return Container(
            name=container.name,
            role=role,
            memory=self._defaulted(resources, "memory", at, related),
            cpu=self._defaulted(resources, "cpu", at, related),
            allowed=related.memory_range(namespace),
            gpus=gpus,
            memory_backed_shm=in_memory,
            preloaded=0 if role == "init" else self._preloaded(container, related),
            server=read_server(launch, shm),
            resources_at=at,
            autoscaler_recreates=role != "init" and related.recreates(self.key, container),
        )

    def _shared_memory(self, container: ManifestContainer) -> tuple[bool, int | None]:
        """Whether /dev/shm is a volume in memory, and its size where that is bounded."""
        mounts = container.volume_mounts or ()
        names = [mount.name for mount in mounts if mount.mount_path.rstrip("/") == "/dev/shm"]
        at = self._template.at
        for volume in reversed(self.spec.volumes or ()):
            if volume.name in names:
                bound = volume.empty_dir and volume.empty_dir.size_limit
                in_memory = volume.in_memory or bool(self.spec.host_ipc)
                return in_memory, amount(bound, f"{at}.volumes: sizeLimit") or None
        if self._template.shm is not None:
            return True, amount(self._template.shm, f"{at}: the size of /dev/shm") or None
        return (True, None) if self.spec.host_ipc else (False, DEFAULT_SHM)

    def _preloaded(self, container: ManifestContainer, related: RelatedObjects) -> float:
        total = 0.0
        for volume in self.spec.volumes or ():
            if volume.empty_dir and volume.in_memory and _mounts(container, volume.name):
                written = sum(
                    self._defaulted(init.resources or Resources(), "memory", at, related).limit
                    or math.inf
                    for init, role, at in self._containers()
                    if role == "init" and _mounts(init, volume.name)
                )
                bound = amount(
                    volume.empty_dir.size_limit, f"{self._template.at}.volumes: sizeLimit"
                )
                total += min(written, bound or math.inf)
        return total

    def _unknown_claims(
        self, container: ManifestContainer, related: RelatedObjects
    ) -> list[Finding]:
        return [
            Finding(
                "claim_unknown",
                "info",
                f"The claim {claim.name} of {container.name} is not in the input, so it counts as "
                f"{'one' if 'gpu' in claim.name.lower() else 'no'} GPU.",
                "Give its ResourceClaim or ResourceClaimTemplate with -f too.",
            )
            for claim in (container.resources and container.resources.claims) or ()
            if related.claimed_gpus(self.key.namespace, self.spec, claim) is None
        ]


def _mounts(container: ManifestContainer, volume: str) -> bool:
    return any(mount.name == volume for mount in container.volume_mounts or ())


def _pod_level(
    resources: Resources | None, containers: Sequence[Container], at: str
) -> tuple[Resource, Resource]:
    """Memory and CPU. Once a pod has any limit, its requests default to its containers'."""
    resources = resources or Resources()

    def defaulted(name: str) -> Resource:
        request = attrgetter(f"{name}.request")
        if resources.limits and any(request(container) is not None for container in containers):
            return _resource(resources, name, at, pod_total(containers, request))
        return _resource(resources, name, at)

    return defaulted("memory"), defaulted("cpu")


def _resource(resources: Resources, name: str, at: str, default: int | None = None) -> Resource:
    scale = 1000 if name == "cpu" else 1
    request = amount((resources.requests or {}).get(name), f"{at}.requests.{name}", scale=scale)
    limit = amount((resources.limits or {}).get(name), f"{at}.limits.{name}", scale=scale)
    if name == "memory" and request is not None and limit is not None and request > limit:
        raise Invalid(f"{at}.requests.{name}", "is more than the limit")
    if request is None:
        request = limit if default is None else default
    return Resource(request, limit)
