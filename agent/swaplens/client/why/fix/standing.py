"""What a pod and its workload are set to now, so that a fix lowers nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.schema import dig
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.spec import KINDS, Container, Resource, Workload, WorkloadKey
from swaplens.client.cluster.objects import collection, selector
from swaplens.client.why.accounts import Account
from swaplens.kube.client import ApiError, KubeClient
from swaplens.kube.pod_reader import to_pod
from swaplens.kube.pod_schema import ApiPod
from swaplens.model.identity.pods import Pod

PATCHABLE = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "ReplicaSet")


class PodNow(NamedTuple):
    spec: Workload  # Its key is that of the pod's workload.
    can_resize: bool  # False once it has ended, and for a static pod.
    restarts_to_resize: Sequence[str] = ()  # The containers whose resizePolicy says so.


class TemplateNow(NamedTuple):
    spec: Workload
    is_certain: bool  # If not, the workload's newest pod stands for its template.
    owner: str = ""  # An operator that would undo a change.


class StandingSource(Protocol):
    def pod(self, namespace: str, name: str) -> PodNow | None: ...

    def template(self, key: WorkloadKey) -> TemplateNow | None: ...


class AgentStanding:
    """By the pods of one node. Their containers' roles and pod-level resources are not known."""

    def __init__(self, account: Account) -> None:
        self._pods = sorted((p for p in account.pods if p.has_spec), key=lambda pod: -pod.created)
        rows = account.top.containers if account.top else ()
        self._gone = {(row.namespace, row.pod) for row in rows if row.is_gone}

    def pod(self, namespace: str, name: str) -> PodNow | None:
        for pod in self._pods:
            if (pod.namespace, pod.name) == (namespace, name):
                has_ended = pod.reason or (namespace, name) in self._gone
                return PodNow(_spec(pod), not has_ended and pod.uid == pod.api_uid)
        return None

    def template(self, key: WorkloadKey) -> TemplateNow | None:
        specs = (spec for spec in map(_spec, self._pods) if spec.key == key)
        return next((TemplateNow(spec, is_certain=False) for spec in specs), None)


def _spec(pod: Pod) -> Workload:
    containers = (Container(c.name, None, Resource(c.request, c.limit)) for c in pod.containers)
    key = WorkloadKey(pod.namespace, pod.workload_kind or "Pod", pod.workload or pod.name)
    return Workload(key, tuple(containers), pod.qos or "Burstable")


class ClusterStanding:
    """By the API server. What this user may not list is taken from the agent."""

    def __init__(self, client: KubeClient, agent: StandingSource) -> None:
        self._client, self._agent = client, agent

    def pod(self, namespace: str, name: str) -> PodNow | None:
        try:
            if not (body := self._named(collection("pods", namespace), name)):
                return None
        except ApiError:
            return self._agent.pod(namespace, name)
        if not (spec := self._read("Pod", body)):
            return None
        members = (*body["spec"].get("initContainers", ()), *body["spec"]["containers"])
        restart = {"resourceName": "memory", "restartPolicy": "RestartContainer"}
        is_fixed = (
            dig(body, "status", "phase") in ("Succeeded", "Failed")
            or dig(body, "metadata", "deletionTimestamp")
            or dig(body, "metadata", "annotations", "kubernetes.io/config.mirror")
        )
        restarting = [c["name"] for c in members if restart in c.get("resizePolicy", ())]
        return PodNow(spec, not is_fixed, restarting)

    def template(self, key: WorkloadKey) -> TemplateNow | None:
        namespace, kind, name = key
        if kind in PATCHABLE:
            with suppress(ApiError):
                path = f"/apis/{KINDS[kind]}/namespaces/{quote(namespace, safe='')}/{kind.lower()}s"
                if not (body := self._named(path, name)) or not (spec := self._read(kind, body)):
                    return None
                owners = dig(body, "metadata", "ownerReferences") or ()
                owner = next(
                    (f"{o['kind']} {o['name']}" for o in owners if o.get("controller")), ""
                )
                return TemplateNow(spec, True, owner)
        try:
            path = collection("pods", namespace)
            listed = self._client.cached_list(path, ApiPod, {}, metadata_only=True)
        except ApiError:
            return self._agent.template(key)
        pods = [p for p in map(to_pod, listed) if (p.workload_kind, p.workload) == (kind, name)]
        newest = pods and self.pod(namespace, max(pods, key=lambda pod: pod.created).name)
        return TemplateNow(newest.spec, is_certain=False) if newest else None

    def _named(self, path: str, name: str) -> dict[str, Any] | None:
        query = {"fieldSelector": selector({"metadata.name": name})}
        return next(iter(self._client.cached_list(path, dict[str, Any], query)), None)

    def _read(self, kind: str, body: dict[str, Any]) -> Workload | None:
        return next(iter(read_inventory([Manifest(self._client.host, kind, body)]).workloads), None)
