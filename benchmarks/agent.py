"""The agent's CPU, scrape latency and RSS on a busy node, beside node_exporter in the same run.

The node is a tree of plain files whose values all change, with pods from a real API server.
"""

import argparse
import gzip
import http.client
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.processes import cpu_seconds, resident_mib
from tests.support.agent import serving
from tests.support.api_server import ApiServer
from tests.support.fake_node import GIB, FakeCgroup, FakeNode
from tests.support.programs import eventually, free_port, require, running

SCRAPE_SECONDS = 15
SERVICES = 25


def busy_node(root, api, pods):
    node = FakeNode(root)
    node.lists_pods = False
    for number in range(SERVICES):
        FakeCgroup(node, f"/system.slice/service-{number}.service")
    sizes = {"request": GIB // 4, "limit": GIB}
    path = "/api/v1/namespaces/default/pods"
    for number in range(pods):
        name = f"inference-worker-{number}-5d9c7b8f64-x7k2p"
        resources = {"requests": {"memory": "256Mi"}, "limits": {"memory": "1Gi"}}
        containers = [
            {"name": n, "image": "none", "resources": resources} for n in ("server", "proxy")
        ]
        spec = {"nodeName": node.name, "containers": containers}
        uid = api.call("POST", path, {"metadata": {"name": name}, "spec": spec})["metadata"]["uid"]
        pod = node.add_pod(name, uid=uid, server=sizes, proxy=sizes)
        api.call("PATCH", f"{path}/{name}/status", {"status": pod.manifest()["status"]})
    return node


def stir(node, second, chance):
    """New usage and swap in every cgroup each second, and new statistics every five."""
    for number, cgroup in enumerate(node.cgroups.values()):
        anon, swap = chance.randrange(100_000, 110_000) * 4096, chance.randrange(9000) * 4096
        cgroup.set(usage=anon + GIB // 4, swap=swap)
        if number % 5 == second % 5:
            counters = ("pswpin", "pswpout", "pgmajfault", "workingset_refault_file")
            grown = {key: cgroup.stat[key] + chance.randrange(999) for key in counters}
            cgroup.set(
                anon=anon, file=GIB // 4 + swap, inactive_file=swap, shmem=swap // 2, **grown
            )
            cgroup.set(stall=(grown["pswpin"] * 97, grown["pswpin"] * 31))


class Target:
    def __init__(self, pid, address):
        self.pid = pid
        self.connection = http.client.HTTPConnection(address)
        self.latencies, self.cpu = [], []

    def scrape(self):
        self.cpu.append(cpu_seconds(self.pid))
        started = time.perf_counter()
        self.connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        body = self.connection.getresponse().read()
        self.latencies.append(time.perf_counter() - started)
        self.series = sum(line[:1] != b"#" for line in gzip.decompress(body).splitlines())

    def figures(self, skipped):
        cpu = self.cpu[skipped:]
        return {
            "CPU per 15 s, ms": (cpu[-1] - cpu[0]) / (len(cpu) - 1) * 1000,
            "scrape with gzip, ms": statistics.median(self.latencies[skipped:]) * 1000,
            "RSS, MiB": resident_mib(self.pid),
            "series": self.series,
            "descriptors": len(os.listdir(f"/proc/{self.pid}/fd")),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=110)
    parser.add_argument("--scrapes", type=int, default=8, help="how many to measure")
    parser.add_argument("--warm-up", type=int, default=12, help="scrapes that fill the recorder")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(ApiServer(folder))
        node, chance = busy_node(folder / "host", api, options.pods), random.Random(1)
        for second in range(5):
            stir(node, second, chance)
        flags = ["--host-root", node.root, "--state-dir", folder, "--node-name", node.name]
        agent = stack.enter_context(serving(folder, *flags, "--kubeconfig", api.kubeconfig()))
        address = f"127.0.0.1:{free_port()}"
        command = [require("prometheus-node-exporter"), f"--web.listen-address={address}"]
        exporter = stack.enter_context(running(command, stderr=subprocess.DEVNULL))
        ours, peer = Target(agent.process.pid, agent.url[7:]), Target(exporter.pid, address)
        eventually(lambda: peer.connection.connect() is None)

        started = time.monotonic()
        for second in range((options.warm_up + options.scrapes) * SCRAPE_SECONDS + 1):
            time.sleep(max(started + second - time.monotonic(), 0))
            if second % SCRAPE_SECONDS == 0:
                ours.scrape()
                peer.scrape()
            stir(node, second, chance)

        containers = len(agent.scrape.series("container_swap_usage_bytes"))
        print(f"{options.pods} pods, {containers} containers, {options.scrapes} scrapes")
        print(f"{'':24}{'swaplens':>10}{'peer':>10}{'ratio':>8}")
        theirs = peer.figures(options.warm_up)
        for name, figure in ours.figures(options.warm_up).items():
            print(f"{name:24}{figure:10.1f}{theirs[name]:10.1f}{figure / theirs[name]:8.2f}")


if __name__ == "__main__":
    main()
