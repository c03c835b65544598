"""The one interface through which anything is read from a node, and what comes of a step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from swaplens.health import Health, Vitals
from swaplens.model.journal import Entry
from swaplens.model.readings import Moment
from swaplens.model.series import Metric
from swaplens.model.snapshot import Snapshot

Record = TypeVar("Record")


class Step(NamedTuple):
    now: Moment
    is_tick: bool  # Once a second. Any other step is a wake-up for a new cgroup or a kill.
    is_full: bool = False  # The pass that reads everything. The sampler sets it on every tenth.


class Records(dict[type, Any]):
    """Each collector's latest record, by its type.

    A collector finds this step's records of those that run before it, and the last step's of
    those that run after it.
    """

    def of(self, kind: type[Record]) -> Record:
        """The record, or the type's empty one where no collector has given any."""
        record: Record = self[kind] if kind in self else kind()
        return record


class Collector(ABC, Generic[Record]):
    """Reads one thing, keeps its own state, and returns a record of a type of its own.

    Files are read through a `Host`, and anything else through `Host.observe`, which is all that
    capture and replay need. Whatever may block belongs in a `Background`.
    """

    metrics: Sequence[Metric[Record]] = ()  # Served beside the snapshot's.

    def __init__(self, health: Health) -> None:
        self.health = health

    @abstractmethod
    def collect(self, step: Step, records: Records) -> Record:
        """Called in every step. After an error, the next step comes as a full one."""

    def after_error(self, last: Record) -> Record:
        """The record to stand in when `collect` raises: by default empty, so nothing is stale."""
        return type(last)()


class Published(NamedTuple):
    """All that is known after one step."""

    snapshot: Snapshot
    incidents: tuple[Entry, ...]  # The kills, oldest first.
    at: float  # On this process's monotonic clock.
    records: Records  # Other threads may read only those that are immutable.
    metrics: Sequence[tuple[Sequence[Metric[Any]], Any]]  # The collectors' own, with the record.
    vitals: Vitals
