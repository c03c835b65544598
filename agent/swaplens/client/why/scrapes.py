"""Asks Prometheus for the scrapes around an incident."""

import math
from collections import defaultdict
from collections.abc import Sequence

from swaplens.advise.history.prometheus import Prometheus, SampledSeries
from swaplens.advise.history.scope import LabelNames, any_of, literal
from swaplens.client.why.cost import SERVER_METRICS, Cost, compare
from swaplens.client.why.ranking import FATAL, Sighting
from swaplens.client.why.window import Period, period_of
from swaplens.errors import SwaplensError

_AFTERMATH_SECONDS = 120  # A death has no length, so its cost is what followed.
_LONGEST_SECONDS = 3600  # Of the time searched for a calm, and of the incident's end.
_TIMEOUT_SECONDS = 15  # The rest of the answer waits for this.


def measure_cost(server: Prometheus, matchers: Sequence[str], sighting: Sighting) -> Cost | None:
    """None where Prometheus has neither a server's figures nor a GPU's for that pod and time."""
    incident, account = sighting.incident, sighting.account
    if not (incident.time and incident.namespace and incident.pod):
        return None
    whole = _felt(sighting)
    during = Period(max(whole.start, whole.end - _LONGEST_SECONDS), whole.end)

    def scrapes(*selection: str) -> list[SampledSeries]:
        joined: defaultdict[frozenset[tuple[str, str]], list[tuple[float, float]]]
        joined = defaultdict(list)
        reads = [Period(whole.start - _LONGEST_SECONDS, whole.start), during]
        for read in [Period(reads[0].start, whole.end)] if during == whole else reads:
            seconds = math.ceil(read.end - read.start)
            selector = f"{{{', '.join((*selection, *matchers))}}}[{seconds}s]"
            for series in server.samples(selector, read.end, _TIMEOUT_SECONDS):
                joined[frozenset(series.labels.items())] += series.samples
        found = [SampledSeries(dict(key), sorted(set(samples))) for key, samples in joined.items()]
        if len({series.labels.get("cluster") for series in found} - {None}) > 1:
            raise SwaplensError(f"{server.url} has this pod in several clusters: give --match")
        return [series for series in found if series.samples]

    # A LeaderWorkerSet's workers are a StatefulSet named after the leader, which serves for them.
    leader = [incident.workload] if incident.workload_kind == "StatefulSet" else []
    pods = [incident.pod, *filter(None, leader)]
    own = f"namespace={literal(incident.namespace)}"
    series = scrapes(any_of("__name__", SERVER_METRICS), own, any_of("pod", pods))
    pod = next((p for p in pods if any(s.labels["pod"] == p for s in series)), incident.pod)

    # A scraper that keeps these labels for itself, as OpenShift's does, renames the agent's.
    held, uuids = '__name__="swaplens_container_gpu_memory_bytes"', set()
    for pod_label in ("pod", "exported_pod"):
        for each in scrapes(held, f"{pod_label}={literal(incident.pod)}"):
            names = LabelNames.of(each.labels)
            if (names.pod, each.labels.get(names.namespace)) == (pod_label, incident.namespace):
                uuids.add(each.labels.get("gpu_uuid", ""))
    busy = '__name__="swaplens_gpu_utilization_ratio"'
    gpus = scrapes(busy, any_of("gpu_uuid", uuids)) if uuids else []
    if not (series or gpus):
        return None
    others = (
        _felt(Sighting(other, account))
        for other in (*account.incidents, *account.at_other_times)
        if (other.namespace, other.pod) == (incident.namespace, incident.pod)
        and other.cause != "shm_full"  # It slows nothing, and may last for good.
        and other.time
        and other.time < incident.time
    )
    return compare(
        server=[each for each in series if each.labels["pod"] == pod],
        gpus=gpus,
        pod=pod,
        began=whole.start,
        incident=during,
        others=list(others),
    )


def _felt(sighting: Sighting) -> Period:
    period, now = period_of(sighting.incident, sighting.account.now), sighting.account.now
    if sighting.incident.is_open and (last_seen := sighting.incident.last_seen):
        return Period(period.start, last_seen.timestamp())  # It stays open for a while after.
    if sighting.incident.cause not in FATAL:
        return period
    return Period(period.start, max(min(period.start + _AFTERMATH_SECONDS, now), period.start))
