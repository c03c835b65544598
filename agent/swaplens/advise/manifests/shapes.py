"""Finds the pod specs in an object of any kind, by their shape."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.schema import listed, mapping, whole
from swaplens.advise.spec import PodNames, WorkloadKey

ANY_SIZE = 0
SIDES = ("requests", "limits")
GPU = "nvidia.com/gpu"

GroupRole = Literal["leader", "worker", "both"]

_NAME_FIELDS = ("groupName", "name", "role")
# Fields on the way to a pod spec that say nothing of its role.
_SCAFFOLDING = re.compile(
    r"|pod|job|container|script|services|roles|leaderWorker|rayCluster(Config)?|\w*Replica"
)
_SUFFIX = re.compile(r"(Group|Pod)?([Tt]emplate)?([Ss]pecs?)?$")
_NOT_SIZES = ("metadata", "status", "nodeSelector", "rayStartParams")
_MEMORY_IN_TEXT = re.compile(r"\bmemory\W{1,4}\d")
_SIZED = re.compile(r"memory|cpu|(.+/)?gpu")


class NotJudged(Exception):
    """The pod depends on something that is not in the input."""


class Template(Struct, frozen=True, kw_only=True):
    """A pod spec as an object holds it, or as its operator would build it."""

    spec: Any
    at: str
    part: str = ""
    replicas: int | None = None
    pod_names: PodNames | None = None
    resources_at: tuple[str, ...] = ()  # For each container, where they are not in `containers`.
    shm: Any = None  # The size of the /dev/shm that the operator mounts, or ANY_SIZE.
    findings: tuple[Finding, ...] = ()


def find_templates(key: WorkloadKey, body: dict[str, Any]) -> list[Template]:
    """Each with a part name of its own. Most operators put that in their pods' names."""
    templates = [found for name in _content(body) for found in _walk(body[name], name, (), ())]
    if len(templates) < 2:
        return templates
    counts, name = Counter(template.part for template in templates), re.escape(key.name)
    named = []
    for index, template in enumerate(templates):
        part = template.part if counts[template.part] == 1 else f"{template.part}[{index}]"
        pods = PodNames(re.escape(key.kind), name, rf"{name}-{re.escape(part.lower())}-[^-]+")
        named.append(replace(template, part=part, pod_names=pods))
    return named


def in_groups(
    template: Template, name: str, *, role: GroupRole, groups: int, size: int
) -> Template:
    """A LeaderWorkerSet's leaders are the StatefulSet NAME, and their workers NAME-0, NAME-1..."""
    suffix, count = {
        "leader": ("", 1),
        "worker": (r"-\d+", max(size - 1, 0)),
        "both": (r"(-\d+)?", max(size, 1)),
    }[role]
    pods = PodNames("StatefulSet", re.escape(name) + suffix)
    return replace(template, replicas=groups * count, pod_names=pods)


def unread_resources(body: dict[str, Any], templates: Sequence[Template]) -> list[str]:
    """The fields that size something, and belong to none of the templates."""
    read = {at for template in templates for at in template.resources_at}
    pods = {template.at for template in templates}

    def search(value: Any, at: str) -> Iterator[str]:
        if at in read:
            return
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from search(item, f"{at}[{index}]")
        elif isinstance(value, str):
            if at.endswith(".values") and _MEMORY_IN_TEXT.search(value):  # A chart's, for Argo CD.
                yield at
        elif isinstance(value, dict) and _sizes_something(value):
            yield at
        elif isinstance(value, dict):
            own = ("containers", "initContainers", "resources", "overhead") if at in pods else ()
            for name in value:
                if name not in own and name not in _NOT_SIZES:
                    yield from search(value[name], f"{at}.{name}")

    return [at for name in _content(body) for at in search(body[name], name)]


def _content(body: dict[str, Any]) -> list[str]:
    return [name for name in body if isinstance(name, str) and name not in _NOT_SIZES]


def _sizes_something(value: dict[str, Any]) -> bool:
    amounts = (*mapping(value, "requests"), *mapping(value, "limits"))
    memory = value.get("memory")
    return any(_SIZED.fullmatch(str(name)) for name in amounts) or (
        isinstance(memory, str | int) and str(memory)[:1].isdigit()
    )


def _walk(
    value: Any, at: str, labels: tuple[str, ...], counts: tuple[int, ...]
) -> Iterator[Template]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            names = (item.get(field) for field in _NAME_FIELDS if isinstance(item, dict))
            name = next((name for name in names if name and isinstance(name, str)), None)
            own = (*labels[:-1], name) if name else labels  # Its name stands for the list's.
            yield from _walk(item, f"{at}[{index}]", own, counts)
    if not isinstance(value, dict):
        return
    count = whole(value, "replicas", default=whole(value, "minReplicas", default=-1))
    counts = (*counts, count) if count >= 0 else counts
    here = Template(
        spec=value,
        at=at,
        part="/".join(filter(None, labels)),
        replicas=math.prod(counts) if counts else None,
    )
    containers = listed(value, "containers")
    if any(isinstance(container, dict) for container in containers):
        yield replace(here, spec=value | {"containers": named(containers, "container")})
    elif isinstance(value.get("image"), str) and _sizes_something(mapping(value, "resources")):
        alone = {"containers": named([value], "main")}
        yield replace(here, spec=alone, resources_at=(f"{at}.resources",))
        return
    for field, inner in value.items():
        if isinstance(inner, dict | list) and not str(field).lower().endswith("containers"):
            label = _SUFFIX.sub("", str(field), count=1)
            label = "" if _SCAFFOLDING.fullmatch(label) else label
            yield from _walk(inner, f"{at}.{field}", (*labels, label), counts)


def named(containers: list[Any], default: str) -> list[Any]:
    """Operators name the containers that have no name."""
    return [
        container | {"name": f"{default}-{index}" if len(containers) > 1 else default}
        if isinstance(container, dict) and not container.get("name")
        else container
        for index, container in enumerate(containers)
    ]


def merged(base: Any, own: dict[str, Any], name: str) -> dict[str, Any]:
    """A container laid over another: its lists are added, and its amounts win."""
    lists = {f: [*listed(base, f), *listed(own, f)] for f in ("args", "env", "volumeMounts")}
    resources = merged_resources(mapping(base, "resources"), mapping(own, "resources"))
    return mapping(base) | own | lists | {"name": name, "resources": resources}


def merged_resources(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    return base | own | {side: mapping(base, side) | mapping(own, side) for side in SIDES}
