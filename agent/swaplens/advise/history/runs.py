"""Finds each run of a container in the window, in each cluster of a store."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple, get_args

from msgspec.structs import replace

from swaplens.advise.history.batches import MOST_SAMPLES, SAMPLES_PER_STEP
from swaplens.advise.history.measure import measure
from swaplens.advise.history.nodes import DAY, read_clusters, with_swap_behavior
from swaplens.advise.history.prometheus import Prometheus
from swaplens.advise.history.scope import (
    NODE,
    LabelNames,
    Labels,
    RunKey,
    Scope,
    literal,
    node_name,
)
from swaplens.advise.history.usage import Run
from swaplens.advise.spec import KINDS, Node, WorkloadKey
from swaplens.model.entitlement import Qos

USUAL_INTERVAL = 15.0
_PROBES = 8
# Azure may give a label's value in another case.
_KINDS = {kind.lower(): kind for kind in KINDS}
_QOS: dict[str, Qos] = {qos.lower(): qos for qos in get_args(Qos)}


class _Survey(NamedTuple):
    """What must be known of a store before its queries can be written."""

    names: LabelNames
    containers: float  # The most at one time.
    interval: float  # Seconds between scrapes.


def read_runs(
    server: Prometheus, scope: Scope, wanted: Callable[[Run], bool]
) -> dict[Labels, list[Run]]:
    """By cluster, whose labels are empty where the store has only one.

    Only the `wanted` runs are measured. The others tell of their nodes.
    """
    found = {}
    for labels, nodes in read_clusters(server, scope).items():
        matchers = (*scope.matchers, *(f"{name}={literal(value)}" for name, value in labels))
        own = replace(scope, matchers=matchers)
        if survey := _survey(server, own):
            own = replace(own, names=survey.names)
            if runs := _runs(server, own, survey, with_swap_behavior(server, own, nodes)):
                chosen = {key: run for key, run in runs.items() if wanted(run)}
                measure(server, own, chosen, survey.interval, everyone=len(chosen) == len(runs))
                found[labels] = list(runs.values())
    return found


def _survey(server: Prometheus, scope: Scope) -> _Survey | None:
    info = scope.selector("container_info")
    times = [scope.end - scope.window * n // _PROBES for n in range(_PROBES)]
    counts = server.query_all((f"count({info})", time) for time in times)
    busy = {time: rows[0].value for time, rows in zip(times, counts, strict=True) if rows}
    time = max(busy, default=scope.end)
    any_one = info if busy else f"last_over_time({info}[{scope.window}s])"
    if not (rows := server.query(f"topk(1, {any_one})", time)):
        return None
    labels = rows[0].labels
    agent = f"instance={literal(labels.get('instance', ''))}"
    series = server.sample_times(f"{scope.selector('node_memory_total_bytes', agent)}[15m]", time)
    gaps = [later - earlier for times in series for earlier, later in pairwise(times)]
    interval = statistics.median(gaps or [USUAL_INTERVAL])
    return _Survey(LabelNames.of(labels), max(busy.values(), default=1), interval)


def _sightings(
    server: Prometheus, scope: Scope, survey: _Survey, function: str
) -> Iterator[tuple[dict[str, str], float]]:
    """When each container was first (min) or last (max) listed in each slice of the window."""
    step, exported = scope.coarse_step, (f"exported_{name}" for name in LabelNames._fields)
    by = ", ".join(
        sorted({*scope.names, *exported, "workload_kind", "workload", "revision", "qos"})
    )
    listed = f"({scope.series('info')} * time())"
    # A day at most, as pods that come and go are many more than run at one time.
    longest = min(
        DAY, MOST_SAMPLES / survey.containers * min(survey.interval, step / SAMPLES_PER_STEP)
    )
    queries = (
        (
            f"{function} by ({by}, {NODE}) ({function}_over_time({listed}[{s.window}s:{step}s]))",
            s.end,
        )
        for s in scope.slices(longest)
    )
    for rows in server.query_all(queries):
        # Series from before a change of the scraper's labels would name the agent's own pod.
        yield from (row for row in rows if LabelNames.of(row.labels) == scope.names)


def _runs(
    server: Prometheus, scope: Scope, survey: _Survey, nodes: Mapping[str, Node]
) -> dict[RunKey, Run]:
    began: dict[RunKey, float] = {}
    for labels, time in _sightings(server, scope, survey, "min"):
        key = scope.key(labels)
        began[key] = min(time, began.get(key, time))
    latest: dict[RunKey, tuple[float, dict[str, str]]] = {}
    for labels, time in _sightings(server, scope, survey, "max"):
        key = scope.key(labels)
        if key not in latest or time >= latest[key][0]:
            latest[key] = time, labels
    # The last step may lie ahead of the last scrape, so all that reach the one before tie.
    step = scope.coarse_step
    now = scope.end // step * step
    runs = {}
    for key, (time, labels) in latest.items():
        kind, name = labels.get("workload_kind", "Pod"), labels.get("workload", key.pod).lower()
        runs[key] = Run(
            workload=WorkloadKey(key.namespace, _KINDS.get(kind.lower(), kind), name),
            pod=key.pod,
            container=key.container,
            revision=key.revision,
            qos=_QOS.get(labels.get("qos", "").lower(), "Burstable"),
            first_seen=max(began.get(key, time) - step, scope.end - scope.window),
            last_seen=scope.end if time >= now else time,
            node=nodes.get(node_name(labels)),
        )
    return runs
