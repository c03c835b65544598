"""Sorts objects into workloads, the objects that bear on them, and what could not be judged."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests import related
from swaplens.advise.manifests.documents import TOO_DEEP
from swaplens.advise.manifests.files import Manifest, bad_input
from swaplens.advise.manifests.operators import OPERATORS
from swaplens.advise.manifests.owners import PodGroup, PodsByOwner
from swaplens.advise.manifests.pods import PodReader
from swaplens.advise.manifests.schema import Invalid, api_group, convert, dig, mapping, whole
from swaplens.advise.manifests.shapes import NotJudged, Template, find_templates, unread_resources
from swaplens.advise.spec import (
    BUILT_IN_GROUPS,
    KINDS,
    Inventory,
    Problem,
    Workload,
    WorkloadKey,
    pod_spec_path,
)
from swaplens.kube.pod_schema import Metadata

_SPELLINGS = {kind.lower(): kind for kind in (*KINDS, "LimitRange", "ConfigMap")}
_USUAL_PLACE = "spec.template.spec"
# They speak of memory, but as capacity, quota, usage or policy, and start no container.
_RUN_NOTHING = (
    *("Node", "NodePool", "NodeClaim", "Provisioner", "RuntimeClass", "ResourceSlice"),
    *("ResourceQuota", "ClusterResourceQuota", "Queue", "PodGroup", "NodeMetrics", "PodMetrics"),
    *("CustomResourceDefinition", "ControllerRevision", "ClusterPolicy", "Policy", "Secret"),
)
_GIVE_PODS = "Check the pods that it makes: run without -f, or give `kubectl get pods -o yaml`."


class _Object(NamedTuple):
    origin: str
    key: WorkloadKey
    version: str
    owners: tuple[WorkloadKey, ...]
    surges: bool
    source: PodReader | PodGroup | dict[str, Any]  # A custom object stays whole until the end.


def read_inventory(
    manifests: Iterable[Manifest | Problem], namespace: str = "default"
) -> Inventory:
    """The workloads in order. Pods stand for an owner that is absent."""
    reader = _Reader(namespace)
    for manifest in manifests:
        if isinstance(manifest, Problem):
            reader.problems.append(manifest)
        else:
            reader.add(manifest)
    return Inventory(reader.workloads(), reader.problems)


class _Reader:
    def __init__(self, namespace: str) -> None:
        self.problems: list[Problem] = []
        self._namespace = namespace
        self._related = related.RelatedObjects()
        self._objects: list[_Object] = []
        self._owners = PodsByOwner()

    def add(self, manifest: Manifest) -> None:
        origin, kind, body = manifest
        name = dig(body, "metadata", "name") or dig(body, "metadata", "generateName")
        namespace = str(dig(body, "metadata", "namespace") or self._namespace)
        key = WorkloadKey(namespace, kind, name if isinstance(name, str) else "")
        version = version if isinstance(version := body.get("apiVersion"), str) else ""
        built_in = api_group(version) in BUILT_IN_GROUPS
        with self._guarded(origin, key):
            if built_in and (meant := _SPELLINGS.get(_letters(kind), kind)) != kind:
                raise Invalid("kind", f"{kind!r} is spelled {meant}")
            if kind in related.KINDS:
                self._related.add(key, body)
                if kind not in related.RUNTIMES:
                    return
            if built_in and kind in KINDS:
                self._add_built_in(manifest, key, version)
            elif kind not in _RUN_NOTHING:
                self._add_custom(manifest, key, version)

    def workloads(self) -> list[Workload]:
        declared = []
        self._objects.reverse()
        while self._objects:  # Each spec, with its env, is freed as soon as it is judged.
            found = self._objects.pop()
            if workloads := self._judge(found):
                declared.append((found.key, found.owners, workloads))
        keys = {key for key, _, _ in declared}
        workloads = [w for _, owners, made in declared if keys.isdisjoint(owners) for w in made]
        operated = [workload for workload in workloads if workload.pod_names]
        for group in self._owners.groups():
            key, name = group.key, group.newest.name
            if key not in keys and not any(w.has_pod(key, name) for w in operated):
                with self._guarded(group.origin, key):
                    workloads.append(group.workload(self._related))
        return workloads

    def _add_built_in(self, manifest: Manifest, key: WorkloadKey, version: str) -> None:
        origin, kind, body = manifest
        metadata = _metadata(key, body)
        if kind == "Pod":
            pod = PodGroup(manifest, metadata)
            if pod.key == key:
                self._objects.append(_Object(origin, key, version, (), False, pod))
            else:
                self._owners.add(pod)
        else:
            path = pod_spec_path(kind)
            template = Template(
                spec=dig(body, *path), at=".".join(path), replicas=_count(kind, body)
            )
            reader, owners = PodReader(key, template), _owners(metadata)
            self._objects.append(_Object(origin, key, version, owners, _surges(kind, body), reader))

    def _add_custom(self, manifest: Manifest, key: WorkloadKey, version: str) -> None:
        origin, kind, body = manifest
        known = (api_group(version), kind) in OPERATORS
        if not (known or unread_resources(body, ()) or find_templates(key, body)):
            return
        if not kind:
            fix = "Give it a kind, or render it first: helm template . | swaplens advise -f -"
            self._not_judged(origin, None, "a document without a kind holds resources", fix)
        elif not key.name and not known:
            self._not_judged(origin, key, "it has no name")
        else:
            owners, surges = _owners(_metadata(key, body)), _surges(kind, body)
            self._objects.append(_Object(origin, key, version, owners, surges, body))

    def _judge(self, found: _Object) -> list[Workload]:
        origin, key, version, _, surges, source = found
        workloads = []
        with self._guarded(origin, key):
            if not isinstance(source, dict):
                return [replace(source.workload(self._related), api_version=version, surges=surges)]
            operator = OPERATORS.get((api_group(version), key.kind))
            templates = list(
                operator(key, source, self._related) if operator else find_templates(key, source)
            )
            usual = [(t.at, t.resources_at) for t in templates] == [(_USUAL_PLACE, ())]
            for template in templates:
                # In an unknown kind, what only looks like a pod spec may follow other rules.
                with self._guarded(origin, key, certain=usual or bool(operator)):
                    made = PodReader(key, template).workload(self._related)
                    workloads.append(
                        replace(made, api_version=version, surges=surges, patchable=False)
                    )
            if fields := unread_resources(source, templates):
                more = f" and {len(fields) - 3} more" if len(fields) > 3 else ""
                raise NotJudged(f"no container is known for {', '.join(fields[:3])}{more}")
        return workloads

    @contextmanager
    def _guarded(self, origin: str, key: WorkloadKey, *, certain: bool = True) -> Iterator[None]:
        """Note what is wrong with one object, and go on."""
        try:
            yield
        except (Invalid, NotJudged) as error:
            if certain and isinstance(error, Invalid):
                self.problems.append(bad_input(origin, f"{_title(key)}: {error}", key))
            else:
                self._not_judged(origin, key, str(error))
        except RecursionError:
            self.problems.append(bad_input(origin, f"{_title(key)}: {TOO_DEEP}", key))

    def _not_judged(
        self, origin: str, key: WorkloadKey | None, cause: str, fix: str = _GIVE_PODS
    ) -> None:
        reason = f"{origin}: {_title(key) + ': ' if key else ''}not judged: {cause}."
        self.problems.append(Problem(origin, key, Finding("not_judged", "warning", reason, fix)))


def _title(key: WorkloadKey) -> str:
    return f"{key.kind} {key.name or 'without a name'}"


def _letters(kind: str) -> str:
    return re.sub(r"\W", "", unicodedata.normalize("NFKC", kind)).lower()


def _metadata(key: WorkloadKey, body: dict[str, Any]) -> Metadata:
    if not key.name:
        raise Invalid("metadata.name", "is missing, or not text")
    given = {field: value for field, value in mapping(body, "metadata").items() if value}
    return convert({"namespace": key.namespace, "name": key.name} | given, Metadata, "metadata")


def _owners(metadata: Metadata) -> tuple[WorkloadKey, ...]:
    owners = metadata.owner_references or ()
    return tuple(WorkloadKey(metadata.namespace, owner.kind, owner.name) for owner in owners)


def _count(kind: str, body: dict[str, Any]) -> int | None:
    if kind == "DaemonSet":
        return whole(body, "status", "desiredNumberScheduled", default=0) or None
    spec = dig(body, "spec", "jobTemplate", "spec") or body.get("spec")
    return (
        None
        if kind == "PodTemplate"
        else whole(spec, "parallelism" if "Job" in kind else "replicas")
    )


def _surges(kind: str, body: Any) -> bool:
    """Whether a rollout starts a replacement before it stops the pod that it replaces."""
    if kind == "DaemonSet":
        surge = dig(body, "spec", "updateStrategy", "rollingUpdate", "maxSurge") or 0
    elif kind == "LeaderWorkerSet":
        surge = dig(body, "spec", "rolloutStrategy", "rollingUpdateConfiguration", "maxSurge") or 0
    elif kind == "Deployment" or not (kind in KINDS or kind.endswith(("Job", "JobSet", "Cluster"))):
        if dig(body, "spec", "strategy", "type") == "Recreate":
            return False
        surge = dig(body, "spec", "strategy", "rollingUpdate", "maxSurge")
    else:
        return False
    return surge not in (0, "0", "0%")
