"""Reads the agent's metrics back from Prometheus, as one record for each run of a container."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import cast

from swaplens.advise.history.prometheus import CONNECTIONS, Prometheus, QueryRow
from swaplens.advise.history.promql import DEMAND, NODE, Scope, each_container
from swaplens.advise.history.usage import PERCENTILE, KillsSeen, Run, Vram, recency
from swaplens.advise.spec import PAGE, Node, Resource, WorkloadKey
from swaplens.errors import SwaplensError
from swaplens.model.entitlement import Qos

Key = tuple[str, str, str, str]  # Namespace, pod, container and revision.
Rows = Future[list[QueryRow]]
Columns = dict[str, dict[Key, float]]

_BY_NODE = '"node|allocatable"'


def read_runs(server: Prometheus, scope: Scope, end: float, startup: int) -> list[Run]:
    """Every run in the window that ends at `end`. The first `startup` seconds are its start."""
    pool = ThreadPoolExecutor(CONNECTIONS)
    try:
        return _Reader(server, pool, scope, end, startup).read()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _Reader:
    def __init__(
        self, server: Prometheus, pool: ThreadPoolExecutor, scope: Scope, end: float, startup: int
    ) -> None:
        self._server, self._pool = server, pool
        self._scope, self._end, self._startup = scope, end, startup

    def read(self) -> list[Run]:
        scope = self._scope
        first, last = (self._ask(scope.seen(f), scope.coarse_step) for f in ("min", "max"))
        killed = self._ask(f"{scope.over_samples('max', scope.series('oom_kills_total'))} > 0")
        plain = self._ask_all(self._usage_queries(scope) | _gpu_queries(scope))
        runs = self._runs(first.result(), last.result())

        revisions = Counter(key[:3] for key in runs)
        reused = {container for container, count in revisions.items() if count > 1}
        split = self._ask_all(self._usage_queries(scope.of_pods(c[1] for c in reused)), reused)
        holders = {_key(labels)[:3] for labels, _ in plain["vram_peak"].result()} & reused
        split |= self._ask_all(_gpu_queries(scope.of_pods(c[1] for c in holders)), holders)
        victims = [sample.labels.get("pod", "") for sample in killed.result()]
        kills = self._ask_all(_kill_queries(scope.of_pods(victims)), victims)
        self._add_sizes(runs)

        whole, by_revision, kill_columns = map(_columns, (plain, split, kills))
        for key, run in runs.items():
            row = _row(by_revision, key) if key[:3] in reused else _row(whole, (*key[:3], ""))
            _add_usage(run, row)
            run.kills = _kills(_row(kill_columns, key))
        return list(runs.values())

    def _ask(self, promql: str, step: int = 1) -> Rows:
        # Steps fall on multiples of their length, so this keeps the last one from being lost.
        return self._pool.submit(self._server.query, promql, math.ceil(self._end / step) * step)

    def _ask_all(self, queries: Mapping[str, str], needed: object = True) -> dict[str, Rows]:
        if not needed:
            return {}
        return {name: self._ask(query, self._scope.fine_step) for name, query in queries.items()}

    def _usage_queries(self, scope: Scope) -> dict[str, str]:
        demand = scope.series(DEMAND)
        return {
            "p95": scope.over_samples("quantile", demand, f"{PERCENTILE}, "),
            "startup_peak": scope.startup_peak(self._startup),
            "peak": scope.over_samples("max", demand),
            "observed": scope.observed(),
            "critical": scope.over_samples(
                "max", scope.series("swap_disabled", 'reason="critical_pod"')
            ),
        }

    def _runs(self, firsts: Iterable[QueryRow], lasts: Sequence[QueryRow]) -> dict[Key, Run]:
        nodes, began = self._nodes(), dict[Key, float]()
        for labels, time in firsts:
            began[_key(labels)] = min(time, began.get(_key(labels), time))
        # The last step may lie ahead of the last scrape, so all that reach the one before tie.
        step = self._scope.coarse_step
        now = self._end // step * step
        runs = {}
        for labels, time in sorted(lasts, key=lambda sample: sample.value):
            if "exported_pod" in labels:
                raise SwaplensError(
                    "the pod label is the agent's own: scrape the agent with honor_labels: true"
                )
            namespace, pod, container, revision = key = _key(labels)
            kind, name = labels.get("workload_kind", "Pod"), labels.get("workload", pod)
            runs[key] = Run(
                workload=WorkloadKey(namespace, kind, name),
                container=container,
                revision=revision,
                qos=cast(Qos, labels.get("qos", "Burstable")),
                first_seen=began.get(key, time) - step,
                last_seen=min(time, now),
                node=nodes.get(_node_name(labels)),
            )
        return runs

    def _nodes(self) -> dict[str, Node]:
        scope = self._scope
        sizes = (
            f"last_over_time({scope.other(f'node_{metric}_total_bytes')}[{scope.window}s])"
            for metric in ("memory", "swap")
        )
        no_swap = scope.other("container_swap_disabled", 'reason="kubelet_no_swap"')
        answers = [self._ask(f"min by ({NODE}) ({query})") for query in (*sizes, no_swap)]
        current = self._ask(f"min by ({NODE}) ({scope.other('node_swap_total_bytes')})")
        memory, swap, disabled = map(_by_node, answers)
        swap |= _by_node(current)  # An agent that has since restarted leaves an older value.
        return {
            name: Node(total, swap[name], name not in disabled)
            for name, total in memory.items()
            if total and name in swap
        }

    def _add_sizes(self, runs: Mapping[Key, Run]) -> None:
        """The request and limit of the runs that may be a container's newest."""
        metrics = {"request": "memory_request_bytes", "limit": "memory_limit_bytes"}
        now = {name: each_container(self._scope.series(m)) for name, m in metrics.items()}
        current = _columns({name: self._ask(query) for name, query in now.items()})
        for key, run in runs.items():
            run.running = (*key[:3], "") in current["limit"]
        newest = {
            (run.workload, run.container): (key[1], run)
            for key, run in sorted(runs.items(), key=lambda item: recency(item[1]))
        }
        ended = [pod for pod, run in newest.values() if not run.running]
        scope = self._scope.of_pods(ended)
        last = {
            name: each_container(f"last_over_time({scope.series(metric)}[{scope.window}s])")
            for name, metric in metrics.items()
        }
        past = _columns(self._ask_all(last, ended))
        for key, run in runs.items():
            row = _row(past, (*key[:3], "")) | _row(current, (*key[:3], ""))
            request, limit = _bytes(row.get("request")), _bytes(row.get("limit"))
            if request and limit and 0 < request - limit < PAGE:
                limit = request  # The kernel rounded it down.
            run.memory = Resource(request, limit)


