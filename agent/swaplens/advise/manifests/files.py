"""Finds the Kubernetes objects in files, folders and standard input."""

import json
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from os.path import abspath
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from swaplens.advise.finding import Finding
from swaplens.advise.manifests.documents import TOO_DEEP, Unreadable, read_documents, read_mapping
from swaplens.advise.manifests.schema import listed
from swaplens.advise.spec import Problem, WorkloadKey
from swaplens.text import size

LARGEST_FILE = 256 << 20
SUFFIXES = (".yaml", ".yml", ".json")

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# The fields of a kustomization that change nothing which `advise` reads.
_CHANGES_NOTHING = {"apiVersion", "kind", "metadata", "resources", "bases"}
_CHANGES_NOTHING |= {"labels", "commonLabels", "commonAnnotations"}


class Manifest(NamedTuple):
    origin: str
    kind: str  # Empty for a document without one, such as a chart's values.
    body: dict[str, Any]


def bad_input(origin: str, cause: str, key: WorkloadKey | None = None) -> Problem:
    fix = "Correct it, or leave it out."
    return Problem(origin, key, Finding("bad_input", "error", f"{origin}: {cause}.", fix))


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
    files = sorted(
        file
        for file in folder.rglob("*")
        if (file.suffix.lower() in SUFFIXES or file.name in _KUSTOMIZATIONS)
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not file.is_dir()
    )
    kustomizations = [file for file in files if file.name in _KUSTOMIZATIONS]
    present = {abspath(path) for path in (*files, *(file.parent for file in kustomizations))}
    resources, mentioned = set[str](), set(map(abspath, kustomizations))
    for file in kustomizations:
        try:
            with file.open("rb") as stream:
                text = _text(stream)
        except (OSError, Unreadable):
            text = ""
        settings = read_mapping(text) or {"unreadable": True}
        names = (*listed(settings, "resources"), *listed(settings, "bases"))
        own = {abspath(file.parent / str(name)) for name in names}
        resources |= own
        # What it names besides is a patch or a generator's input, even if commented out.
        mentioned |= {abspath(file.parent / word) for word in re.findall(r"[\w./-]+", text)}
        if settings.keys() - _CHANGES_NOTHING or not own <= present:
            yield _not_rendered(file.parent)
    fragments = mentioned - resources
    for file in files:
        if abspath(file) not in fragments:
            yield from _read_file(file)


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
