"""Folds one record for each pod into one for each revision of a workload."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from swaplens.advise.history.scope import LOOKBACK
from swaplens.advise.history.usage import (
    PERCENTILE,
    KillsSeen,
    Paging,
    Run,
    Usage,
    Vram,
    recency,
    trouble,
)
from swaplens.advise.spec import KINDS, Container, Node, Resource, Workload, least_swap

MATURE_SECONDS = 86400  # A revision has then met a day's load.
LASTING_SECONDS = 3600  # A pod that has run so long is not just a brief outlier.
_Number = TypeVar("_Number", int, float)
_PEAKS = (
    "peak",
    "startup_peak",
    "mapped_peak",
    "need_max",
    "shmem",
    "locked",
    "swapped",
    "mapped_files",
)


class ContainerHistory(Struct, frozen=True):
    usage: Usage
    previous: Usage | None = None
    # The revisions that still run, had trouble, or fill the newest one's history up to a day.
    witnesses: tuple[Usage, ...] = ()
    running: tuple[Run, ...] = ()  # Of the newest revision.


class WorkloadHistory(Struct, frozen=True):
    workload: Workload  # As far as metrics tell.
    node: Node | None
    containers: dict[str, ContainerHistory]


def parts(runs: Sequence[Run]) -> Iterator[tuple[str, Sequence[Run]]]:
    """An operator's pods differ by role, and metrics show that only in their sizes."""
    if runs[0].workload.kind in KINDS:
        yield "", runs
        return
    newest, *older = _revisions(runs)
    pods: dict[str, list[Run]] = defaultdict(list)
    for run in newest:
        pods[run.pod].append(run)
    alike: dict[frozenset[tuple[str, Resource]], list[Run]] = defaultdict(list)
    for own in pods.values():
        alike[frozenset((run.container, run.memory) for run in own)] += own
    for own in alike.values():
        name = f"pods like {own[0].pod}" if len(alike) > 1 else ""
        yield name, [*own, *(run for revision in older for run in revision)]


def fold(runs: Sequence[Run], part: str = "") -> WorkloadHistory:
    """Of one workload's runs, of which there is at least one."""
    newest, *older = _revisions(runs)
    latest = {run.container: run for run in reversed(newest)}
    names, key = sorted(latest), newest[0].workload
    workload = Workload(
        key=key,
        containers=tuple(Container(name, None, latest[name].memory) for name in names),
        qos=newest[0].qos,
        critical=newest[0].critical,
        surges=key.kind == "Deployment",  # Its default strategy.
        part=part,
        replicas=len({run.pod for run in runs if run.running}),
    )
    containers = {
        name: _container(
            *([run for run in runs if run.container == name] for runs in (newest, *older))
        )
        for name in names
    }
    return WorkloadHistory(workload, least_swap(r.node for r in newest if r.node), containers)


def _revisions(runs: Iterable[Run]) -> list[list[Run]]:
    """Newest first, as are the runs of each."""
    ordered = sorted(runs, key=recency, reverse=True)
    # Each group of a LeaderWorkerSet is a StatefulSet, with its own hash for the same template.
    sets = (run for run in reversed(ordered) if run.workload.kind == "StatefulSet")
    latest = {run.workload: run.revision for run in sets}
    revisions = defaultdict(list)
    for run in ordered:
        is_latest = latest.get(run.workload) == run.revision
        revisions[ordered[0].revision if is_latest else run.revision].append(run)
    return list(revisions.values())


def _container(newest: Sequence[Run], *older: Sequence[Run]) -> ContainerHistory:
    usage, earlier = _usage(newest), [(runs, _usage(runs)) for runs in older if runs]
    witnesses, observed = [], usage.observed
    for runs, before in earlier:
        still_runs = any(run.running and run.last_seen >= newest[0].last_seen for run in runs)
        if observed < MATURE_SECONDS or still_runs or trouble(before):
            witnesses.append(before)
        observed += before.observed
    running = tuple(run for run in newest if run.running)
    return ContainerHistory(usage, earlier[0][1] if earlier else None, tuple(witnesses), running)