def _gpu_queries(scope: Scope) -> dict[str, str]:
    return {
        "vram_peak": scope.over_samples("max", scope.series("gpu_memory_bytes")),
        "vram_total": scope.gpu_total(),
        "vram_free": scope.gpu_free(),
        "vram_holders": scope.gpu_holders(),
    }


def _kill_queries(scope: Scope) -> dict[str, str]:
    def verdict(*matchers: str) -> str:
        return scope.over_steps("count", scope.series("last_oom_timestamp_seconds", *matchers))

    return {
        "count": scope.over_steps("sum", scope.new_kills()),
        "ceiling": scope.ceiling_at_kills(),
        "by_node": verdict(f"boundary=~{_BY_NODE}"),
        "by_limit": verdict(f"boundary!~{_BY_NODE}"),
        "swap_unused": verdict(f"boundary!~{_BY_NODE}", 'swap="unused"'),
    }


def _add_usage(run: Run, row: Mapping[str, float]) -> None:
    run.p95, run.peak = _bytes(row.get("p95")), _bytes(row.get("peak"))
    run.startup_peak = _bytes(row.get("startup_peak"))
    run.observed = row.get("observed", 0.0)
    run.critical = "critical" in row
    if row.keys() >= {"vram_peak", "vram_total", "vram_holders"}:
        free = min(row["vram_total"] - row["vram_peak"], row.get("vram_free", math.inf))
        peak, total = int(row["vram_peak"]), int(row["vram_total"])
        run.vram = Vram(peak, total, max(0, int(free)), shared=row["vram_holders"] > 1)


def _kills(row: Mapping[str, float]) -> KillsSeen:
    if "count" not in row:
        return KillsSeen()
    return KillsSeen(
        count=int(row["count"]),
        ceiling=_bytes(row.get("ceiling")),
        by_node="by_node" in row and "by_limit" not in row,
        swap_unused="swap_unused" in row,
    )


def _key(labels: Mapping[str, str]) -> Key:
    label = labels.get
    return label("namespace", ""), label("pod", ""), label("container", ""), label("revision", "")


def _node_name(labels: Mapping[str, str]) -> str:
    return labels.get("node") or labels.get("instance", "")


def _by_node(rows: Rows) -> dict[str, int]:
    return {_node_name(labels): _bytes(value) or 0 for labels, value in rows.result()}


def _columns(answers: Mapping[str, Rows]) -> Columns:
    return {
        name: {_key(labels): value for labels, value in rows.result()}
        for name, rows in answers.items()
    }


def _row(columns: Columns, key: Key) -> dict[str, float]:
    return {name: column[key] for name, column in columns.items() if key in column}


def _bytes(value: float | None) -> int | None:
    return math.ceil(value) if value is not None and math.isfinite(value) else None
