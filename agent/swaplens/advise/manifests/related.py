"""The objects that change how a workload runs: LimitRanges, ConfigMaps, claims and autoscalers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import join
from typing import Any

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
from swaplens.advise.spec import MemoryRange, Resource, WorkloadKey

CLAIMS = ("ResourceClaim", "ResourceClaimTemplate")
RUNTIMES = ("ServingRuntime", "ClusterServingRuntime")
AUTOSCALER = "VerticalPodAutoscaler"
KINDS = ("ConfigMap", "LimitRange", AUTOSCALER, *CLAIMS, *RUNTIMES)

_ANY_MEMORY = MemoryRange()
_GPU_CLASS = re.compile(r"gpu|^mig\.", re.IGNORECASE)


class RelatedObjects:
    def __init__(self) -> None:
        self._bodies: dict[WorkloadKey, dict[str, Any]] = {}
        self._defaults: dict[tuple[str, str], Resource] = {}
        self._ranges: dict[tuple[str, str], MemoryRange] = {}
        self._autoscalers: dict[WorkloadKey, list[Any]] = defaultdict(list)
        self.resource_profiles: dict[str, Any] = {}  # KubeAI's.

    def add(self, key: WorkloadKey, body: dict[str, Any]) -> None:
        if key.kind == "LimitRange":
            self._add_limit_range(key.namespace, body)
        elif key.kind == AUTOSCALER:
            kind, name = (str(dig(body, "spec", "targetRef", field)) for field in ("kind", "name"))
            self._autoscalers[WorkloadKey(key.namespace, kind, name)].append(body.get("spec"))
        else:
            self._bodies[key._replace(namespace="") if "Cluster" in key.kind else key] = body
        if key.kind == "ConfigMap" and (system := dig(body, "data", "system.yaml")):
            self.resource_profiles |= mapping(read_mapping(str(system)), "resourceProfiles")

    def body(self, namespace: str, kind: str, name: Any) -> dict[str, Any] | None:
        return self._bodies.get(WorkloadKey(namespace, kind, str(name)))

    def defaults(self, namespace: str, resource: str) -> Resource:
        return self._defaults.get((namespace, resource), Resource())

    def memory_range(self, namespace: str, of: str = "Container") -> MemoryRange:
        return self._ranges.get((namespace, of), _ANY_MEMORY)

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

    def _add_limit_range(self, namespace: str, body: dict[str, Any]) -> None:
        for index, item in enumerate(listed(body, "spec", "limits")):
            if dig(item, "type") in ("Container", "Pod"):
                self._add_limits(namespace, item, f"spec.limits[{index}]")

    def _add_limits(self, namespace: str, item: dict[str, Any], at: str) -> None:
        """Of several ranges, the first gives the defaults, and a pod must be within them all."""

        def stated(field: str, name: str = "memory", scale: int = 1) -> int | None:
            return amount(dig(item, field, name), f"{at}.{field}.{name}", scale=scale)

        of = item["type"]
        for name, scale in (("memory", 1), ("cpu", 1000)) if of == "Container" else ():
            # The API server fills in a missing default so when it stores the range.
            limit = stated("default", name, scale) or stated("max", name, scale)
            request = stated("defaultRequest", name, scale) or limit or stated("min", name, scale)
            first = self.defaults(namespace, name)
            self._defaults[namespace, name] = Resource(
                first.request or request, first.limit or limit
            )
        known = self.memory_range(namespace, of)
        ratio = (stated("maxLimitRequestRatio", scale=1000) or 0) / 1000
        self._ranges[namespace, of] = MemoryRange(
            least=max(filter(None, (known.least, stated("min"))), default=None),
            most=min(filter(None, (known.most, stated("max"))), default=None),
            ratio=min(filter(None, (known.ratio, ratio)), default=None),
        )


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
