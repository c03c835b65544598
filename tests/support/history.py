"""A real Prometheus or VictoriaMetrics, backfilled with the series that agents export."""

import math
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.request import ProxyHandler, build_opener

from docs.metrics_page import ALL_METRICS
from tests.support.programs import eventually, free_port, require, running

MIB, GIB = 1 << 20, 1 << 30
MINUTE, HOUR = 60, 3600
BLOCK = 2 * HOUR
LINGER = 15 * MINUTE  # How long the agent keeps some series of a pod that is gone.
LABELS = {metric.name: set(metric.labels) for metric in ALL_METRICS}


@dataclass
class Series:
    """Times are seconds from the end of the history, and so not above 0."""

    name: str
    own: dict
    target: dict
    value: float | Callable
    start: float = -math.inf
    stop: float = 0

    def samples(self, times):
        value, times = self.value, [t for t in times if self.start <= t <= self.stop]
        return [(t, value(t) if callable(value) else value) for t in times]

    @property
    def labels(self):
        if self.name.startswith("swaplens_"):
            assert set(self.own) == LABELS[self.name], f"the agent exports no such {self.name}"
        # As a scraper does that does not honour the agent's labels.
        own = {f"exported_{k}" if k in self.target else k: v for k, v in self.own.items()}
        return {name: value for name, value in (own | self.target).items() if value}

    def lines(self, times, end):
        labels = ",".join(f'{name}="{value}"' for name, value in self.labels.items())
        return [f"{self.name}{{{labels}}} {value} {end + t}\n" for t, value in self.samples(times)]


@dataclass
class Node:
    """By default a request earns a quarter of itself."""

    target: dict = field(default_factory=lambda: {"node": "n1", "instance": "10.0.0.1:10410"})
    memory: int = 64 * GIB
    swap: int = 16 * GIB
    swappiness: int = 60

    def series(self):
        yield Series("swaplens_node_memory_total_bytes", {}, self.target, self.memory)
        yield Series("swaplens_node_swap_total_bytes", {}, self.target, self.swap)
        yield Series("swaplens_node_swappiness", {}, self.target, self.swappiness)


