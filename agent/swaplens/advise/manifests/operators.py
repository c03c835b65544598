"""What operators add to the pod specs that they are given: names, counts and /dev/shm."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from swaplens.advise.manifests import model_servers
from swaplens.advise.manifests.related import RelatedObjects
from swaplens.advise.manifests.schema import dig, listed, mapping, whole
from swaplens.advise.manifests.shapes import ANY_SIZE, Template, find_templates, named
from swaplens.advise.spec import PodNames, WorkloadKey

Operator = Callable[[WorkloadKey, dict[str, Any], RelatedObjects], Iterable[Template]]

_RAY_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_RAY_AUTOSCALER["limits"] = _RAY_AUTOSCALER["requests"]


def _ray(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """KubeRay names its pods CLUSTER-head-xxxxx and CLUSTER-GROUP-worker-xxxxx."""
    name = re.escape(key.name)
    cluster = name if key.kind == "RayCluster" else rf"{name}(-raycluster)?-\w{{5}}"
    for template in find_templates(key, body):
        at, found, below = re.split(r"(\.headGroupSpec|\.workerGroupSpecs|$)", template.at)[:3]
        if not found:
            submits = template.part == "submitter"
            yield replace(template, pod_names=PodNames("Job", name)) if submits else template
            continue
        spec, group = dig(body, *at.split(".")), re.escape(template.part.lower())
        pod = rf"{cluster}-({group}-worker|worker-{group})-[^-]+"
        if index := re.match(r"\[(\d+)\]", below):
            hosts = whole(listed(spec, "workerGroupSpecs")[int(index[1])], "numOfHosts")
            template = replace(template, replicas=template.replicas and template.replicas * hosts)
        else:
            pod = rf"{cluster}-head(-[^-]+)?"
            template = _with_autoscaler(
                replace(template, replicas=template.replicas or 1), spec, at
            )
        yield replace(template, pod_names=PodNames("RayCluster", cluster, pod), shm=ANY_SIZE)


def _with_autoscaler(head: Template, cluster: Any, at: str) -> Template:
    containers = head.spec["containers"]
    places = [f"{head.at}.containers[{index}].resources" for index in range(len(containers))]
    if dig(cluster, "enableInTreeAutoscaling"):
        resources = dig(cluster, "autoscalerOptions", "resources") or _RAY_AUTOSCALER
        containers = [*containers, {"name": "autoscaler", "resources": resources}]
    return replace(
        head,
        spec=head.spec | {"containers": containers},
        resources_at=(*places, f"{at}.autoscalerOptions.resources"),
    )


def _leader_worker(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """The leaders are the StatefulSet NAME, and each one's workers are NAME-0, NAME-1 and so on."""
    name, groups = re.escape(key.name), whole(body, "spec", "replicas")
    group = mapping(body, "spec", "leaderWorkerTemplate")
    size = max(1, whole(group, "size"))
    for template in find_templates(key, body):
        if template.part == "leader":
            owner, count = name, 1
        elif group.get("leaderTemplate"):
            owner, count = rf"{name}-\d+", size - 1
        else:
            owner, count = rf"{name}(-\d+)?", size
        yield replace(template, replicas=groups * count, pod_names=PodNames("StatefulSet", owner))


def _knative(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    revision = "" if key.kind == "Revision" else r"-\d{5}"
    pods = PodNames("Deployment", rf"{re.escape(key.name)}{revision}-deployment")
    for template in find_templates(key, body):
        containers = named(listed(body, *template.at.split("."), "containers"), "user-container")
        yield replace(template, spec=template.spec | {"containers": containers}, pod_names=pods)


def _job_set(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    jobs = {str(dig(job, "name")): job for job in listed(body, "spec", "replicatedJobs")}
    for template in find_templates(key, body):
        count = whole(jobs.get(template.part), "template", "spec", "parallelism")
        yield replace(
            template,
            replicas=count * whole(jobs.get(template.part), "replicas"),
            pod_names=PodNames("Job", re.escape(f"{key.name}-{template.part}") + r"-\d+"),
        )


# By API group and kind.
OPERATORS: dict[tuple[str, str], Operator] = {
    **{("ray.io", kind): _ray for kind in ("RayCluster", "RayService", "RayJob", "RayCronJob")},
    ("orchestration.aibrix.ai", "RayClusterFleet"): _ray,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker,
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    **{("serving.knative.dev", k): _knative for k in ("Service", "Configuration", "Revision")},
    ("serving.kserve.io", "InferenceService"): model_servers.kserve,
    ("serving.kserve.io", "LLMInferenceService"): model_servers.kserve_llm,
    ("nvidia.com", "DynamoGraphDeployment"): model_servers.dynamo,
    ("nvidia.com", "DynamoComponentDeployment"): model_servers.dynamo,
    ("kubeai.org", "Model"): model_servers.kubeai,
    ("apps.nvidia.com", "NIMService"): model_servers.nim,
    ("apps.nvidia.com", "NIMPipeline"): model_servers.nim,
}
