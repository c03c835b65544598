"""The node's pods, from whichever source lists them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kube.pod_reader import to_pod
from swaplens.kube.pod_schema import ApiPod
from swaplens.model.eviction import Allocatable
from swaplens.model.identity.pods import Pod

_MOST_MISSED = 100


class Contact(Struct, frozen=True, omit_defaults=True):
    """The outcome of a source's last try. Captures hold it, so its field names are fixed."""

    time: float
    problem: str = ""
    failures: int = 0  # So far. Some may have come and gone between two steps.


class PodSource(Protocol):
    """All answer at once, with the very same object for as long as nothing has changed."""

    def pods(self) -> tuple[ApiPod, ...]: ...

    def evicted_and_deleted(self) -> tuple[ApiPod, ...]:
        """The latest few, as they were at their end."""

    def allocatable(self) -> Allocatable | None: ...

    def contact(self) -> Contact | None: ...


class ListedPods(Struct, frozen=True):
    pods: Sequence[Pod] = ()
    evicted_and_deleted: Sequence[Pod] = ()


class PodCollector(Collector[ListedPods]):
    def __init__(self, health: Health, host: Host, source: PodSource | None) -> None:
        super().__init__(health)
        self._host = host
        self._source = source
        self._items: Sequence[ApiPod] | None = None
        self._deleted: Sequence[ApiPod] | None = None
        self._contact: Contact | None = None
        self._listed = ListedPods()
        self._known: dict[str, tuple[ApiPod, Pod | None]] = {}  # By UID. None for a bad one.

    def collect(self, step: Step, records: Records) -> ListedPods:
        source = self._source
        items = self._host.observe("pods", tuple[ApiPod, ...], source.pods if source else None)
        deleted = self._host.observe(
            "deleted_pods", tuple[ApiPod, ...], source.evicted_and_deleted if source else None
        )
        contact = self._host.observe("pods_contact", Contact, source.contact if source else None)
        if contact and contact is not self._contact:
            self._report(contact)
        if items is not self._items or deleted is not self._deleted:
            known, self._known = self._known, {}
            self._listed = ListedPods(
                tuple(self._to_pods(items or (), known)), tuple(self._to_pods(deleted or (), known))
            )
            self._items, self._deleted = items, deleted
        return self._listed

    def after_error(self, last: ListedPods) -> ListedPods:
        return last

    def _report(self, contact: Contact) -> None:
        known = self._contact.failures if self._contact else 0
        for _ in range(min(contact.failures - known - bool(contact.problem), _MOST_MISSED)):
            self.health.stumbled("a request failed, and was tried again", topic="retried")
        if contact.problem:
            self.health.failed(contact.problem)
        else:
            self.health.worked(contact.time)
        self._contact = contact

    def _to_pods(
        self, items: Sequence[ApiPod], known: Mapping[str, tuple[ApiPod, Pod | None]]
    ) -> Iterator[Pod]:
        """Any one pod's change brings a whole new list, so only those that differ are read."""
        for item in items:
            last = known.get(item.metadata.uid)
            pod = last[1] if last and last[0] == item else self._read(item)
            self._known[item.metadata.uid] = (item, pod)
            if pod is not None:
                yield pod

    def _read(self, item: ApiPod) -> Pod | None:
        try:
            return to_pod(item)
        except ValueError as error:  # The API takes quantities such as 1e999.
            self.health.stumbled(f"pod {item.metadata.name}: {error}", "quantity")
            return None
