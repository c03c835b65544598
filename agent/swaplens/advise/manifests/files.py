"""Finds the Kubernetes objects in files, folders and standard input."""

import json
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.documents import TOO_DEEP, Unreadable, read_documents
from swaplens.advise.spec import Problem, WorkloadKey
from swaplens.text import size

LARGEST_FILE = 256 << 20
SUFFIXES = (".yaml", ".yml", ".json")

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_LISTS_FILES = ("resources", "bases")
_CHANGES_NO_SIZE = ("apiVersion", "kind", "metadata", "labels", "commonLabels", "commonAnnotations")


class Manifest(NamedTuple):
    origin: str
    kind: str  # Empty for a document without one, such as a chart's values.
    body: dict[str, Any]


def bad_input(origin: str, cause: str, key: WorkloadKey | None = None) -> Problem:
    fix = "Correct it, or leave it out."
    return Problem(origin, key, Finding("bad_input", "error", f"{origin}: {cause}", fix))


def read_manifests(paths: Iterable[str]) -> Iterator[Manifest | Problem]:
    """Every object, with Lists opened, and what could not be read. `-` is standard input."""
    for path in paths:
        if path == "-":
            yield from _read("standard input", sys.stdin.buffer)
        elif Path(path).is_dir():
            yield from _read_folder(Path(path))
        elif Path(path).name in _KUSTOMIZATIONS:
            yield _not_rendered(Path(path).parent)
        else:
            yield from _read_file(Path(path))


def _read_folder(folder: Path) -> Iterator[Manifest | Problem]:
    """Under a kustomization only the files that it lists are whole objects. Others are patches."""
    files = sorted(
        file
        for file in folder.rglob("*")
        if (file.suffix.lower() in SUFFIXES or file.name in _KUSTOMIZATIONS)
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not file.is_dir()
    )
    readable = {file.resolve() for file in files}
    kustomized = {file.parent: file for file in files if file.name in _KUSTOMIZATIONS}
    readable |= {root.resolve() for root in kustomized}
    listed, unrendered = set[Path](), set[Path]()
    for root, file in kustomized.items():
        settings = next((m.body for m in _read_file(file) if isinstance(m, Manifest)), {})
        lists = (settings.get(field) for field in _LISTS_FILES)
        names = (str(name) for names in lists if isinstance(names, list) for name in names)
        paths = {(root / name.replace("\0", "")).resolve() for name in names}
        listed |= paths
        if settings.keys() - {*_LISTS_FILES, *_CHANGES_NO_SIZE} or not paths <= readable:
            unrendered.add(root)
    for file in files:
        owner = next((parent for parent in file.parents if parent in kustomized), None)
        if owner is None or file.resolve() in listed:
            yield from _read_file(file)
        elif file != kustomized[owner]:
            unrendered.add(owner)
    yield from map(_not_rendered, sorted(unrendered))


def _not_rendered(folder: Path) -> Problem:
    finding = Finding(
        "kustomize_not_rendered",
        "warning",
        f"{folder}: a Kustomize folder, whose patches and other changes are not applied.",
        f"Run: kubectl kustomize {shlex.quote(str(folder))} | swaplens advise -f -",
    )
    return Problem(str(folder), None, finding)


def _read_file(file: Path) -> Iterator[Manifest | Problem]:
    try:
        with file.open("rb") as stream:
            yield from _read(str(file), stream)
    except OSError as error:
        yield bad_input(str(file), error.strerror or "cannot be read")


def _read(origin: str, stream: BinaryIO) -> Iterator[Manifest | Problem]:
    try:
        for document in read_documents(_text(stream)):
            if isinstance(document, Unreadable):
                yield bad_input(origin, str(document))
            else:
                yield from (Manifest(origin, *found) for found in _objects([document]))
    except Unreadable as error:
        yield bad_input(origin, str(error))
    except RecursionError:
        yield bad_input(origin, TOO_DEEP)


def _text(stream: BinaryIO) -> str:
    data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise Unreadable(f"larger than {size(LARGEST_FILE)}")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"line {line}: not UTF-8 text") from error


def _objects(items: Iterable[Any], implied_kind: str = "") -> Iterator[tuple[str, Any]]:
    """Each object with its kind. The API server's lists name their items' kind only once."""
    for item in items:
        if isinstance(item, list):
            yield from _objects(item, implied_kind)
        elif isinstance(item, dict):
            kind = item.get("kind", implied_kind)
            kind = kind if isinstance(kind, str) else ""
            if kind.endswith("List") and isinstance(item.get("items"), list):
                yield from _objects(item["items"], kind.removesuffix("List"))
            else:
                yield kind, item
