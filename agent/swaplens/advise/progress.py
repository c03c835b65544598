"""How long work tells its caller how far it is."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    """Passes the items on, and may count them for the user."""

    def __call__(self, items: Iterable[Item], label: str, unit: str) -> Iterator[Item]: ...


def unseen(items: Iterable[Item], label: str, unit: str) -> Iterator[Item]:
    return iter(items)
