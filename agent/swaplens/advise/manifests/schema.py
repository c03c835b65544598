"""The fields of a Kubernetes object that `advise` reads. As for kubectl, null is absent."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

Word = str | int | bool | None  # YAML reads `- 4` as a number.


class Resources(Struct, forbid_unknown_fields=True):  # `limit` for `limits` must not pass.
    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None
    claims: Any = None


class Variable(Struct):
    name: str
    value: Word = None


class VolumeMount(Struct, rename="camel"):
    name: str
    mount_path: str


class ManifestContainer(Struct, rename="camel"):
    name: str
    image: str | None = None
    command: list[Word] | None = None
    args: list[Word] | None = None
    env: list[Variable] | None = None
    resources: Resources | None = None
    restart_policy: str | None = None
    volume_mounts: list[VolumeMount] | None = None


class VolumeSource(Struct):
    medium: str | None = None
    path: str | None = None


class Volume(Struct, rename="camel"):
    name: str
    empty_dir: VolumeSource | None = None
    host_path: VolumeSource | None = None

    @property
    def in_memory(self) -> bool:
        if self.host_path:
            return (self.host_path.path or "").startswith("/dev/shm")
        return self.empty_dir is not None and self.empty_dir.medium == "Memory"


class PodSpec(Struct, rename="camel"):
    containers: Annotated[list[ManifestContainer], Meta(min_length=1)]
    init_containers: list[ManifestContainer] | None = None
    resources: Resources | None = None
    volumes: list[Volume] | None = None
    host_ipc: bool | None = field(default=None, name="hostIPC")
    priority: int | None = None
    priority_class_name: str | None = None
    node_name: str | None = None
    node_selector: dict[str, Word] | None = None
