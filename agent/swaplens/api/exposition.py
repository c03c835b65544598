"""Writes the metric table in Prometheus's text format.

Label text is the bulk of a scrape and seldom changes, so each column keeps a `%` template of its
lines and a scrape only fills in the values.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from swaplens.api.metrics import METRICS
from swaplens.collector import Published
from swaplens.model.series import Key, Metric, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})
_SKIP = "%.0a"  # Takes a value and prints nothing.


class _Lines:
    """The template of one column, rebuilt only when its series change."""

    def __init__(self, metric: Metric[Any]) -> None:
        self._metric = metric
        self._keys: Sequence[Key] = []
        self._types: list[type] = []
        self._template = b""

    def render(self, column: Series, label_text: dict[tuple[Key, Key], str]) -> bytes:
        keys, values, suffix = column
        types: list[type] = list(map(type, values))
        if types != self._types or (keys is not self._keys and keys != self._keys):
            self._template = "".join(
                _SKIP if value is None else self._line(key + suffix, value, label_text)
                for key, value in zip(keys, values, strict=True)
            ).encode(errors="replace")
        self._keys, self._types = keys, types
        text = self._template % tuple(values)
        if self._metric.name.endswith("_limit_bytes") and math.inf in values:
            return text.replace(b" inf\n", b" +Inf\n")
        return text

    def _line(self, key: Key, value: float, label_text: dict[tuple[Key, Key], str]) -> str:
        names = self._metric.labels
        if (labels := label_text.get((names, key))) is None:
            pairs = (f'{n}="{v.translate(_ESCAPES)}"' for n, v in zip(names, key, strict=True))
            labels = label_text[names, key] = "{" + ",".join(pairs) + "}" if key else ""
        return f"{self._metric.name}{labels} {'%d' if isinstance(value, int) else '%a'}\n"


class Exposition:
    """Not safe for two threads at once."""

    def __init__(self) -> None:
        self._lines: dict[tuple[str, Key], _Lines] = {}

    def render(self, published: Published) -> bytes:
        return b"".join(self.parts(published))

    def parts(self, published: Published) -> Iterator[bytes]:
        """The page in pieces, so that it can be compressed without ever being whole."""
        label_text: dict[tuple[Key, Key], str] = {}
        for metrics, record in [(METRICS, published.snapshot), *published.metrics]:
            for metric in metrics:
                if any(texts := self._texts(metric, record, label_text)):
                    name = metric.name
                    yield f"# HELP {name} {metric.help}\n# TYPE {name} {metric.type}\n".encode()
                    yield from texts
        yield published.vitals.render()

    def _texts(
        self, metric: Metric[Any], record: Any, label_text: dict[tuple[Key, Key], str]
    ) -> list[bytes]:
        texts = []
        for column in metric.read(record):
            if (lines := self._lines.get((metric.name, column.suffix))) is None:
                lines = self._lines[metric.name, column.suffix] = _Lines(metric)
            texts.append(lines.render(column, label_text))
        return texts
