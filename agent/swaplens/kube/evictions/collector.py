"""The pods that the kubelet has evicted for memory."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, json

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kube.pod_collector import ListedPods
from swaplens.model.identity.census import Census
from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import MAX_GONE_PODS, RETENTION
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.eviction import (
    COLLECTOR,
    EvictionCount,
    decode_count,
    eviction_id,
    eviction_incident,
)
from swaplens.model.incidents.pressure import Blame
from swaplens.model.journal import Journal, Kept
from swaplens.model.series import POD_LABELS, Metric, by_key, single

_FRESH_SECONDS = 120  # For an older eviction, those who grow now are no suspects.


class EvictedPod(NamedTuple):
    pod: Pod
    time: float | None  # None where the status gives none, and it came before the agent did.


class Evictions(Struct, frozen=True):
    pods: Sequence[EvictedPod] = ()  # Oldest first.
    total: int | None = None  # None until a source has listed pods.


class EvictionCollector(Collector[Evictions]):
    metrics = (
        Metric(
            "swaplens_pod_last_eviction_timestamp_seconds",
            POD_LABELS,
            "When the kubelet last evicted it for memory. Stays 15 min after the pod is deleted.",
            lambda record: by_key({(pod.namespace, pod.name): at for pod, at in record.pods}),
        ),
        single(
            "swaplens_node_evictions_total",
            lambda record: record.total,
            "Pods that the kubelet evicted for memory. Carried across restarts of the agent.",
        ),
    )

    def __init__(self, health: Health, desk: Desk, journal: Journal | None) -> None:
        super().__init__(health)
        self._desk = desk
        self._journal = journal or Journal()
        self._count = EvictionCount()
        self._started: float | None = None
        self._listed = ListedPods()
        self._known: dict[str, EvictedPod] = {}  # By UID.
        self._expiry: dict[str, float] = {}  # Of those that are no longer listed.

    def collect(self, step: Step, records: Records) -> Evictions:
        listed, now = records.of(ListedPods), step.now.steady
        self._started = self._started or step.now.wall
        if kept := self._journal.recall(COLLECTOR):
            self._resume(kept)
        elif listed is self._listed and not step.is_full:
            return records.of(Evictions)
        seen = {pod.uid for pod in self._listed.pods}
        taken = {pod.uid for pod in self._listed.evicted_and_deleted}
        deleted = (pod for pod in listed.evicted_and_deleted if pod.uid not in taken)
        for pod in filter(records.of(Census).roster.is_on_node, (*listed.pods, *deleted)):
            if pod.eviction and pod.eviction.is_for_memory:
                noticed = step.now.wall if pod.uid in seen else None
                earlier = self._known.get(pod.uid, EvictedPod(pod, noticed))
                self._known[pod.uid] = EvictedPod(pod, pod.eviction.time or earlier.time)
        self._listed = listed
        self._count_new(step, records.of(Blame))

        gone = self._known.keys() - {pod.uid for pod in listed.pods}
        self._expiry = {uid: self._expiry.get(uid, now + RETENTION) for uid in gone}
        recent = (each for uid, each in self._known.items() if self._expiry.get(uid, now) >= now)
        newest = sorted(recent, key=lambda each: each.time or 0)[-MAX_GONE_PODS:]
        self._known = {each.pod.uid: each for each in newest}
        is_watching = self.health.status is not None and self.health.status.last_success is not None
        self._desk.sees["eviction"] = is_watching
        return Evictions(tuple(newest), self._count.total if is_watching else None)

    def _resume(self, kept: Kept) -> None:
        """The store may open after this run has counted some of the same pods."""
        earlier = decode_count(kept.state) if kept.state else EvictionCount()
        known = set(earlier.uids)
        added = [uid for uid in self._count.uids if uid not in known]
        self._count = EvictionCount(earlier.total + len(added), earlier.uids + added)
        if added:
            self._save()

    def _count_new(self, step: Step, blame: Blame) -> None:
        count = self._count
        if not (new := self._known.keys() - count.uids):
            return
        for uid in sorted(new):
            pod, time = self._known[uid]
            is_fresh = (time or 0) >= max(step.now.wall - _FRESH_SECONDS, (self._started or 0) - 1)
            if not self._desk.knows(eviction_id(pod)):
                incident = eviction_incident(pod, time, blame.suspects if is_fresh else ())
                self._desk.report(incident, with_culprits=is_fresh)
        gone = [uid for uid in count.uids if uid not in self._known]
        self._count = EvictionCount(count.total + len(new), [*gone[-MAX_GONE_PODS:], *self._known])
        self._save()

    def _save(self) -> None:
        self._journal.record(COLLECTOR, Kept((), json.encode(self._count)), ())
