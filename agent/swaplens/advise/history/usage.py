"""What containers used, folded from one record a pod into one a revision."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct

from swaplens.advise.spec import (
    Container,
    Node,
    Resource,
    Workload,
    WorkloadKey,
    least_swap,
)
from swaplens.model.entitlement import Qos

PERCENTILE = 0.95


class KillsSeen(Struct, frozen=True):
    count: int = 0
    ceiling: int | None = None  # The highest limit plus entitlement that was not enough.
    by_node: bool = False  # Each came from a node out of memory, not from a limit.
    swap_unused: bool = False  # One left swap unused: the memory could not go there.


class Vram(Struct, frozen=True):
    """Of a container's fullest GPU."""

    peak: int
    total: int
    headroom: int
    shared: bool


class Run(Struct, kw_only=True):
    """One container of one pod under one revision, across its restarts."""

    workload: WorkloadKey
    container: str
    revision: str
    qos: Qos
    first_seen: float
    last_seen: float
    node: Node | None = None
    critical: bool = False
    running: bool = False
    memory: Resource = Resource()  # The latest; of an ended run only if it is the newest.
    observed: float = 0.0  # Seconds.
    p95: int | None = None
    peak: int | None = None
    startup_peak: int | None = None
    kills: KillsSeen = KillsSeen()
    vram: Vram | None = None


class Usage(Struct, frozen=True, kw_only=True):
    """One container under one revision, across its pods."""

    revision: str = ""
    pods: int = 1
    observed: float = 0.0
    p95: int | None = None
    peak: int | None = None
    startup_peak: int | None = None
    kills: KillsSeen = KillsSeen()
    vram: Vram | None = None


class ContainerHistory(Struct, frozen=True):
    newest: Run
    usage: Usage
    previous: Usage | None


class WorkloadHistory(Struct, frozen=True):
    workload: Workload  # As far as metrics tell.
    node: Node | None
    containers: dict[str, ContainerHistory]


# During a rollout two revisions were last seen at once, and the later pod decides.
recency = attrgetter("last_seen", "first_seen", "running", "revision")


def fold(runs: Iterable[Run]) -> dict[WorkloadKey, WorkloadHistory]:
    revisions: dict[WorkloadKey, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in sorted(runs, key=recency, reverse=True):
        revisions[run.workload][run.revision].append(run)
    return {key: _history(*list(revisions[key].values())[:2]) for key in sorted(revisions)}


def _history(newest: Sequence[Run], before: Sequence[Run] = ()) -> WorkloadHistory:
    containers = {}
    for name in sorted({run.container for run in newest}):
        own, earlier = ([run for run in runs if run.container == name] for runs in (newest, before))
        containers[name] = ContainerHistory(
            own[0], _usage(own), _usage(earlier) if earlier else None
        )
    latest = newest[0]
    workload = Workload(
        key=latest.workload,
        containers=tuple(
            Container(name, None, seen.newest.memory) for name, seen in containers.items()
        ),
        qos=latest.qos,
        critical=latest.critical,
        surges=latest.workload.kind == "Deployment",  # Its default strategy.
    )
    return WorkloadHistory(workload, least_swap(r.node for r in newest if r.node), containers)


def _usage(runs: Sequence[Run]) -> Usage:
    killed = [run.kills for run in runs if run.kills.count]
    gpus = [run.vram for run in runs if run.vram]
    return Usage(
        revision=runs[0].revision,
        pods=len(runs),
        observed=min(sum(run.observed for run in runs), _time_covered(runs)),
        p95=_percentile(runs),
        peak=_highest(run.peak for run in runs),
        startup_peak=_highest(run.startup_peak for run in runs),
        kills=KillsSeen(
            count=sum(kills.count for kills in killed),
            ceiling=_highest(kills.ceiling for kills in killed if not kills.by_node),
            by_node=bool(killed) and all(kills.by_node for kills in killed),
            swap_unused=any(kills.swap_unused for kills in killed),
        ),
        vram=_fullest(gpus) if gpus else None,
    )


def _highest(values: Iterable[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _fullest(gpus: Sequence[Vram]) -> Vram:
    fullest = min(gpus, key=attrgetter("headroom"))
    peak = max(gpu.peak for gpu in gpus if gpu.total == fullest.total)
    return Vram(peak, fullest.total, fullest.headroom, any(gpu.shared for gpu in gpus))


def _percentile(runs: Sequence[Run]) -> int | None:
    """Over the pods' own percentiles, by time run: a pod that only started counts for little."""
    weighted = sorted((run.p95, run.observed or 1) for run in runs if run.p95 is not None)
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
        covered += max(0.0, run.last_seen - max(reached, run.first_seen))
        reached = max(reached, run.last_seen)
    return covered
