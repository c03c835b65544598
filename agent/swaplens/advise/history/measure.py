"""Fills in what each run used. The costly queries are asked only of the runs that need them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from swaplens.advise.history import promql
from swaplens.advise.history.batches import Load, batches
from swaplens.advise.history.prometheus import Prometheus, QueryRow
from swaplens.advise.history.scope import RunKey, Scope
from swaplens.advise.history.usage import KillsSeen, Paging, Run, Usage, Vram, recency
from swaplens.advise.spec import KINDS, PAGE, Resource
from swaplens.model.thresholds import HIGH_SWAP_BYTES

Figures = Mapping[str, float]

_JOBS = ("Job", "CronJob")  # Their start is their work.


def measure(
    server: Prometheus, scope: Scope, runs: Mapping[RunKey, Run], interval: float, *, everyone: bool
) -> None:
    """Sets each run's usage and sizes.

    `interval` is the seconds between scrapes. `everyone` if the scope has no other runs.
    """
    table = _Table(server, scope, runs, interval, everyone)
    table.fill(promql.OF_ALL, runs)
    started = (key for key in table.having("startup_peak") if runs[key].workload.kind not in _JOBS)
    table.fill(promql.OF_STARTED, started)
    table.fill(promql.OF_REFAULTING, table.having("refault_rate"))
    table.fill(promql.OF_SWAPPING_IN, table.having("swap_in_rate"))
    swapped = (key for key, row in table.rows.items() if row.get("swapped", 0) >= HIGH_SWAP_BYTES)
    table.fill(promql.OF_SWAPPED, swapped)
    table.fill(promql.OF_KILLED, table.having("killed"))
    table.fill_gpus()
    evicted = table.evicted()
    for key, run in runs.items():
        row = table.rows[key]
        seconds = scope.fine_step if key in table.reused else interval
        # Replicas of Prometheus each count the same samples.
        longest = min(scope.window, run.last_seen - run.first_seen + scope.coarse_step)
        run.usage = _usage(run, row, min(row.get("samples", 0) * seconds, longest), key in evicted)
        run.critical = "critical" in row
    table.add_sizes()


class _Table:
    """A row of figures for each run."""

    def __init__(
        self,
        server: Prometheus,
        scope: Scope,
        runs: Mapping[RunKey, Run],
        interval: float,
        everyone: bool,
    ) -> None:
        self._everyone = everyone
        self._server, self._scope, self._runs = server, scope, runs
        self.rows: dict[RunKey, dict[str, float]] = {key: {} for key in runs}
        revisions = Counter(key[:3] for key in runs)
        self.reused = {key for key in runs if revisions[key[:3]] > 1}
        self._samples: dict[tuple[str, str], float] = defaultdict(float)
        for key, run in runs.items():
            life = run.last_seen - run.first_seen + scope.coarse_step
            self._samples[key[:2]] += life / min(interval, scope.fine_step)

    def having(self, figure: str) -> list[RunKey]:
        return [key for key, row in self.rows.items() if figure in row]

    def fill(
        self,
        queries: Mapping[str, promql.Query],
        keys: Iterable[RunKey],
        gpus: Mapping[tuple[str, str], set[str]] | None = None,
    ) -> None:
        wanted = set(keys)
        for by_revision, some in ((False, wanted - self.reused), (True, wanted & self.reused)):
            scope = replace(self._scope, by_revision=by_revision)
            # Only an answer by revision has that label.
            owners = {key if by_revision else RunKey(*key[:3]): key for key in some}
            everyone = (
                self._everyone and len(wanted) == len(self._runs) and not (by_revision or gpus)
            )
            pods = self._loads(wanted if everyone else some, gpus)
            for name, (labels, value) in self._ask(queries, scope, pods, everyone=everyone):
                if key := owners.get(scope.key(labels)):
                    self.rows[key][name] = value

    def fill_gpus(self) -> None:
        gpus: dict[tuple[str, str], set[str]] = defaultdict(set)
        for labels, _ in self._ask_of_all(promql.gpus_held):
            gpus[self._scope.key(labels)[:2]].add(labels.get("gpu_uuid", ""))
        self.fill(promql.OF_GPU_HOLDERS, (key for key in self._runs if key[:2] in gpus), gpus)
        scope, settings = self._scope, {}
        for labels, _ in (
            self._server.query(promql.running_utilization(scope), scope.end) if gpus else ()
        ):
            if re.fullmatch(r"0?\.\d+|1(\.0*)?", text := labels.get("gpu_memory_utilization", "")):
                settings[scope.key(labels)[:2]] = float(text)
        for key, row in self.rows.items():
            if key[:2] in settings:
                row["utilization"] = settings[key[:2]]

    def evicted(self) -> set[RunKey]:
        scope = self._scope
        times = {scope.key(labels)[:2]: at for labels, at in self._ask_of_all(promql.EVICTED_AT)}
        return {
            key
            for key, run in self._runs.items()
            if run.first_seen <= times.get(key[:2], -math.inf) <= run.last_seen + scope.coarse_step
        }

    def add_sizes(self) -> None:
        """The request and limit of the runs that may stand for their container."""
        scope, runs = self._scope, self._runs
        sizes: dict[RunKey, dict[str, float]] = defaultdict(dict)
        for name in ("request", "limit"):
            now = promql.current(scope, f"memory_{name}_bytes")
            for labels, value in self._server.query(now, scope.end):
                sizes[scope.key(labels)][name] = value
        for key, run in runs.items():
            run.running = "limit" in sizes[RunKey(*key[:3])]
        newest = {
            # An operator's pods may each have sizes of their own.
            (run.workload, run.container, run.workload.kind in KINDS or run.pod): key
            for key, run in sorted(runs.items(), key=lambda item: recency(item[1]))
        }
        ended = self._loads(key for key in newest.values() if not runs[key].running)
        for name, (labels, value) in self._ask(promql.OF_ENDED, scope, ended, everyone=False):
            sizes[scope.key(labels)].setdefault(name, value)
        containers = Counter(pod[:2] for pod in {key[:3] for key in runs})
        for key, run in runs.items():
            row = sizes[RunKey(*key[:3])]
            # One that dies between scrapes has no limit series, but its pod has.
            if containers[key[:2]] == 1 and (
                of_pod := sizes[RunKey(*key[:2], "")].get("pod_limit")
            ):
                row.setdefault("limit", of_pod)
            request, limit = _bytes(row.get("request")), _bytes(row.get("limit"))
            if request and limit and 0 < request - limit < PAGE:
                limit = request  # The kernel rounded it down.
            run.memory = Resource(request, limit)

    def _loads(
        self, keys: Iterable[RunKey], gpus: Mapping[tuple[str, str], set[str]] | None = None
    ) -> dict[tuple[str, str], Load]:
        pods = {key[:2] for key in keys}
        if not gpus:
            return {pod: Load(self._samples[pod]) for pod in pods}
        # A GPU's own series span the window, however short the pod's life was.
        longest = max(self._samples.values())
        return {pod: Load(longest * len(gpus[pod]), frozenset(gpus[pod])) for pod in pods}

    def _ask_of_all(self, query: promql.Query) -> Iterator[QueryRow]:
        pods = self._loads(self._runs)
        return (
            row for _, row in self._ask({"": query}, self._scope, pods, everyone=self._everyone)
        )

    def _ask(
        self,
        queries: Mapping[str, promql.Query],
        scope: Scope,
        pods: Mapping[tuple[str, str], Load],
        *,
        everyone: bool,
    ) -> Iterator[tuple[str, QueryRow]]:
        # Steps fall on multiples of their length, so this keeps the last one from being lost.
        end = math.ceil(scope.end / scope.coarse_step) * scope.coarse_step
        asked = [
            (name, text)
            for name, query in queries.items()
            for text in batches(query, scope, pods, everyone=everyone)
        ]
        answers = self._server.query_all((text, end) for _, text in asked)
        for (name, _), rows in zip(asked, answers, strict=True):
            yield from ((name, row) for row in rows)


def _usage(run: Run, row: Figures, observed: float, evicted: bool) -> Usage:
    def figure(*names: str) -> int | None:
        """The first of these that the run has."""
        return next((_bytes(row[name]) for name in names if name in row), None)

    def paging(kind: str) -> Paging:
        return Paging(
            figure(f"{kind}_rate") or 0,
            f"{kind}_stalled" in row,
            figure(f"{kind}_limit"),
            _ratio(row.get(f"{kind}_slowdown")),
        )

    kills = _kills(row)
    settled = "steady_p95" in row or ("p95" in row and "startup_peak" not in row)
    return Usage(
        revision=run.revision,
        observed=observed,
        settled=settled or ("p95" in row and run.workload.kind in _JOBS and not kills.count),
        p95=figure("steady_p95", "p95"),
        peak=figure("peak"),
        startup_peak=figure("startup_peak"),
        steady_peak=figure("steady_peak", "peak"),
        mapped=figure("steady_mapped", "mapped"),
        mapped_peak=figure("mapped"),
        need_max=figure("need_max"),
        resident=figure("resident"),
        shmem=figure("shmem"),
        locked=figure("locked"),
        swapped=figure("swapped"),
        slowdown_in_swap=_ratio(row.get("slowdown_in_swap")),
        mapped_files=figure("mapped_files"),
        refaults=paging("refault"),
        swap_ins=paging("swap_in"),
        evictions=int(evicted),
        kills=kills,
        vram=_vram(row),
    )


def _kills(row: Figures) -> KillsSeen:
    if "kills" not in row:
        return KillsSeen()
    limit, unused = _bytes(row.get("limit_at_kill")), "swap_unused" in row
    return KillsSeen(
        count=int(row["kills"]),
        ceiling=limit and limit + (0 if unused else int(row.get("swap_at_kill", 0))),
        by_node="by_node" in row and "by_limit" not in row,
        swap_unused=unused,
    )


def _vram(row: Figures) -> Vram | None:
    if not row.keys() >= {"vram_peak", "vram_total", "vram_holders"}:
        return None
    peak, total = int(row["vram_peak"]), int(row["vram_total"])
    free = min(total - peak, row.get("vram_free", math.inf))
    return Vram(
        peak,
        total,
        max(0, int(free)),
        shared=row["vram_holders"] > 1,
        kv_cache=_ratio(row.get("kv_cache")),
        preempted=row.get("preemptions", 0) > 0,
        utilization=row.get("utilization"),
    )


def _ratio(value: float | None) -> float | None:
    return round(value, 3) if value is not None and math.isfinite(value) else None


def _bytes(value: float | None) -> int | None:
    return math.ceil(value) if value is not None and math.isfinite(value) else None
