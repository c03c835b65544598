"""Turns YAML or JSON text into values. No error quotes the text, which may hold a secret."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
import yaml

from swaplens.text import size

MOST_ALIASED = 16 << 20
DEEPEST_NESTING = 100
TOO_DEEP = f"nested over {DEEPEST_NESTING} levels deep"

_YAML = "tag:yaml.org,2002:"
_RESOLVED = ("null", "bool", "int")  # Dates and floats stay text, so that quantities stay exact.
_LEFT_AS_WRITTEN = ("str", "float", "timestamp", "binary", "map", "seq")
_SPACE = re.compile(r"\s*")
_DOCUMENT_START = re.compile(r"^(?:%.*\n(?:#.*\n)*){0,9}---(?!\S)", re.MULTILINE)
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SCALARS: Any = yaml.SafeLoader("")


class Unreadable(Exception):
    """Text that is not YAML or JSON, or is past a limit."""


def read_documents(text: str) -> Iterator[Any]:
    """Each document, or an `Unreadable` in its place. A List's items come ahead of the List."""
    try:
        yield from list(_json_values(text))
    except json.JSONDecodeError:
        yield from _yaml_values(text)
    except ValueError:
        yield Unreadable("not YAML or JSON")
    except RecursionError:
        yield Unreadable(TOO_DEEP)


def read_mapping(text: str) -> dict[Any, Any] | None:
    """A configuration file's settings, or None if it is not a mapping."""
    return next((value for value in read_documents(text) if isinstance(value, dict)), None)


def _json_values(text: str) -> Iterator[Any]:
    """One value, or several in a row, as jq prints them."""
    decoder, position = json.JSONDecoder(parse_float=str), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        value, position = decoder.raw_decode(text, space.end())
        msgspec.json.encode(value)  # Refuses half of a surrogate pair, which cannot be printed.
        yield value


def _yaml_values(text: str) -> Iterator[Any]:
    """Each document has a parser of its own, so that a broken one does not hide the next."""
    starts = [0, *(match.start() for match in _DOCUMENT_START.finditer(text))]
    first_line, aliased = 1, 0
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        builder = _Builder(document := text[start:end], aliased)
        try:
            yield from builder.documents()
        except (yaml.YAMLError, Unreadable) as error:
            mark = getattr(error, "problem_mark", None)
            line = first_line + (mark.line if mark else builder.line)
            templated = "; a Helm template must be rendered first" * ("{{" in document)
            yield Unreadable(f"line {line}: {_cause(error)}{templated}")
        if (aliased := builder.aliased) > MOST_ALIASED:
            return
        first_line += document.count("\n")


def _cause(error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    # libyaml's messages are fixed, while those of the parser in Python quote the text.
    known = isinstance(error, yaml.MarkedYAMLError) and _Loader is not yaml.SafeLoader
    return f"not YAML or JSON: {getattr(error, 'problem', '')}" if known else "not YAML or JSON"


class _Builder:
    """Builds values from the parser's events.

    `yaml.load` would hold a graph of a whole List, at 50 times its text, and bounds neither
    nesting nor what aliases multiply to.
    """

    def __init__(self, text: str, aliased: int) -> None:
        self.aliased = aliased
        self._text = text
        self._anchors: dict[str, tuple[Any, int]] = {}  # Each value, and the length of its text.
        self._event: Any = None

    @property
    def line(self) -> int:
        return int(self._event.start_mark.line) if self._event else 0

    def documents(self) -> Iterator[Any]:
        self._parser = _Loader(self._text)
        while self._next():
            if type(self._event) is not yaml.DocumentStartEvent:
                continue
            if type(self._next()) is not yaml.MappingStartEvent:
                yield self._value(0)
                continue
            root: dict[Any, Any] = {}
            while type(self._next()) is not yaml.MappingEndEvent:
                key, event = self._value(1), self._next()
                if key == "kind" and key in root:  # The second object would replace the first.
                    raise Unreadable("a second kind; put --- between objects")
                if key == "items" and type(event) is yaml.SequenceStartEvent and not event.anchor:
                    yield from self._items(root.setdefault(key, []))
                else:
                    _set(root, key, self._value(1))
            yield root

    def _items(self, kindless: list[Any]) -> Iterator[Any]:
        """An item without a kind has to wait for the List's, which kubectl prints last."""
        while type(self._next()) is not yaml.SequenceEndEvent:
            item = self._value(2)
            if isinstance(item, dict) and "kind" in item:
                yield item
            else:
                kindless.append(item)

    def _next(self) -> Any:
        self._event = self._parser.get_event()
        return self._event

    def _value(self, depth: int) -> Any:
        """The value that begins with the current event."""
        event, aliased = self._event, self.aliased
        shape = type(event)
        if shape is yaml.AliasEvent:
            return self._alias(event.anchor)
        if event.tag and event.tag.removeprefix(_YAML) not in (*_RESOLVED, *_LEFT_AS_WRITTEN, "!"):
            raise Unreadable("not YAML or JSON: an unknown tag; quote a value that starts with !")
        value: Any
        if shape is yaml.ScalarEvent:
            value = _scalar(event.value, event.tag, event.implicit)
        elif depth >= DEEPEST_NESTING:
            raise Unreadable(TOO_DEEP)
        elif shape is yaml.SequenceStartEvent:
            value = []
            while type(self._next()) is not yaml.SequenceEndEvent:
                value.append(self._value(depth + 1))
        else:
            value = {}
            while type(self._next()) is not yaml.MappingEndEvent:
                key = self._value(depth + 1)
                self._next()
                _set(value, key, self._value(depth + 1))
        if event.anchor:
            length = self._event.end_mark.index - event.start_mark.index
            self._anchors[event.anchor] = value, length + self.aliased - aliased
        return value

    def _alias(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise Unreadable("not YAML or JSON: an unknown alias; quote a value that starts with *")
        value, length = self._anchors[anchor]
        self.aliased += length
        if self.aliased > MOST_ALIASED:
            raise Unreadable(f"its aliases stand for over {size(MOST_ALIASED)}")
        return value


@lru_cache(maxsize=1024)  # Most scalars are the same few keys.
def _scalar(text: str, tag: str | None, implicit: tuple[bool, bool]) -> Any:
    tag = tag or _SCALARS.resolve(yaml.ScalarNode, text, implicit)
    if tag.removeprefix(_YAML) not in _RESOLVED:
        return text
    try:
        return _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))
    except (ValueError, LookupError):  # Such as `!!int` on a word.
        raise Unreadable("not YAML or JSON: a value does not fit its type") from None


def _set(mapping: dict[Any, Any], key: Any, value: Any) -> None:
    if key == "<<":
        for merged in value if isinstance(value, list) else [value]:
            if not isinstance(merged, dict):
                raise Unreadable("not YAML or JSON: << takes mappings")
            mapping.update(merged | mapping)
    elif isinstance(key, dict | list):
        raise Unreadable("not YAML or JSON: a key is not text")
    else:
        mapping[key] = value
