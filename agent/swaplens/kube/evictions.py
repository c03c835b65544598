"""The pods that the kubelet has evicted for memory."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kube.pod_collector import ListedPods
from swaplens.model.identity.census import Census
from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import MAX_GONE_PODS, RETENTION
from swaplens.model.series import POD_LABELS, Metric, by_key


class EvictedPod(NamedTuple):
    pod: Pod
    time: float | None  # None where the status gives none, and it came before the agent did.


class Evictions(Struct, frozen=True):
    pods: Sequence[EvictedPod] = ()  # Oldest first.


class EvictionCollector(Collector[Evictions]):
    metrics = (
        Metric(
            "swaplens_pod_last_eviction_timestamp_seconds",
            POD_LABELS,
            "When the kubelet last evicted it for memory. Stays 15 min after the pod is deleted.",
            lambda record: by_key({(pod.namespace, pod.name): at for pod, at in record.pods}),
        ),
    )

    def __init__(self, health: Health) -> None:
        super().__init__(health)
        self._listed = ListedPods()
        self._known: dict[str, EvictedPod] = {}  # By UID.
        self._expiry: dict[str, float] = {}  # Of those that are no longer listed.

    def collect(self, step: Step, records: Records) -> Evictions:
        listed, now = records.of(ListedPods), step.now.steady
        if listed is self._listed and not step.is_full:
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

        gone = self._known.keys() - {pod.uid for pod in listed.pods}
        self._expiry = {uid: self._expiry.get(uid, now + RETENTION) for uid in gone}
        kept = (each for uid, each in self._known.items() if self._expiry.get(uid, now) >= now)
        newest = sorted(kept, key=lambda each: each.time or 0)[-MAX_GONE_PODS:]
        self._known = {each.pod.uid: each for each in newest}
        return Evictions(tuple(newest))
