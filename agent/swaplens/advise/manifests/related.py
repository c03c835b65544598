"""The objects that change how a workload runs: LimitRanges, ConfigMaps, claims and autoscalers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import join
from typing import Any, NamedTuple

from swaplens.advise.manifests.documents import read_mapping
from swaplens.advise.manifests.schema import (
    Claim,
    ConfigMapRef,
    ManifestContainer,
    PodSpec,
    amount,
    dig,
    listed,
    mapping,
    whole,
)
from swaplens.advise.spec import WorkloadKey

CLAIMS = ("ResourceClaim", "ResourceClaimTemplate")
RUNTIMES = ("ServingRuntime", "ClusterServingRuntime")
AUTOSCALER = "VerticalPodAutoscaler"
KINDS = ("ConfigMap", "LimitRange", AUTOSCALER, *CLAIMS, *RUNTIMES)

_GPU_CLASS = re.compile(r"gpu|^mig\.", re.IGNORECASE)


class Bounds(NamedTuple):
    """What a LimitRange says of one resource of each container."""

    request: int | None = None
    limit: int | None = None
    least: int | None = None
    most: int | None = None


class RelatedObjects:
    def __init__(self) -> None:
        self._bodies: dict[WorkloadKey, dict[str, Any]] = {}
        self._bounds: dict[tuple[str, str], Bounds] = {}
        self._autoscalers: dict[WorkloadKey, list[Any]] = defaultdict(list)
        self.resource_profiles: dict[str, Any] = {}  # KubeAI's.

    def add(self, key: WorkloadKey, body: dict[str, Any]) -> None:
        if key.kind == "LimitRange":
            self._add_bounds(key.namespace, body)
        elif key.kind == AUTOSCALER:
            kind, name = (str(dig(body, "spec", "targetRef", field)) for field in ("kind", "name"))
            self._autoscalers[WorkloadKey(key.namespace, kind, name)].append(body.get("spec"))
        else:
            self._bodies[key._replace(namespace="") if "Cluster" in key.kind else key] = body
        if key.kind == "ConfigMap" and (system := dig(body, "data", "system.yaml")):
            self.resource_profiles |= mapping(read_mapping(str(system)), "resourceProfiles")

    def body(self, namespace: str, kind: str, name: Any) -> dict[str, Any] | None:
        return self._bodies.get(WorkloadKey(namespace, kind, str(name)))

    def bounds(self, namespace: str, resource: str) -> Bounds:
        return self._bounds.get((namespace, resource), Bounds())

    def env(self, namespace: str, container: ManifestContainer) -> dict[str, str | None]:
        """None is a value from elsewhere, and the name `*` stands for any number of those."""
        env: dict[str, str | None] = {}
        for source in container.env_from or ():
            data = self._data(namespace, source.config_map_ref)
            prefix = source.prefix or ""
            env |= {"*": None} if data is None else {prefix + k: v for k, v in data.items()}
        for variable in container.env or ():
            value: str | None = "" if variable.value is None else str(variable.value)
            if variable.value_from:
                ref = variable.value_from.config_map_key_ref
                value = (self._data(namespace, ref) or {}).get(str(ref.key)) if ref else None
            env[variable.name] = value
        return env

    def files(
        self, namespace: str, pod: PodSpec, container: ManifestContainer
    ) -> tuple[dict[str, str], list[str]]:
        """The text of the mounted files by path, and the mounts whose ConfigMap is absent."""
        files, unread = {}, []
        for mount in container.volume_mounts or ():
            for ref in _config_maps(pod, mount.name):
                if (data := self._data(namespace, ref)) is None:
                    unread.append(mount.mount_path)
                    continue
                paths = {str(item.key): str(item.path) for item in ref.items or ()}
                for key in data.keys() & (paths or data):
                    path = paths.get(key, key)
                    if not mount.sub_path:
                        files[join(mount.mount_path, path)] = data[key]
                    elif path == mount.sub_path:
                        files[mount.mount_path] = data[key]
        return files, unread

    def claimed_gpus(self, namespace: str, pod: PodSpec, claim: Claim) -> int | None:
        """The GPUs that a container's claim gives it, or None if the input does not say."""
        source = next((c for c in pod.resource_claims or () if c.name == claim.name), claim)
        template = self.body(namespace, CLAIMS[1], source.resource_claim_template_name)
        body = dig(template, "spec") or self.body(namespace, CLAIMS[0], source.resource_claim_name)
        if body is None:
            return None
        requests = listed(body, "spec", "devices", "requests")
        return device_gpus([r for r in requests if claim.request in (None, dig(r, "name"))])

    def recreates(self, key: WorkloadKey, container: ManifestContainer) -> bool:
        """Whether an autoscaler changes its memory request, and would replace a swapping pod."""
        restarts = any(
            (policy.resource_name, policy.restart_policy) == ("memory", "RestartContainer")
            for policy in container.resize_policy or ()
        )
        modes = ("Auto", "Recreate") if restarts else ("Auto", "Recreate", "InPlaceOrRecreate")
        for spec in self._autoscalers.get(key, ()):
            policies = listed(spec, "resourcePolicy", "containerPolicies")
            by_name = {str(dig(policy, "containerName")): policy for policy in policies}
            policy = by_name.get(container.name) or by_name.get("*")
            mode = dig(spec, "updatePolicy", "updateMode")
            if (
                (mode is None or mode in modes)
                and dig(policy, "mode") not in ("Off", False)  # YAML reads a bare Off as false.
                and "memory" in (listed(policy, "controlledResources") or ["memory"])
            ):
                return True
        return False

    def _data(self, namespace: str, ref: ConfigMapRef | None) -> dict[str, str] | None:
        body = self.body(namespace, "ConfigMap", ref.name) if ref else None
        return body and {str(key): str(text) for key, text in mapping(body, "data").items()}

    def _add_bounds(self, namespace: str, body: dict[str, Any]) -> None:
        for index, item in enumerate(listed(body, "spec", "limits")):
            if dig(item, "type") != "Container":
                continue
            for name, scale in (("memory", 1), ("cpu", 1000)):
                at = f"spec.limits[{index}]"
                request, limit, least, most = (
                    amount(dig(item, field, name), f"{at}.{field}.{name}", scale=scale)
                    for field in ("defaultRequest", "default", "min", "max")
                )
                limit = limit or most  # The API server fills these in when it stores the range.
                new = Bounds(request or limit or least, limit, least, most)
                known = zip(self.bounds(namespace, name), new, strict=True)
                self._bounds[namespace, name] = Bounds(*(first or then for first, then in known))


def device_gpus(requests: list[Any]) -> int:
    """The GPUs among a claim's device requests, in any version of the API."""
    wanted = (dig(r, "exactly") or next(iter(listed(r, "firstAvailable")), r) for r in requests)
    return sum(
        whole(w, "count") for w in wanted if _GPU_CLASS.search(str(dig(w, "deviceClassName")))
    )


def _config_maps(pod: PodSpec, name: str) -> Iterator[ConfigMapRef]:
    for volume in pod.volumes or ():
        if volume.name == name:
            sources = (volume.projected and volume.projected.sources) or ()
            yield from filter(None, (volume.config_map, *(s.config_map for s in sources)))