@dataclass
class Run:
    """One container of one pod. A `demand` of None is a container never seen running."""

    workload: str
    demand: float | Callable | None
    start: float = -math.inf
    stop: float = 0
    request: int = GIB
    limit: float = 2 * GIB
    namespace: str = "prod"
    kind: str = "Deployment"
    revision: str = "r1"
    pod: str = ""
    container: str = "app"
    node: Node = field(default_factory=Node)
    kills: tuple = ()
    verdict: tuple = ("container", "exhausted")
    restarts: tuple = ()
    linger: float = LINGER
    mapped: int = 0
    need_max: float | None = 0  # Before the history began. None is an agent that lacks it.
    entitled: bool = True
    evicted: float | None = None
    extra: tuple = ()  # Of (name, labels, value).

    def series(self):
        pod = self.pod or f"{self.workload}-{self.revision}-0"
        key = {"namespace": self.namespace, "pod": pod, "container": self.container}
        gone = min(self.stop + self.linger, 0)

        def series(name, value, start=self.start, stop=self.stop, **labels):
            name = f"swaplens_container_{name}"
            return Series(name, key | labels, self.node.target, value, start, stop)

        owner = {"workload_kind": self.kind, "workload": self.workload, "revision": self.revision}
        yield series("info", 1, stop=gone, qos="Burstable", **owner)
        yield series("memory_request_bytes", self.request, stop=gone)
        yield series("oom_kills_total", self._kills if self.kills else 0, stop=gone)
        if self.kills:
            verdict = dict(zip(("boundary", "swap"), self.verdict, strict=True))
            yield series("last_oom_timestamp_seconds", 1, self.kills[-1], gone, **verdict)
        of_pod = {"namespace": self.namespace, "pod": pod}, self.node.target
        if self.demand is None:
            yield Series(
                "swaplens_pod_memory_limit_bytes", *of_pod, self.limit, self.start, self.stop
            )
        if self.evicted is not None:
            name = "swaplens_pod_last_eviction_timestamp_seconds"
            yield Series(name, *of_pod, self.evicted, self.stop, gone)
        if self.demand is not None:
            entitlement = self.request * self.node.swap // self.node.memory // 4096 * 4096
            yield series("demand_peak_bytes", self.demand)
            yield series("memory_limit_bytes", self.limit)
            yield series(
                "swap_limit_bytes", entitlement * (self.entitled and self.request != self.limit)
            )
            if not self.entitled:
                yield series("swap_disabled", 1, reason="kubelet_no_swap")
            if self.need_max is not None:
                yield series("memory_mapped_bytes", self.mapped)
                yield series("demand_max_bytes", self._need_max())
            yield series("major_faults_total", self._faults)
        for name, labels, value in self.extra:
            yield series(name, value, **labels)

    def _need_max(self):
        """By the minute, as the highest so far."""
        if not callable(self.demand):
            return self.need_max or self.demand + self.mapped
        minutes = range(int(max(self.start, -50 * HOUR)) // MINUTE, 1)
        needs = (self.demand(max(minute * MINUTE, self.start)) + self.mapped for minute in minutes)
        highest = list(accumulate(needs, max))
        return lambda now: max(self.need_max, highest[now // MINUTE - 1])

    def _kills(self, now):
        return sum(kill <= now for kill in self.kills)

    def _faults(self, now):
        starts = (max(self.start, -1000 * HOUR), *self.restarts)
        return int(now - max(start for start in starts if start <= now)) // 10


def backfill(folder, series, end, span, interval):
    """Write `span` seconds of samples up to the Unix time `end`, and return how many."""
    promtool = require("promtool")
    blocks = {}
    for time in range(-span, 1, interval):
        blocks.setdefault((end + time) // BLOCK, []).append(time)

    def write(block):  # One file a block: promtool reads all of its input for each.
        path, count = folder / f"{block}.txt", 0
        with path.open("w") as file:
            for one in series:
                lines = one.lines(blocks[block], end)
                file.write("".join(lines))
                count += len(lines)
            file.write("# EOF\n")
        command = [promtool, "tsdb", "create-blocks-from", "openmetrics", path, folder / "data"]
        subprocess.run(command, check=True, capture_output=True)
        path.unlink()
        return count

    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(write, blocks))


@contextmanager
def serving(folder, *flags):
    """Prometheus over what `backfill` wrote. Yields its host and port."""
    address = f"127.0.0.1:{free_port()}"
    (folder / "empty.yml").write_text("{}")
    command = [
        require("prometheus"),
        f"--config.file={folder}/empty.yml",
        f"--storage.tsdb.path={folder}/data",
        "--storage.tsdb.max-block-duration=2h",  # No compaction behind the queries' back.
        f"--web.listen-address={address}",
        *flags,
    ]
    log = folder / "prometheus.log"
    with log.open("w") as output, running(command, stderr=output):
        eventually(lambda: "Server is ready" in log.read_text(), 60)
        yield address


@contextmanager
def prometheus(folder, series, end, span, interval, *flags):
    backfill(folder, series, end, span, interval)
    with serving(folder, *flags) as address:
        yield address


@contextmanager
def victoria_metrics(folder, series, end, span, interval):
    """With its default limits on queries. Yields its host and port."""
    address, opener = f"127.0.0.1:{free_port()}", build_opener(ProxyHandler({}))
    command = [
        require("victoria-metrics"),
        *(f"-storageDataPath={folder}/data", f"-httpListenAddr={address}"),
        *("-retentionPeriod=100y", "-memory.allowedBytes=512MiB"),
        # It moves a query this near to now back in time. At 30 s, a test would seldom meet that.
        "-search.latencyOffset=1h",
    ]

    def ask(path, body=None):
        with opener.open(f"http://{address}{path}", body, timeout=300) as answer:
            return answer.read().decode()

    with (folder / "victoria.log").open("w") as output, running(command, stderr=output):
        eventually(lambda: ask("/health"), 60)
        text = "".join(line for one in series for line in one.lines(range(-span, 1, interval), end))
        ask("/api/v1/import/prometheus", text.encode())
        # It takes the samples in after it has answered.
        count = text.count("\n")
        eventually(lambda: f"vm_rows_added_to_storage_total {count}\n" in ask("/metrics"), 120, 0.5)
        ask("/internal/force_flush")
        yield address
