"""Runs inside the lab guest for benchmarks/lab.py: a pass over 220 real cgroups, and scrapes."""

import http.client
import os
import resource
import ssl
import statistics
import subprocess
import sys
import time
from pathlib import Path

from processes import cpu_seconds

from swaplens.health import Vitals
from swaplens.host.live import LiveHost
from swaplens.kernel.cgroups import CgroupFiles

FAST = ("memory.current", "memory.swap.current")
_SLOW = ("max", "swap.max", "peak", "swap.peak", "swap.events", "stat", "pressure")
FULL = (*FAST, *(f"memory.{name}" for name in _SLOW), "io.pressure")


def median_ms(work):
    times = []
    for _ in range(15):
        time.sleep(0.2)
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return statistics.median(times) * 1000


def passes():
    top = Path("/sys/fs/cgroup/bench")
    top.mkdir()
    (top / "cgroup.subtree_control").write_text("+memory")
    paths = [f"/bench/{number}" for number in range(220)]
    for path in paths:
        os.mkdir(f"/sys/fs/cgroup{path}")
    files = CgroupFiles(LiveHost(Path("/")), Vitals().source("cgroups"))
    for name, names, read in (
        ("fast", FAST, lambda paths: (files.usages(paths), files.swaps(paths))),
        ("full", FULL, files.containers),
    ):
        held = [os.open(f"/sys/fs/cgroup{p}/{n}", os.O_RDONLY) for p in paths for n in names]
        ours = median_ms(lambda read=read: read(paths))
        bare = median_ms(lambda held=held: [os.pread(each, 8192, 0) for each in held])
        print(f"{name} pass: {ours:.1f} ms, bare pread {bare:.1f} ms, {ours / bare:.2f} x")
    for path in [*paths, "/bench"]:
        os.rmdir(f"/sys/fs/cgroup{path}")


def scrapes(unit, connection, path, rounds=20):
    """Median latency, and CPU in a scrape less that of an equal time with none."""
    pid = int(subprocess.check_output(["systemctl", "show", "-PMainPID", unit]))
    latencies, costs = [], []
    for _ in range(rounds):
        time.sleep(2.3)  # So that each scrape is of a new snapshot.
        cpu, started = cpu_seconds(pid), time.monotonic()
        connection.request("GET", path, headers={"Accept-Encoding": "gzip"})
        connection.getresponse().read()
        latencies.append(time.monotonic() - started)
        after = cpu_seconds(pid)
        time.sleep(latencies[-1])
        costs.append(2 * after - cpu - cpu_seconds(pid))
    latency, cost = statistics.median(latencies) * 1000, statistics.median(costs) * 1000
    print(f"{unit}{path}: {latency:.1f} ms, {cost:.1f} ms of CPU")


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (20000, 20000))
    scrapes(sys.argv[1], http.client.HTTPConnection("127.0.0.1:10410"), "/metrics")
    anyone = ssl._create_unverified_context()
    scrapes(
        "kubelet",
        http.client.HTTPSConnection("127.0.0.1:10250", context=anyone),
        "/metrics/cadvisor",
    )
    passes()
