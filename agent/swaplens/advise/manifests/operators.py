"""What operators add to the pod specs that they are given: names, counts and /dev/shm."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests import kserve, model_servers
from swaplens.advise.manifests.related import RelatedObjects
from swaplens.advise.manifests.schema import dig, listed, mapping, whole
from swaplens.advise.manifests.shapes import (
    ANY_SIZE,
    GroupRole,
    Template,
    find_templates,
    in_groups,
    named,
)
from swaplens.advise.spec import PodNames, WorkloadKey

Operator = Callable[[WorkloadKey, dict[str, Any], RelatedObjects], Iterable[Template]]

# What follows an object's name in that of its RayCluster. A ? is a random character.
_RAY_GENERATED = ("-?????", "-raycluster-?????")
_RAY_CLUSTER_SUFFIXES = {"RayCluster": ("",), "RayClusterFleet": ("-?????-?????",)}
_RAY_LONGEST_PREFIX = 50  # Of a pod's name, before -head or -worker.
_RAY_SERVE_OFFLOADS = re.compile(r"cpu_offload_gb|kv_offloading_size|cpu_bytes_to_use|LMCache")
_RAY_SERVE_UNREAD = Finding(
    "server_settings_unread",
    "warning",
    "serveConfigV2 offloads to host memory, which is not counted: Ray chooses the pods for it.",
    "Leave room for it under the workers' limits, or size them with --prometheus.",
)
_RAY_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_RAY_AUTOSCALER["limits"] = _RAY_AUTOSCALER["requests"]


def _ray(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """KubeRay names its pods CLUSTER-head-xxxxx and CLUSTER-GROUP-worker-xxxxx."""
    clusters = [key.name + suffix for suffix in _RAY_CLUSTER_SUFFIXES.get(key.kind, _RAY_GENERATED)]
    owner, templates = _ray_pattern(clusters), find_templates(key, body)
    cut = {t.part: f"{clusters[0]}-{t.part}"[:_RAY_LONGEST_PREFIX] for t in templates}
    alike = Counter(cut[t.part] for t in templates if ".workerGroupSpecs" in t.at)
    for template in templates:
        at, found, below = re.split(r"(\.headGroupSpec|\.workerGroupSpecs|$)", template.at)[:3]
        if not found:
            pods = PodNames("Job", re.escape(key.name))
            yield replace(template, pod_names=pods) if template.part == "submitter" else template
            continue
        spec, group = dig(body, *at.split(".")), template.part.lower()
        if index := re.match(r"\[(\d+)\]", below):
            hosts = whole(listed(spec, "workerGroupSpecs")[int(index[1])], "numOfHosts")
            template = replace(template, replicas=template.replicas and template.replicas * hosts)
            names = [f"{cluster}-{group}" for cluster in clusters]
            # Groups that the cut leaves with one name get no history, not each other's.
            longest = _RAY_LONGEST_PREFIX if alike[cut[template.part]] == 1 else None
            prefix = _ray_pattern(name[:longest] for name in names)
            pod = rf"({prefix}-worker|{owner}-worker-{re.escape(group)})-[^-]+"
        else:
            pod = _ray_pattern(name[:_RAY_LONGEST_PREFIX] for name in clusters) + "-head(-[^-]+)?"
            template = _with_autoscaler(
                replace(template, replicas=template.replicas or 1), spec, at
            )
            if _RAY_SERVE_OFFLOADS.search(str(dig(body, "spec", "serveConfigV2"))):
                template = replace(template, findings=(_RAY_SERVE_UNREAD,))
        yield replace(template, pod_names=PodNames("RayCluster", owner, pod), shm=ANY_SIZE)


def _ray_pattern(names: Iterable[str]) -> str:
    return "({})".format("|".join(re.escape(name).replace(r"\?", r"\w") for name in names))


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
    group, groups = mapping(body, "spec", "leaderWorkerTemplate"), whole(body, "spec", "replicas")
    for template in find_templates(key, body):
        workers: GroupRole = "worker" if group.get("leaderTemplate") else "both"
        role: GroupRole = "leader" if template.part == "leader" else workers
        yield in_groups(template, key.name, role=role, groups=groups, size=whole(group, "size"))


def _knative(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    revision = re.escape(key.name) + ("" if key.kind == "Revision" else r"-\d{5}")
    if chosen := dig(body, "spec", "template", "metadata", "name"):
        revision += f"|{re.escape(str(chosen))}"
    pods = PodNames("Deployment", f"({revision})-deployment")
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
    ("serving.kserve.io", "InferenceService"): kserve.inference_service,
    ("serving.kserve.io", "LLMInferenceService"): kserve.llm_service,
    ("nvidia.com", "DynamoGraphDeployment"): model_servers.dynamo,
    ("nvidia.com", "DynamoComponentDeployment"): model_servers.dynamo,
    ("kubeai.org", "Model"): model_servers.kubeai,
    ("apps.nvidia.com", "NIMService"): model_servers.nim,
    ("apps.nvidia.com", "NIMPipeline"): model_servers.nim,
}
