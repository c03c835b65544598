"""What `advise` reads of a pod beyond the agent's schema, which never decodes env or arguments.

As for kubectl, null is absent.
"""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from swaplens.kube.pod_schema import (
    ApiContainer,
    ApiMount,
    ApiResources,
    ApiVolume,
    Spec,
)
from swaplens.model.quantity import parse_quantity

LARGEST_QUANTITY = 2**63 - 1

Decoded = TypeVar("Decoded")
Word = str | int | bool | None  # YAML reads `- 4` as a number.


class Invalid(Exception):
    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")


class _Fields(Struct, frozen=True, rename="camel", gc=False):
    pass


class Claim(_Fields, frozen=True):
    name: str
    request: str | None = None
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class Resources(ApiResources, frozen=True, forbid_unknown_fields=True):  # `limit` must not pass.
    requests: Mapping[str, Any] | None = None  # `amount` says better what is wrong with one.
    limits: Mapping[str, Any] | None = None
    claims: tuple[Claim, ...] | None = None


class KeyToPath(_Fields, frozen=True):
    key: Word = None
    path: Word = None


class ConfigMapRef(_Fields, frozen=True):
    name: Word = None
    key: Word = None
    items: tuple[KeyToPath, ...] | None = None


class Source(_Fields, frozen=True):
    """Of one variable, of many, or of a projected volume's files."""

    config_map_key_ref: ConfigMapRef | None = None
    config_map_ref: ConfigMapRef | None = None
    config_map: ConfigMapRef | None = None
    prefix: str | None = None


class Variable(_Fields, frozen=True):
    name: str
    value: Word = None
    value_from: Source | None = None


class VolumeMount(ApiMount, frozen=True):
    sub_path: Word = None


class ResizePolicy(_Fields, frozen=True):
    resource_name: str | None = None
    restart_policy: str | None = None


class ManifestContainer(ApiContainer, frozen=True):
    resources: Resources | None = None
    image: str | None = None
    command: tuple[Word, ...] | None = None
    args: tuple[Word, ...] | None = None
    env: tuple[Variable, ...] | None = None
    env_from: tuple[Source, ...] | None = None
    restart_policy: str | None = None
    resize_policy: tuple[ResizePolicy, ...] | None = None
    volume_mounts: tuple[VolumeMount, ...] | None = None


class VolumeSource(_Fields, frozen=True):
    path: str | None = None
    sources: tuple[Source, ...] | None = None


class Volume(ApiVolume, frozen=True):
    host_path: VolumeSource | None = None
    projected: VolumeSource | None = None
    config_map: ConfigMapRef | None = None

    @property
    def in_memory(self) -> bool:
        if self.host_path:
            return (self.host_path.path or "").startswith("/dev/shm")
        return self.empty_dir is not None and self.empty_dir.medium == "Memory"


class PodSpec(Spec, frozen=True):
    containers: Annotated[tuple[ManifestContainer, ...], Meta(min_length=1)] = ()
    init_containers: tuple[ManifestContainer, ...] | None = None
    resources: Resources | None = None
    resource_claims: tuple[Claim, ...] | None = None
    volumes: tuple[Volume, ...] | None = None
    host_ipc: bool | None = field(default=None, name="hostIPC")
    priority_class_name: str | None = None
    node_selector: dict[str, Word] | None = None


def convert(value: Any, shape: type[Decoded], at: str) -> Decoded:
    if value is None:
        raise Invalid(at, "is missing")
    if isinstance(value, dict):
        value = {name: inner for name, inner in value.items() if inner is not None}
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem, _, below = str(error).partition(" - at `")
        raise Invalid(at + below.partition("$")[2].rstrip("`"), problem) from error


def amount(text: Any, at: str, *, scale: int = 1) -> int | None:
    """A quantity, rounded up as the API server does."""
    if text is None:
        return None
    try:
        if not isinstance(text, str | int | float):
            raise ValueError("is not a quantity such as 512Mi")
        count = math.ceil(parse_quantity(text) * scale)
    except ValueError as error:
        raise Invalid(at, str(error)) from error
    if not 0 <= count <= LARGEST_QUANTITY:
        raise Invalid(at, f"{text} is {'negative' if count < 0 else 'too large'}")
    return count


def api_group(version: Any) -> str:
    return str(version).rpartition("/")[0]


# Custom objects have no schema here. These give an empty value for one of another type.


def dig(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def mapping(value: Any, *path: str) -> dict[str, Any]:
    return found if isinstance(found := dig(value, *path), dict) else {}


def listed(value: Any, *path: str) -> list[Any]:
    return found if isinstance(found := dig(value, *path), list) else []


def whole(value: Any, *path: str, default: int = 1) -> int:
    """A count, quoted or not."""
    found = dig(value, *path)
    is_count = isinstance(found, int | str) and re.fullmatch("[0-9]{1,9}", str(found))
    return int(found) if is_count else default
