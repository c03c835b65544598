"""Finds the Kubernetes objects in files, folders and standard input."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import yaml

from swaplens.errors import SwaplensError
from swaplens.text import size

LARGEST_FILE = 256 << 20
MOST_ALIASED = 16 << 20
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
        for kind, body in _objects(_documents(origin, text)):
            yield Manifest(origin, kind, body)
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


def _documents(origin: str, text: str) -> Iterable[Any]:
    try:
        return list(_json_values(text))
    except json.JSONDecodeError:
        _check_shape(origin, text)
        return yaml.load_all(text, _Loader)


def _json_values(text: str) -> Iterator[Any]:
    """One value, or several in a row, as jq prints them."""
    decoder, position = json.JSONDecoder(parse_float=str), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        msgspec.json.encode(value)  # Refuses half of a surrogate pair, which cannot be printed.
        yield value


def _check_shape(origin: str, text: str) -> None:
    """Before loading: libyaml's composer recurses in C, and aliases can multiply a small file."""
    aliased, lengths = 0, dict[str | None, int]()
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        position = aliased + (event.end_mark.index if event.end_mark else 0)
        if isinstance(event, yaml.ScalarEvent):
            lengths[event.anchor] = len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, position))
            if len(open_nodes) > DEEPEST_NESTING:
                raise RecursionError
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            lengths[anchor] = position - start
        elif isinstance(event, yaml.AliasEvent):
            aliased += lengths.get(event.anchor, 0)
            if aliased > MOST_ALIASED:
                raise SwaplensError(f"{origin}: its aliases stand for over {size(MOST_ALIASED)}")


def _objects(items: Iterable[Any], implied_kind: str = "") -> Iterator[tuple[str, Any]]:
    """Each object with its kind. The API server's lists name their items' kind only once."""
    for item in items:
        kind = item.get("kind", implied_kind) if isinstance(item, dict) else None
        if isinstance(item, list):
            yield from _objects(item, implied_kind)
        elif not isinstance(kind, str):
            continue
        elif kind.endswith("List") and isinstance(item.get("items"), list):
            yield from _objects(item["items"], kind.removesuffix("List"))
        elif kind:
            yield kind, item
