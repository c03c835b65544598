"""Splits a query by pod, so that each part stays within the servers' default limits."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from swaplens.advise.history.promql import Query
from swaplens.advise.history.scope import Scope, any_of

MOST_SAMPLES = 20_000_000  # Prometheus refuses 50 million, counting its intermediate results.
LONGEST_QUERY = 15_000  # Bytes. VictoriaMetrics refuses over 16 KiB.

# VictoriaMetrics sets memory aside for each step of a subquery, however short a series was.
SAMPLES_PER_STEP = 8


class Load(NamedTuple):
    """What one selector reads for a pod."""

    samples: float = 0
    gpus: frozenset[str] = frozenset()


def batches(
    query: Query, scope: Scope, pods: Mapping[tuple[str, str], Load], *, everyone: bool
) -> Iterator[str]:
    """Queries that cover these pods, by namespace and name. `everyone` if there are no others."""
    cost = scope.cost(query)
    most_samples = MOST_SAMPLES / cost.selectors
    room = (LONGEST_QUERY - cost.length) / cost.selectors
    least = cost.steps * SAMPLES_PER_STEP
    pods = {pod: load._replace(samples=max(load.samples, least)) for pod, load in pods.items()}
    if pods and everyone and sum(load.samples for load in pods.values()) <= most_samples:
        yield query(scope)
        return

    def of(batch: list[tuple[str, str]]) -> str:
        namespaces, names = zip(*batch, strict=True)
        gpus = tuple(gpu for pod in batch for gpu in pods[pod].gpus)
        return query(replace(scope, namespaces=namespaces, pods=names, gpus=gpus))

    batch: list[tuple[str, str]] = []
    samples = length = 0.0
    for pod, load in sorted(pods.items()):
        same_namespace = batch and batch[-1][0] == pod[0]
        own, whole = (len(any_of("", (*pod[n:], *load.gpus)).encode()) for n in (1, 0))
        added = own if same_namespace else whole
        if batch and (samples + load.samples > most_samples or length + added > room):
            yield of(batch)
            batch, samples, length, added = [], 0, 0, whole
        batch.append(pod)
        samples, length = samples + load.samples, length + added
    if batch:
        yield of(batch)
