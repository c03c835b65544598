"""The pods that KServe, Dynamo, KubeAI and the NIM operator build from fields of their own."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.related import RUNTIMES, RelatedObjects, device_gpus
from swaplens.advise.manifests.schema import amount, dig, listed, mapping, whole
from swaplens.advise.manifests.shapes import ANY_SIZE, Template, find_templates, named
from swaplens.advise.spec import PodNames, WorkloadKey

_SIDES = ("requests", "limits")
_GPU = "nvidia.com/gpu"
_KSERVE_MAIN = "kserve-container"
_KSERVE_DEFAULTS = {"cpu": "1", "memory": "2Gi"}
_KSERVE_MODEL_FIELDS = {"modelFormat", "storageUri", "storage", "runtimeVersion", "resources"}
_KSERVE_ASSUMED = Finding(
    "defaults_assumed",
    "info",
    "KServe fills in requests and limits that are missing. Its stock 1 CPU and 2Gi are assumed.",
    "State them, or give the ServingRuntime with -f too and name it in model.runtime.",
)
_DYNAMO_SHM = "8Gi"


class NotJudged(Exception):
    """The pod depends on something that is not in the input."""


def kserve(key: WorkloadKey, body: dict[str, Any], related: RelatedObjects) -> Iterator[Template]:
    """Each component is a pod spec, whose first container may be a `model` or a framework.

    predictor: {minReplicas: 2, model: {modelFormat: {name: huggingface}, resources: {...}}}
    """
    for path in (("predictor",), ("predictor", "workerSpec"), ("transformer",), ("explainer",)):
        component, at = mapping(body, "spec", *path), ".".join(("spec", *path))
        containers = named(listed(component, "containers"), _KSERVE_MAIN)
        places = [f"{at}.containers[{index}].resources" for index in range(len(containers))]
        volumes, shm = listed(component, "volumes"), None
        fields = (name for name in component if name not in ("workerSpec", "logger"))
        model = next((f for f in fields if _KSERVE_MODEL_FIELDS & mapping(component, f).keys()), "")
        if model:
            runtime = _runtime(key.namespace, dig(component, model, "runtime"), related)
            base: Any = next(iter(listed(runtime, "containers")), {})
            if dig(next(iter(containers), None), "name") == _KSERVE_MAIN:
                base, _ = _merged(base, containers.pop(0), _KSERVE_MAIN), places.pop(0)
            containers.insert(0, _merged(base, component[model], _KSERVE_MAIN))
            places.insert(0, f"{at}.{model}.resources")
            volumes, shm = [*listed(runtime, "volumes"), *volumes], None if runtime else ANY_SIZE
        if not containers and path == ("predictor",):
            raise NotJudged("spec.predictor has no model and no container")
        if not containers:
            continue
        filled = _kserve_defaults(containers[0], places[0])
        part = "-".join(path).removesuffix("Spec")
        deployment = re.escape(f"{key.name}-{part}") + r"(-default)?(-\d{5}-deployment)?"
        yield Template(
            spec=component | {"containers": [filled, *containers[1:]], "volumes": volumes},
            at=at,
            part=part,
            replicas=whole(component, "minReplicas") if len(path) == 1 else None,
            pod_names=PodNames("Deployment", deployment),
            resources_at=tuple(places),
            shm=shm if len(path) == 1 else ANY_SIZE,
            findings=() if filled == containers[0] else (_KSERVE_ASSUMED,),
        )


def _runtime(namespace: str, name: Any, related: RelatedObjects) -> dict[str, Any]:
    local, shared = RUNTIMES
    return mapping(related.body(namespace, local, name) or related.body("", shared, name), "spec")


def _kserve_defaults(container: Any, at: str) -> Any:
    if not isinstance(container, dict):
        return container
    stock = {side: dict(_KSERVE_DEFAULTS) for side in _SIDES}
    for name, default in _KSERVE_DEFAULTS.items():
        request, limit = (
            amount(dig(container, "resources", side, name), f"{at}.{side}.{name}", scale=1000)
            for side in _SIDES
        )
        usual = amount(default, at, scale=1000) or 0
        # A default that the stated amount contradicts cannot be the one in this cluster.
        if request is not None and request > usual:
            del stock["limits"][name]
        if limit is not None and limit < usual:
            del stock["requests"][name]
    if _GPU in mapping(container, "resources", "limits"):
        stock["limits"].pop("cpu", None)  # No finding shall ask to remove a limit that is assumed.
    return container | {"resources": _resources(stock, mapping(container, "resources"))}


def kserve_llm(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """Its templates are merged into presets, which mount /dev/shm."""
    for template in find_templates(key, body):
        deployment = "-".join(filter(None, (key.name, "kserve", *template.part.split("/"))))
        pods = PodNames("Deployment", re.escape(deployment))
        count = whole(dig(body, *template.at.split(".")[:-1]), "replicas")
        part = template.part or "main"
        yield replace(template, part=part, replicas=count, pod_names=pods, shm=ANY_SIZE)


def dynamo(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """From v1beta1 on it holds pod templates. Before that:

    services: {Worker: {resources: {limits: {gpu: "1"}}, extraPodSpec: {mainContainer: {...}}}}
    """
    spec, alone = mapping(body, "spec"), key.kind == "DynamoComponentDeployment"
    if "components" in spec or "podTemplate" in spec:
        components = {str(dig(each, "name")): each for each in listed(spec, "components")}
        for template in find_templates(key, body):
            shm = dig(components.get(template.part, spec), "sharedMemorySize") or _DYNAMO_SHM
            yield replace(template, pod_names=_dynamo_pods(key, template.part), shm=shm)
        return
    for part, service in ({"": spec} if alone else mapping(spec, "services")).items():
        at, pod = "spec" if alone else f"spec.services.{part}", mapping(service, "extraPodSpec")
        resources = dict(mapping(service, "resources"))
        for side in _SIDES:
            amounts = mapping(resources, side) | mapping(resources, side, "custom")
            gpu = {str(amounts.get("gpuType") or _GPU): amounts.get("gpu")}
            resources[side] = amounts | (gpu if amounts.get("gpu") else {})
        env = [*listed(spec, "envs"), *listed(service, "envs")]
        main, others = mapping(pod, "mainContainer"), listed(pod, "containers")
        main_at = f"{at}.extraPodSpec.mainContainer.resources"
        places = [main_at if "resources" in main else f"{at}.resources"]
        places += (f"{at}.extraPodSpec.containers[{n}].resources" for n in range(len(others)))
        container = _merged({"resources": resources, "env": env}, main, "main")
        shm = mapping(service, "sharedMemory")
        yield Template(
            spec=pod | {"containers": [container, *others]},
            at=f"{at}.extraPodSpec",
            part=str(part),
            replicas=whole(service, "replicas") * whole(service, "multinode", "nodeCount"),
            pod_names=_dynamo_pods(key, str(part)),
            resources_at=(*places, f"{at}.resources"),
            shm=None if shm.get("disabled") else shm.get("size") or _DYNAMO_SHM,
        )


def _dynamo_pods(key: WorkloadKey, part: str) -> PodNames:
    """A Deployment, or with Grove a PodClique in each replica of the graph."""
    service = re.escape(f"-{part.lower()}") if part else ""
    owner = rf"{re.escape(key.name)}(-\d+)?{service}(-[0-9a-f]{{8}})?"
    return PodNames("Deployment|PodClique", owner)


def kubeai(key: WorkloadKey, body: dict[str, Any], related: RelatedObjects) -> Iterator[Template]:
    """`resourceProfile: nvidia-gpu-l4:2` is twice a profile in the operator's own ConfigMap."""
    spec = mapping(body, "spec")
    name, _, times = str(spec.get("resourceProfile")).partition(":")
    if name not in related.resource_profiles or not re.fullmatch("[0-9]{1,4}", times):
        raise NotJudged("the input lacks KubeAI's ConfigMap with its resourceProfile")
    profile, at = related.resource_profiles[name], "spec.resourceProfile"
    resources = {
        side: {
            resource: f"{(amount(text, at, scale=1000) or 0) * int(times)}m"
            for resource, text in mapping(profile, side).items()
        }
        for side in _SIDES
    }
    container = {
        "name": "server",
        "image": spec.get("image") or ("vllm" if spec.get("engine") == "VLLM" else ""),
        "args": spec.get("args"),
        "env": [{"name": name, "value": value} for name, value in mapping(spec, "env").items()],
        "envFrom": spec.get("envFrom"),
        "resources": resources,
    }
    yield Template(
        spec={"containers": [container], "nodeSelector": dig(profile, "nodeSelector")},
        at="spec",
        replicas=whole(spec, "replicas", default=whole(spec, "minReplicas", default=0)),
        resources_at=(at,),
        shm=ANY_SIZE,
    )


