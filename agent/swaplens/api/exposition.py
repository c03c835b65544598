"""Writes the metric table in Prometheus's text format.

Label text is the bulk of a scrape and seldom changes, so each column keeps a `%` template of its
lines and a scrape only fills in the values.
"""

from collections.abc import Sequence
from typing import Any

from swaplens.api.metrics import METRICS
from swaplens.collector import Published
from swaplens.health import HEALTH_METRICS
from swaplens.model.series import Key, Metric, Series

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})
_SKIP = "%.0a"  # Takes a value and prints nothing.


class _Lines:
    """The text of one column, rebuilt only as far as it has changed."""

    def __init__(self, metric: Metric[Any]) -> None:
        self._metric = metric
        self._keys: Sequence[Key] = []
        self._values: Sequence[float | None] = []
        self._types: list[type] = []
        self._template = self._text = b""

    def render(self, column: Series, label_text: dict[tuple[Key, Key], str]) -> bytes:
        keys, values, suffix = column
        same_keys = keys == self._keys
        if same_keys and values == self._values:
            return self._text
        types: list[type] = list(map(type, values))
        if not same_keys or types != self._types:
            self._template = "".join(
                _SKIP if value is None else self._line(key + suffix, value, label_text)
                for key, value in zip(keys, values, strict=True)
            ).encode(errors="replace")
        self._keys, self._values, self._types = keys, values, types
        self._text = self._template % tuple(values)
        if self._metric.name.endswith("_limit_bytes"):
            self._text = self._text.replace(b" inf\n", b" +Inf\n")
        return self._text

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
        label_text: dict[tuple[Key, Key], str] = {}
        parts = []
        snapshot, health = (METRICS, published.snapshot), (HEALTH_METRICS, published.vitals)
        for metrics, record in [snapshot, *published.metrics, health]:
            for metric in metrics:
                if any(texts := self._texts(metric, record, label_text)):
                    name = metric.name
                    parts.append(
                        f"# HELP {name} {metric.help}\n# TYPE {name} {metric.type}\n".encode()
                    )
                    parts += texts
        return b"".join([*parts, published.vitals.render()])

    def _texts(
        self, metric: Metric[Any], record: Any, label_text: dict[tuple[Key, Key], str]
    ) -> list[bytes]:
        texts = []
        for column in metric.read(record):
            if (lines := self._lines.get((metric.name, column.suffix))) is None:
                lines = self._lines[metric.name, column.suffix] = _Lines(metric)
            texts.append(lines.render(column, label_text))
        return texts
