"""How a metric is declared: its name, its help, and how to read its series from a record."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Generic, Literal, NamedTuple, TypeVar

Key = tuple[str, ...]  # Label values.
Source = TypeVar("Source")
Result = TypeVar("Result")

POD_LABELS = ("namespace", "pod")
CONTAINER_LABELS = (*POD_LABELS, "container")


class Series(NamedTuple):
    """Series of one metric. A value of `None` has no series."""

    keys: Sequence[Key]
    values: Sequence[float | None]
    suffix: Key = ()  # Label values that follow each key.


class Metric(NamedTuple, Generic[Source]):
    name: str
    labels: Key
    help: str
    read: Callable[[Source], Iterable[Series]]

    @property
    def type(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


def single(name: str, read: Callable[[Source], float | None], help: str) -> Metric[Source]:
    """A metric without labels."""
    return Metric(name, (), help, lambda source: by_key({(): read(source)}))


def by_key(values: Mapping[Any, float | None]) -> list[Series]:
    return [Series(list(values), list(values.values()))]


def ones(keys: Iterable[Key]) -> list[Series]:
    return by_key(dict.fromkeys(keys, 1))


def remembered(make: Callable[[Source], Result]) -> Callable[[Source], Result]:
    """Reuse the result for as long as the argument is the very same, immutable, object."""
    last: list[tuple[Source, Result]] = []

    def remembering(source: Source) -> Result:
        if not last or last[0][0] is not source:
            last[:] = [(source, make(source))]
        return last[0][1]

    return remembering


class Family(Generic[Source]):
    """Metrics that share a prefix, their first labels and a list of rows in a record."""

    def __init__(
        self,
        prefix: str,
        labels: Key,
        rows: Callable[[Source], Sequence[Any]],
        key: Callable[[Any], Key] = attrgetter("key"),
    ) -> None:
        self.prefix, self.labels, self.rows, self.key = prefix, labels, rows, key
        self.keys: Callable[[Sequence[Any]], list[Key]] = remembered(lambda rows: [*map(key, rows)])

    def metric(
        self, name: str, read: Callable[[Source], Iterable[Series]], help: str, *labels: str
    ) -> Metric[Source]:
        return Metric(self.prefix + name, (*self.labels, *labels), help, read)

    def series(self, source: Source, field: str, *suffix: str) -> Series:
        rows = self.rows(source)
        return Series(self.keys(rows), list(map(attrgetter(field), rows)), suffix)

    def field(self, name: str, field: str, help: str) -> Metric[Source]:
        return self.metric(name, lambda s: [self.series(s, field)], help)

    def fields(self, name: str, label: str, fields: Mapping[str, str], help: str) -> Metric[Source]:
        """One series for each value of `label`, read from the field that it maps to."""
        return self.metric(
            name, lambda s: [self.series(s, f, value) for value, f in fields.items()], help, label
        )

    def info(self, name: str, fields: Mapping[str, str], help: str) -> Metric[Source]:
        """A series of value 1 whose labels are read from these fields."""
        read = attrgetter(*fields.values())
        return self.metric(
            name, lambda s: ones((*self.key(r), *read(r)) for r in self.rows(s)), help, *fields
        )
