"""Lets pods stand for an owner that is not in the input."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import get_args

from msgspec.structs import replace

from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.pods import PodReader
from swaplens.advise.manifests.related import RelatedObjects
from swaplens.advise.manifests.schema import api_group, dig, listed
from swaplens.advise.manifests.shapes import Template
from swaplens.advise.spec import BUILT_IN_GROUPS, KINDS, PodNames, Workload, WorkloadKey
from swaplens.kube.pod_reader import to_pod
from swaplens.kube.pod_schema import ApiPod, Metadata
from swaplens.model.entitlement import Qos


class PodGroup:
    """Pods of one owner and one role. It begins as one pod, and the newest stands for all."""

    def __init__(self, manifest: Manifest, metadata: Metadata) -> None:
        self.origin, _, body = manifest
        self.newest = to_pod(ApiPod(metadata))  # Named as the agent names it, so history matches.
        self.key = WorkloadKey(metadata.namespace, self.newest.workload_kind, self.newest.workload)
        self.names = [metadata.name]
        self.part = ""
        self.pod_names: PodNames | None = None
        template = Template(spec=body.get("spec"), at="spec")
        self._reader = PodReader(self.key, template, admitted=bool(metadata.uid))
        self._qos = dig(body, "status", "qosClass")
        owners = listed(body, "metadata", "ownerReferences")
        # OpenKruise and Volcano have kinds with the names of built-in ones.
        self._built_in = self.key.kind in KINDS and all(
            api_group(dig(owner, "apiVersion")) in BUILT_IN_GROUPS
            for owner in owners
            if dig(owner, "controller")
        )
        self._running = int(dig(body, "status", "phase") not in ("Succeeded", "Failed"))

    @property
    def role(self) -> tuple[str, str]:
        """The middle of its name, and its sizes. Pods that have revisions differ only by age."""
        if self._built_in or self.newest.revision:
            return "", ""
        middle = self.newest.name.removeprefix(f"{self.key.name}-").rpartition("-")[0]
        return middle, repr([(c.name, c.resources) for c in self._reader.spec.containers])

    def join(self, other: "PodGroup") -> None:
        self.names += other.names
        self._running += other._running
        if other.newest.created >= self.newest.created:
            self.origin, self.newest = other.origin, other.newest
            self._reader, self._qos = other._reader, other._qos

    def workload(self, related: RelatedObjects) -> Workload:
        workload, kind = self._reader.workload(related), self.key.kind
        return replace(
            workload,
            qos=self._qos if self._qos in get_args(Qos) else workload.qos,
            critical=workload.critical or self.newest.critical,
            surges=kind == "Deployment",  # Its default strategy.
            part=self.part,
            replicas=self._running,
            pod_names=self.pod_names,
            patchable=self._built_in,
            # A place in the pod is not one in its owner.
            containers=tuple(
                container if kind == "Pod" else replace(container, resources_at="")
                for container in workload.containers
            ),
        )


class PodsByOwner:
    def __init__(self) -> None:
        self._groups: dict[WorkloadKey, dict[tuple[str, str], PodGroup]] = defaultdict(dict)

    def add(self, pod: PodGroup) -> None:
        if (group := self._groups[pod.key].setdefault(pod.role, pod)) is not pod:
            group.join(pod)

    def groups(self) -> Iterator[PodGroup]:
        """Where an owner has several, each is named for its role, or else for its newest pod."""
        for key, groups in self._groups.items():
            counts = Counter(role for role, _ in groups)
            for (role, _), group in groups.items():
                if len(groups) > 1:
                    by_role = role and counts[role] == 1
                    group.part = role if by_role else group.newest.name
                    siblings = re.escape(group.newest.name.rpartition("-")[0]) + "-[^-]+"
                    pods = siblings if by_role else "|".join(map(re.escape, group.names))
                    group.pod_names = PodNames(re.escape(key.kind), re.escape(key.name), pods)
                yield group
