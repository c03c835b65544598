"""The agent's CPU, scrape latency and RSS, beside node_exporter in the same run.

Pods come from a real API server, and the agent logs in as it does in a pod.
"""

import argparse
import gzip
import http.client
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.node import BusyNode, OrdinaryNode
from benchmarks.processes import cpu_seconds, resident_mib
from tests.support.agent import serving
from tests.support.api_server import ApiServer
from tests.support.programs import eventually, free_port, require, running

SCRAPE_SECONDS = 15
NODES = {"ordinary": OrdinaryNode, "busy": BusyNode}
_PODS = "/api/v1/namespaces/default/pods"
# The command, with the service account's folder as its first argument.
_IN_POD = (
    "import pathlib, runpy, sys; from swaplens.kube import credentials;"
    "credentials.SERVICE_ACCOUNT = pathlib.Path(sys.argv.pop(1)); runpy.run_module('swaplens')"
)


def create_pod(api, node_name, name, sizes):
    resources = {
        container: {f"{kind}s": {"memory": str(size)} for kind, size in each.items()}
        for container, each in sizes.items()
    }
    containers = [{"name": n, "image": "none", "resources": r} for n, r in resources.items()]
    spec = {"nodeName": node_name, "containers": containers}
    return api.call("POST", _PODS, {"metadata": {"name": name}, "spec": spec})["metadata"]["uid"]


def joined_node(folder, api, kind, pods):
    node = NODES[kind](folder / "host", pods, kind, partial(create_pod, api, kind))
    for pod in node.pods:
        api.call("PATCH", f"{_PODS}/{pod.name}/status", {"status": pod.manifest()["status"]})
    status = {"capacity": {"memory": "64Gi"}, "allocatable": {"memory": "61340Mi"}}
    api.call("POST", "/api/v1/nodes", {"metadata": {"name": kind}, "status": status})
    return node


def agent_in_pod(folder, api, node):
    (folder / "token").write_text(api.tokens["admin"])
    shutil.copy(api.authority, folder / "ca.crt")
    return serving(
        folder,
        *("--host-root", node.root, "--state-dir", folder, "--node-name", node.name),
        program=[sys.executable, "-c", _IN_POD, folder],
        env=os.environ
        | {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(api.port)},
    )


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
    parser.add_argument("--nodes", nargs="+", choices=NODES, default=list(NODES))
    parser.add_argument("--pods", type=int, default=110)
    parser.add_argument("--scrapes", type=int, default=8, help="how many to measure")
    parser.add_argument("--warm-up", type=int, default=12, help="scrapes that fill the recorder")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(ApiServer(folder))
        nodes = [joined_node(folder / kind, api, kind, options.pods) for kind in options.nodes]
        agents = {
            node.name: stack.enter_context(agent_in_pod(folder / node.name, api, node))
            for node in nodes
        }
        address = f"127.0.0.1:{free_port()}"
        command = [require("prometheus-node-exporter"), f"--web.listen-address={address}"]
        exporter = stack.enter_context(running(command, stderr=subprocess.DEVNULL))
        peer = Target(exporter.pid, address)
        ours = {name: Target(agent.process.pid, agent.url[7:]) for name, agent in agents.items()}
        eventually(lambda: peer.connection.connect() is None)

        started, skipped = time.monotonic(), 0
        for second in range((options.warm_up + options.scrapes) * SCRAPE_SECONDS + 1):
            time.sleep(max(started + second - time.monotonic(), 0))
            if second % SCRAPE_SECONDS == 0:
                for target in (*ours.values(), peer):
                    target.scrape()
            if time.monotonic() > started + second + 1:
                skipped += 1  # Falling behind would stretch the 15 s.
                continue
            for node in nodes:
                node.stir(second)

        print(f"{options.pods} pods, {options.scrapes} scrapes, load {os.getloadavg()[1]:.1f}")
        if skipped:
            print(f"The machine is too busy: in {skipped} of {second} seconds nothing changed.")
        theirs = peer.figures(options.warm_up)
        for node in nodes:
            most = check(agents[node.name].scrape, node)
            print(f"\n{node.name:24}{'swaplens':>10}{'peer':>10}{'ratio':>8}")
            for name, figure in ours[node.name].figures(options.warm_up).items():
                print(f"{name:24}{figure:10.1f}{theirs[name]:10.1f}{figure / theirs[name]:8.2f}")
            print(f"{'most series a container':24}{most:10}")


def check(scrape, node):
    """That all was on. Returns the most series of any one container."""
    assert len(scrape.series("container_swap_usage_bytes")) == len(node.containers)
    assert len(scrape.series("container_memory_request_bytes")) == len(node.containers)
    assert scrape.series("node_eviction_headroom_bytes")
    assert not scrape.series("incident_open")
    assert not scrape.total("source_errors_total"), scrape.series("source_errors_total")
    labels = [sample.labels for sample in scrape.samples if "container" in sample.labels]
    return max(Counter((each["pod"], each["container"]) for each in labels).values())


if __name__ == "__main__":
    main()