def nim(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """A NIMService's spec is nearly a container's. A NIMPipeline lists several."""
    if key.kind == "NIMService":
        yield _nim_service(key, mapping(body, "spec"), "spec")
    for index, service in enumerate(listed(body, "spec", "services")):
        own, at = key._replace(name=str(dig(service, "name"))), f"spec.services[{index}].spec"
        template = replace(_nim_service(own, mapping(service, "spec"), at), part=own.name)
        yield template if dig(service, "enabled") else replace(template, replicas=0)


def _nim_service(key: WorkloadKey, spec: dict[str, Any], at: str) -> Template:
    container = {field: spec.get(field) for field in ("command", "args", "env")}
    claims = listed(spec, "draResources")
    made = sum(device_gpus(listed(claim, "claimCreationSpec", "devices")) for claim in claims)
    used = [
        claim | {"name": f"gpu-{index}"}
        for index, claim in enumerate(claims)
        if isinstance(claim, dict) and "claimCreationSpec" not in claim
    ]
    claimed = {"limits": {_GPU: made} if made else {}, "claims": used}
    resources = _resources(claimed, mapping(spec, "resources"))
    container |= {"name": f"{key.name}-ctr", "resources": resources}
    nodes = whole(spec, "multiNode", "parallelism", "pipeline")
    return Template(
        spec={"containers": [container], "resourceClaims": used}
        | {"nodeSelector": spec.get("nodeSelector")},
        at=at,
        replicas=whole(spec, "replicas") * nodes,
        pod_names=PodNames("Deployment", re.escape(key.name)),
        resources_at=(f"{at}.resources",),
        shm=dig(spec, "storage", "sharedMemorySizeLimit") or ANY_SIZE,
    )


def _merged(base: Any, own: dict[str, Any], name: str) -> dict[str, Any]:
    """A container laid over another: its lists are added, and its amounts win."""
    lists = {f: [*listed(base, f), *listed(own, f)] for f in ("args", "env", "volumeMounts")}
    resources = _resources(mapping(base, "resources"), mapping(own, "resources"))
    return mapping(base) | own | lists | {"name": name, "resources": resources}


def _resources(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return base | own | {side: mapping(base, side) | mapping(own, side) for side in _SIDES}
