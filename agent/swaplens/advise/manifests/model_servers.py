"""The pods that Dynamo, KubeAI and the NIM operator build from fields of their own."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from swaplens.advise.manifests.related import RelatedObjects, device_gpus
from swaplens.advise.manifests.schema import amount, dig, listed, mapping, whole
from swaplens.advise.manifests.shapes import (
    ANY_SIZE,
    GPU,
    SIDES,
    NotJudged,
    Template,
    find_templates,
    in_groups,
    merged,
    merged_resources,
)
from swaplens.advise.spec import PodNames, WorkloadKey

_DYNAMO_SHM = "8Gi"


def dynamo(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """From v1beta1 on it holds pod templates. Before that:

    services: {Worker: {resources: {limits: {gpu: "1"}}, extraPodSpec: {mainContainer: {...}}}}
    """
    spec, alone = mapping(body, "spec"), key.kind == "DynamoComponentDeployment"
    if "components" in spec or "podTemplate" in spec:
        yield from _dynamo_components(key, body)
        return
    for part, service in ({"": spec} if alone else mapping(spec, "services")).items():
        at, pod = "spec" if alone else f"spec.services.{part}", mapping(service, "extraPodSpec")
        resources = dict(mapping(service, "resources"))
        for side in SIDES:
            amounts = mapping(resources, side) | mapping(resources, side, "custom")
            gpu = {str(amounts.get("gpuType") or GPU): amounts.get("gpu")}
            resources[side] = amounts | (gpu if amounts.get("gpu") else {})
        env = [*listed(spec, "envs"), *listed(service, "envs")]
        main, others = mapping(pod, "mainContainer"), listed(pod, "containers")
        main_at = f"{at}.extraPodSpec.mainContainer.resources"
        places = [main_at if "resources" in main else f"{at}.resources"]
        places += (f"{at}.extraPodSpec.containers[{n}].resources" for n in range(len(others)))
        container = merged({"resources": resources, "env": env}, main, "main")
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


def _dynamo_components(key: WorkloadKey, body: dict[str, Any]) -> Iterator[Template]:
    """env: [...], components: [{name: Decode, sharedMemorySize: 2Gi, podTemplate: {...}}]"""
    spec, templates = mapping(body, "spec"), find_templates(key, body)
    components = {str(dig(each, "name")): each for each in listed(spec, "components")}
    stated = {template.part.partition("/")[0] for template in templates}
    templates += (
        Template(spec={}, at=f"spec.components[{index}].podTemplate.spec", part=name)
        for index, name in enumerate(components)
        if name not in stated
    )
    for template in templates:
        component = components.get(template.part.partition("/")[0], spec)
        containers = listed(template.spec, "containers")
        if all(dig(container, "name") != "main" for container in containers):
            containers = [*containers, {"name": "main"}]  # The operator adds it.
        containers = [
            merged({"env": spec.get("env")}, each, "main") if dig(each, "name") == "main" else each
            for each in containers
        ]
        shm = amount(dig(component, "sharedMemorySize"), f"{template.at}: sharedMemorySize")
        yield replace(
            template,
            spec=template.spec | {"containers": containers},
            replicas=whole(component, "replicas") * whole(component, "multinode", "nodeCount"),
            pod_names=_dynamo_pods(key, template.part),
            shm=_DYNAMO_SHM if shm is None else shm or None,  # 0 means no volume.
        )


def _dynamo_pods(key: WorkloadKey, part: str) -> PodNames:
    """A Deployment, or with Grove a PodClique in each replica of the graph.

    One that spans nodes is LeaderWorkerSets, or a PodClique each for leader and workers.
    """
    service = re.escape(f"-{part.lower()}") if part else ""
    spanning = rf"(-\d+(-\d+|{service}-(ldr|wkr))?)?"
    owner = rf"{re.escape(key.name)}(-\d+)?{service}(-[0-9a-f]{{8}})?{spanning}"
    return PodNames("Deployment|PodClique|StatefulSet", owner)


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
        for side in SIDES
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
        yield from _nim_service(key, mapping(body, "spec"), "spec")
    for index, service in enumerate(listed(body, "spec", "services")):
        own, at = key._replace(name=str(dig(service, "name"))), f"spec.services[{index}].spec"
        for made in _nim_service(own, mapping(service, "spec"), at):
            template = replace(made, part="/".join(filter(None, (own.name, made.part))))
            yield template if dig(service, "enabled") else replace(template, replicas=0)


def _nim_service(key: WorkloadKey, spec: dict[str, Any], at: str) -> Iterator[Template]:
    container = {field: spec.get(field) for field in ("command", "args", "env")}
    claims = listed(spec, "draResources")
    made = sum(device_gpus(listed(claim, "claimCreationSpec", "devices")) for claim in claims)
    used = [
        claim | {"name": f"gpu-{index}"}
        for index, claim in enumerate(claims)
        if isinstance(claim, dict) and "claimCreationSpec" not in claim
    ]
    claimed = {"limits": {GPU: made} if made else {}, "claims": used}
    resources = merged_resources(claimed, mapping(spec, "resources"))

    def pod(name: str, part: str = "") -> Template:
        containers = [container | {"name": name, "resources": resources}]
        return Template(
            spec={"containers": containers, "resourceClaims": used}
            | {"nodeSelector": spec.get("nodeSelector")},
            at=at,
            part=part,
            resources_at=(f"{at}.resources",),
            shm=dig(spec, "storage", "sharedMemorySizeLimit") or ANY_SIZE,
        )

    count = whole(spec, "replicas")
    if spec.get("multiNode"):
        name, size = f"{key.name}-lws", whole(spec, "multiNode", "parallelism", "pipeline")
        for role in ("leader", "worker"):
            yield in_groups(pod(f"nim-{role}", role), name, role=role, groups=count, size=size)
    else:
        by_kserve = r"-predictor(-\d{5}-deployment)?" * (spec.get("inferencePlatform") == "kserve")
        pods = PodNames("Deployment", re.escape(key.name) + by_kserve)
        yield replace(pod(f"{key.name}-ctr"), replicas=count, pod_names=pods)