def _usage(runs: Sequence[Run]) -> Usage:
    each = [run.usage for run in runs]
    steady = [usage for usage in each if usage.settled]
    killed = [usage.kills for usage in each if usage.kills.count]
    gpus = [usage.vram for usage in each if usage.vram]
    # Such as an init container, whose start is all there is.
    finished = not killed and not any(run.running for run in runs)
    # A leader among many followers is too few for the percentile, and needs its request too.
    lasting = (run.usage for run in runs if run.running and run.usage.observed >= LASTING_SECONDS)
    heaviest = _highest(usage.p95 for usage in lasting if usage.settled)
    return Usage(
        revision=runs[0].revision,
        pods=len(runs),
        observed=min(sum(usage.observed for usage in each), _time_covered(runs)),
        settled=bool(steady) or finished,
        p95=_highest((_percentile(steady or each, "p95"), heaviest)),
        steady_peak=_highest(usage.steady_peak for usage in steady or each),
        # Shared pages are charged to whichever pod read them first, so the highest is the truth.
        mapped=_highest(usage.mapped for usage in steady or each),
        resident=_percentile(each, "resident"),
        refaults=_paging([usage.refaults for usage in each]),
        swap_ins=_paging([usage.swap_ins for usage in each]),
        slowdown_in_swap=_highest(usage.slowdown_in_swap for usage in each),
        evictions=sum(usage.evictions for usage in each),
        kills=KillsSeen(
            count=sum(kills.count for kills in killed),
            ceiling=_highest(kills.ceiling for kills in killed if not kills.by_node),
            by_node=bool(killed) and all(kills.by_node for kills in killed),
            swap_unused=any(kills.swap_unused for kills in killed),
        ),
        vram=_fullest(gpus) if gpus else None,
        **{name: _highest(map(attrgetter(name), each)) for name in _PEAKS},
    )


def _highest(values: Iterable[_Number | None]) -> _Number | None:
    return max((value for value in values if value is not None), default=None)


def _paging(each: Sequence[Paging]) -> Paging:
    rate, stalled = max(one.rate for one in each), any(one.stalled for one in each)
    return Paging(
        rate, stalled, _highest(one.limit for one in each), _highest(one.slowdown for one in each)
    )


def _fullest(gpus: Sequence[Vram]) -> Vram:
    fullest = min(gpus, key=attrgetter("headroom"))
    peak = max(gpu.peak for gpu in gpus if gpu.total == fullest.total)
    return Vram(
        peak,
        fullest.total,
        fullest.headroom,
        any(gpu.shared for gpu in gpus),
        kv_cache=_highest(gpu.kv_cache for gpu in gpus),
        preempted=any(gpu.preempted for gpu in gpus),
        utilization=next((gpu.utilization for gpu in gpus if gpu.utilization), None),
    )


def _percentile(each: Sequence[Usage], figure: str) -> int | None:
    """Over the pods' own percentiles, by time run: a pod that ran briefly counts for little."""
    weighted: list[tuple[int, float]] = sorted(
        (value, usage.observed or 1)
        for usage in each
        if (value := getattr(usage, figure)) is not None
    )
    remaining = PERCENTILE * sum(weight for _, weight in weighted)
    for value, weight in weighted:
        remaining -= weight
        if remaining <= 0:
            return value
    return None


def _time_covered(runs: Sequence[Run]) -> float:
    """Ten replicas for an hour are still an hour of history."""
    covered = reached = 0.0
    for run in sorted(runs, key=attrgetter("first_seen")):
        # A pod is listed for a while after its end, and its start is known only to a step.
        end = min(run.last_seen, run.first_seen + LOOKBACK + run.usage.observed)
        covered += max(0.0, end - max(reached, run.first_seen))
        reached = max(reached, end)
    return covered
