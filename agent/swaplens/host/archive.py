"""The capture archive: a tar.gz of `manifest.json` and one JSON frame for each step.

A frame holds only what differs from the frames before it. Reading streams the archive and never
unpacks it, so no name in it reaches the file system.
"""

import gzip
import io
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeVar

import msgspec
from msgspec import Raw, Struct

from swaplens.errors import SwaplensError

FORMAT = 2
MAX_FRAME_SIZE = 64 << 20
MAX_TOTAL_SIZE = 2 << 30

Decoded = TypeVar("Decoded")


class ArchiveManifest(Struct, frozen=True, omit_defaults=True):
    format: int
    swaplens: str = ""
    node_name: str | None = None
    page_size: int = 4096
    has_pods: bool = False  # In format 1 only.
    has_kernel_log: bool = False


class Frame(Struct, omit_defaults=True):
    """Paths are relative to the host root, and None is a file or folder that was absent."""

    time: float
    steady: float
    is_tick: bool = True
    files: dict[str, str | None] = {}
    names: dict[str, list[str] | None] = {}
    subfolders: dict[str, dict[str, int] | None] = {}
    stamps: dict[str, tuple[int, int] | None] = {}
    log: str = ""
    log_is_device: bool = False
    log_error: str = ""
    observed: dict[str, Raw] = {}  # What came through `Host.observe`, by name.


class _FrameOfFormat1(Frame):
    pods: Raw = Raw()
    pods_error: str = ""
    nvml: Raw = Raw()

    def migrated(self, has_pods: bool) -> Frame:
        self.observed = {name: raw for name in ("pods", "nvml") if (raw := getattr(self, name))}
        if has_pods:
            contact = {"time": self.time, "problem": self.pods_error}
            self.observed["pods_contact"] = Raw(msgspec.json.encode(contact))
        return self


class ArchiveWriter:
    def __init__(self, output: IO[bytes], manifest: ArchiveManifest) -> None:
        self._tar = tarfile.open(fileobj=output, mode="w|gz")  # noqa: SIM115 - `close` ends it.
        self._frames = 0
        self._add("manifest.json", manifest, 0)

    @property
    def is_full(self) -> bool:
        return self._tar.offset > MAX_TOTAL_SIZE - 2 * MAX_FRAME_SIZE

    def add(self, frame: Frame) -> None:
        self._add(f"frames/{self._frames:06}.json", frame, frame.time)
        self._frames += 1

    def _add(self, name: str, record: Struct, time: float) -> None:
        content = msgspec.json.encode(record)
        if len(content) > MAX_FRAME_SIZE:
            raise SwaplensError(f"one frame of this node is over {MAX_FRAME_SIZE >> 20} MiB")
        entry = tarfile.TarInfo(name)
        entry.size, entry.mtime = len(content), int(time)
        self._tar.addfile(entry, io.BytesIO(content))

    def close(self) -> None:
        self._tar.close()


class _PlainEntry(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """Refuse by the header, as tarfile would read a long name of any size into memory."""
        if self.size > (MAX_FRAME_SIZE if self.type == tarfile.REGTYPE else 1 << 16):
            raise tarfile.ReadError(f"{self.name} is over {MAX_FRAME_SIZE >> 20} MiB")
        if self.offset + self.size > MAX_TOTAL_SIZE:
            raise tarfile.ReadError(f"it unpacks to over {MAX_TOTAL_SIZE >> 30} GiB")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]  # tarfile's hook.


def read_archive(path: Path) -> tuple[ArchiveManifest, Iterator[Frame]]:
    members = _members(path)
    name, content = next(members, ("", b""))
    if name != "manifest.json":
        raise SwaplensError(f"{path} is not a swaplens capture: it does not begin with a manifest")
    manifest = _decode(path, name, content, ArchiveManifest)
    if manifest.format == 1:
        frames = (_decode(path, name, content, _FrameOfFormat1) for name, content in members)
        return manifest, (frame.migrated(manifest.has_pods) for frame in frames)
    if manifest.format != FORMAT:
        raise SwaplensError(
            f"{path} has capture format {manifest.format}, and this swaplens reads 1 to {FORMAT}"
        )
    return manifest, (_decode(path, name, content, Frame) for name, content in members)


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    try:
        # gzip, unlike tarfile's own reader, notices an archive that is cut short or damaged.
        with (
            gzip.open(path) as raw,
            tarfile.open(fileobj=raw, mode="r|", tarinfo=_PlainEntry) as tar,
        ):
            for entry in tar:
                if not entry.isfile() or entry.issparse() or entry.size > MAX_FRAME_SIZE:
                    raise tarfile.ReadError(f"{entry.name} is not a plain file of a frame's size")
                content = tar.extractfile(entry)
                yield entry.name, content.read() if content else b""
            raw.read(1 << 20)
    except (OSError, EOFError, zlib.error, tarfile.TarError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SwaplensError(f"cannot read the capture {path}: {cause}") from error


def _decode(path: Path, name: str, content: bytes, kind: type[Decoded]) -> Decoded:
    try:
        return msgspec.json.decode(content, type=kind)
    except (ValueError, RecursionError) as error:
        raise SwaplensError(f"{path}: {name} is malformed: {error}") from error
