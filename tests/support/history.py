"""A real Prometheus, backfilled with the series that agents would have exported."""

import math
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field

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

    def lines(self, times, end):
        assert set(self.own) == LABELS[self.name], f"the agent exports no such {self.name}"
        labels = ",".join(f'{k}="{v}"' for k, v in (self.own | self.target).items() if v)
        head, value = f"{self.name}{{{labels}}}", self.value
        times = [t for t in times if self.start <= t <= self.stop]
        if callable(value):
            return [f"{head} {value(t)} {end + t}\n" for t in times]
        return [f"{head} {value} {end + t}\n" for t in times]


@dataclass
class Node:
    """By default a request earns a quarter of itself."""

    target: dict = field(default_factory=lambda: {"node": "n1", "instance": "10.0.0.1:10410"})
    memory: int = 64 * GIB
    swap: int = 16 * GIB

    def series(self):
        yield Series("swaplens_node_memory_total_bytes", {}, self.target, self.memory)
        yield Series("swaplens_node_swap_total_bytes", {}, self.target, self.swap)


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
        if self.demand is not None:
            earned = self.request * self.node.swap // self.node.memory // 4096 * 4096
            yield series("demand_peak_bytes", self.demand)
            yield series("memory_limit_bytes", self.limit)
            yield series("swap_limit_bytes", 0 if self.request == self.limit else earned)
            yield series("major_faults_total", self._faults)
        for name, labels, value in self.extra:
            yield series(name, value, **labels)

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
