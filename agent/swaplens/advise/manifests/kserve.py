"""The pods that KServe builds."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.related import RUNTIMES, RelatedObjects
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
    named,
)
from swaplens.advise.spec import PodNames, WorkloadKey

_MAIN = "kserve-container"
_DEFAULTS = {"cpu": "1", "memory": "2Gi"}
_MODEL_FIELDS = {"modelFormat", "storageUri", "storage", "runtimeVersion", "resources"}
_ASSUMED = Finding(
    "defaults_assumed",
    "info",
    "KServe fills in requests and limits that are missing. Its stock 1 CPU and 2Gi are assumed.",
    "State them, or give the ServingRuntime with -f too and name it in model.runtime.",
)


def inference_service(
    key: WorkloadKey, body: dict[str, Any], related: RelatedObjects
) -> Iterator[Template]:
    """Each component is a pod spec, whose first container may be a `model` or a framework.

    predictor: {minReplicas: 2, model: {modelFormat: {name: huggingface}, resources: {...}}}
    """
    for path in (("predictor",), ("predictor", "workerSpec"), ("transformer",), ("explainer",)):
        component, at = mapping(body, "spec", *path), ".".join(("spec", *path))
        is_worker = len(path) > 1
        main = "worker-container" if is_worker else _MAIN
        containers = named(listed(component, "containers"), main)
        places = [f"{at}.containers[{index}].resources" for index in range(len(containers))]
        volumes, shm = listed(component, "volumes"), None
        fields = (name for name in component if name not in ("workerSpec", "logger"))
        model = next((f for f in fields if _MODEL_FIELDS & mapping(component, f).keys()), "")
        if model:
            runtime = _runtime(key.namespace, dig(component, model, "runtime"), related)
            base: Any = next(iter(listed(runtime, "containers")), {})
            if dig(next(iter(containers), None), "name") == _MAIN:
                base, _ = merged(base, containers.pop(0), _MAIN), places.pop(0)
            containers.insert(0, merged(base, component[model], _MAIN))
            places.insert(0, f"{at}.{model}.resources")
            volumes, shm = [*listed(runtime, "volumes"), *volumes], None if runtime else ANY_SIZE
        if not containers and path == ("predictor",):
            raise NotJudged("spec.predictor has no model and no container")
        if not containers:
            continue
        # A worker is filled in from its runtime alone.
        filled = containers[0] if is_worker else _with_defaults(containers[0], places[0])
        part = "-".join(path).removesuffix("Spec")
        stem = "-".join(filter(None, (key.name, str(component.get("name") or ""), part)))
        deployment = re.escape(stem) + r"(-default)?(-\d{5}-deployment)?"
        yield Template(
            spec=component | {"containers": [filled, *containers[1:]], "volumes": volumes},
            at=at,
            part=part,
            replicas=None if is_worker else whole(component, "minReplicas"),
            pod_names=PodNames("Deployment", deployment),
            resources_at=tuple(places),
            shm=ANY_SIZE if is_worker else shm,
            findings=() if filled == containers[0] else (_ASSUMED,),
        )


def _runtime(namespace: str, name: Any, related: RelatedObjects) -> dict[str, Any]:
    local, shared = RUNTIMES
    return mapping(related.body(namespace, local, name) or related.body("", shared, name), "spec")


def _with_defaults(container: Any, at: str) -> Any:
    if not isinstance(container, dict):
        return container
    stock = {side: dict(_DEFAULTS) for side in SIDES}
    for name, default in _DEFAULTS.items():
        request, limit = (
            amount(dig(container, "resources", side, name), f"{at}.{side}.{name}", scale=1000)
            for side in SIDES
        )
        usual = amount(default, at, scale=1000) or 0
        # A default that the stated amount contradicts cannot be the one in this cluster.
        if request is not None and request > usual:
            del stock["limits"][name]
        if limit is not None and limit < usual:
            del stock["requests"][name]
    if GPU in mapping(container, "resources", "limits"):
        stock["limits"].pop("cpu", None)  # No finding shall ask to remove a limit that is assumed.
    return container | {"resources": merged_resources(stock, mapping(container, "resources"))}


def llm_service(key: WorkloadKey, body: dict[str, Any], _: RelatedObjects) -> Iterator[Template]:
    """Its templates are merged into presets, which mount /dev/shm.

    A `worker` beside a `template` makes a LeaderWorkerSet of the two.
    """
    if not (templates := find_templates(key, body)):
        raise NotJudged("it has no container of its own")
    for template in templates:
        *path, field = template.at.removeprefix("spec.").split(".")
        component = mapping(body, "spec", *path)
        count = whole(component, "replicas")
        template = replace(template, part=template.part or "main", shm=ANY_SIZE)
        if component.get("worker"):
            ranks = mapping(component, "parallelism")
            nodes = whole(ranks, "data") // max(whole(ranks, "dataLocal"), 1)
            yield in_groups(
                template,
                "-".join((key.name, "kserve-mn", *path)),
                role="worker" if field == "worker" else "leader",
                groups=count,
                size=max(nodes, whole(ranks, "pipeline")),
            )
        else:
            pods = PodNames("Deployment", re.escape("-".join((key.name, "kserve", *path))))
            yield replace(template, replicas=count, pod_names=pods)
