"""Finds the Kubernetes objects in files, folders and standard input."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import yaml

from swaplens.errors import SwaplensError
from swaplens.text import size

LARGEST_FILE = 256 << 20
MOST_OBJECTS = 200_000
DEEPEST_NESTING = 100
SUFFIXES = (".yaml", ".yml", ".json")

_RESOLVED = (":null", ":bool", ":int", ":merge")
_SPACE = re.compile(r"\s*")


class Manifest(NamedTuple):
    origin: str
    kind: str
    body: dict[str, Any]


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]  # Either base.
    """Leaves dates, floats and `=` as text: quantities stay exact, and CRDs load."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, form) for tag, form in resolvers if tag.endswith(_RESOLVED)]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read_manifests(paths: Iterable[str]) -> Iterator[Manifest]:
    """Every object that has a kind, with Lists opened. The path `-` is standard input."""
    for path in paths:
        if path == "-":
            yield from _read("standard input", sys.stdin.buffer)
            continue
        try:
            for file in _files(Path(path)):
                with file.open("rb") as stream:
                    yield from _read(str(file), stream)
        except OSError as error:
            raise SwaplensError(f"{error.filename or path}: {error.strerror}") from error


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    )


def _read(origin: str, stream: BinaryIO) -> Iterator[Manifest]:
    data = stream.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise SwaplensError(f"{origin}: larger than {size(LARGEST_FILE)}")
    try:
        text = data.decode(json.detect_encoding(data))
        yield from objects_in(origin, _documents(text))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SwaplensError(f"{origin}: line {line}: not UTF-8 text") from error
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and so maybe a secret.
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; a Helm template must be rendered first" if re.search(r"{{[- ]", text) else ""
        raise SwaplensError(f"{origin}: {where}not YAML or JSON: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, LookupError) as error:  # Such as `!!int` on a word.
        raise SwaplensError(f"{origin}: not YAML or JSON") from error
    except RecursionError as error:
        raise SwaplensError(f"{origin}: nested over {DEEPEST_NESTING} levels deep") from error


def _documents(text: str) -> Iterable[Any]:
    try:
        return list(_json_values(text))
    except json.JSONDecodeError:
        _check_depth(text)
        return yaml.load_all(text, _Loader)


def _json_values(text: str) -> Iterator[Any]:
    """One value, or several in a row, as jq prints them."""
    decoder, position = json.JSONDecoder(parse_float=str), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        yield value


def _check_depth(text: str) -> None:
    """libyaml's composer recurses in C, where running out of stack ends the process."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            if depth > DEEPEST_NESTING:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1


def objects_in(origin: str, documents: Iterable[Any]) -> Iterator[Manifest]:
    for count, (kind, body) in enumerate(_opened(documents, "")):
        if count >= MOST_OBJECTS:  # Aliases can make a small file hold any number.
            raise SwaplensError(f"{origin}: more than {MOST_OBJECTS:,} objects")
        if kind:
            yield Manifest(origin, kind, body)


def _opened(items: Iterable[Any], implied_kind: str) -> Iterator[tuple[str, Any]]:
    """Each item with its kind. The API server's lists name their items' kind only once."""
    for item in items:
        kind = item.get("kind", implied_kind) if isinstance(item, dict) else ""
        kind = kind if isinstance(kind, str) else ""
        yield kind, item
        if isinstance(item, list):
            yield from _opened(item, implied_kind)
        elif kind.endswith("List") and isinstance(item.get("items"), list):
            yield from _opened(item["items"], kind.removesuffix("List"))
