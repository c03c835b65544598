"""How a collector hands over incidents of any cause, and gets them back after a restart."""

import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, NewType

_FAIR_SHARE = 10  # Owners with no more incidents than this lose them only by age.

PackedJson = NewType("PackedJson", bytes)


def pack(text: bytes) -> PackedJson:
    """The same in a third of the memory."""
    return PackedJson(zlib.compress(text))


class Entry(NamedTuple):
    """One incident, as far as a sink needs to understand it."""

    id: str  # Unique among all causes. A later entry with this ID replaces the earlier one.
    cause: str
    owner: str  # The workload, pod or service.
    time: float | None
    end: float | None  # None while it lasts, or where its time is unknown.
    packed: PackedJson

    @property
    def json(self) -> bytes:
        return zlib.decompress(self.packed)


class Notice(NamedTuple):
    """What a Kubernetes Event says of an incident."""

    node: str | None
    namespace: str
    pod: str
    pod_uid: str | None
    container: str | None
    reason: str
    message: str


class News(NamedTuple):
    """An incident that is new, or worth telling again."""

    entry: Entry
    notice: Notice | None  # None where it has no pod.


class Kept(NamedTuple):
    """All that one collector wants back after a restart."""

    entries: tuple[Entry, ...]  # Oldest first.
    state: bytes | None  # JSON. None where the stored one was damaged.


class Journal:
    """Keeps nothing, as for a command that reads a node once. The agent's is `Sinks`."""

    def recall(self, collector: str) -> Kept | None:
        """What an earlier run kept, given once. Ask in every step: a store may open late."""
        return None

    def record(self, collector: str, kept: Kept, news: Sequence[News]) -> None:
        """Replace what is kept for this collector, and tell the news."""

    def note(self, collector: str, kept: Kept) -> None:
        """The same with no news, and not worth a write: it goes with the next, or at the exit."""


def surplus(entries: Collection[Entry], most: int) -> list[str]:
    """The IDs to drop so that `most` are left: the oldest of whoever has the most.

    That way a crash loop, once it has the most, displaces only its own incidents.
    """
    excess = len(entries) - most
    if excess <= 0:
        return []
    remaining = Counter(entry.owner for entry in entries)
    ranked = []
    for age_rank, entry in enumerate(entries):
        ranked.append((-max(remaining[entry.owner], _FAIR_SHARE), age_rank, entry.id))
        remaining[entry.owner] -= 1
    return [key for *_, key in sorted(ranked)[:excess]]
