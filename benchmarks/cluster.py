"""Times `kubectl swaplens` against a real API server, a stand-in kubelet and stand-in agents.

python -m benchmarks.cluster [--nodes 500] [--pods 110] [--hung 100]
"""

import argparse
import functools
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from swaplens.api.endpoints import Endpoints
from tests.support.agent import Stepper
from tests.support.api_server import ApiServer
from tests.support.cluster import HUNG, PLUGIN, Cluster
from tests.support.fake_node import FakeNode

ANSWER_SECONDS = 0.2


def agent_pages(folder, pods):
    """What a real agent serves for a node with that many pods, one of them just killed."""
    node = FakeNode(folder)
    for number in range(pods):
        node.add_pod(f"service-{number}-6d4cf56db6-x7k2p", namespace=f"team-{number % 12}")
    victim = node.add_pod("vllm-0", namespace="inference")["server"]
    stepper = Stepper(node)
    victim.kill()
    endpoints = Endpoints(node.name)
    endpoints.published = stepper.tick(2).published

    @functools.cache
    def page_at(target):
        endpoints.published = endpoints.published._replace(at=time.monotonic())  # Never stale.
        return endpoints(target, True).body

    return page_at


def start_agent(page_at):
    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self):
            time.sleep(ANSWER_SECONDS)
            page = page_at(self.path)
            self.send_response_only(200)
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

    ThreadingHTTPServer.request_queue_size = 1024
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # A client that timed out has left.
    Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]


def measure(label, kubeconfig, *arguments, status=0):
    started = time.monotonic()
    command = [*PLUGIN, *arguments, "--kubeconfig", kubeconfig]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, code, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert os.waitstatus_to_exitcode(code) == status, errors.read().decode()
    print(
        f"{label:44} {time.monotonic() - started:5.1f} s wall"
        f" {usage.ru_utime + usage.ru_stime:5.1f} s CPU {usage.ru_maxrss / 1024:4.0f} MiB"
        f"   load {os.getloadavg()[0]:.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, default in {"--nodes": 500, "--pods": 110, "--hung": 100}.items():
        parser.add_argument(flag, type=int, default=default)
    flags = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ApiServer(Path(folder)) as api,
        Cluster(api) as cluster,
    ):
        port = start_agent(agent_pages(Path(folder) / "node", flags.pods - 1))
        kubeconfig, names = api.kubeconfig(), [f"node-{n:04}" for n in range(flags.nodes)]
        cluster.add_agent(names[0], port)
        cluster.add_pod("inference/vllm-0", names[0])
        cluster.settle()
        about_a_pod = [["oom", "inference/vllm-0"], ["why", "inference/vllm-0"]]
        for words in about_a_pod:
            measure(f"{' '.join(words)}, 1 node", kubeconfig, *words)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: cluster.add_agent(name, port), names[1:]))
        cluster.settle()
        for words in [
            *about_a_pod,
            ["why"],
            ["why", "-o", "json"],
            ["top", "--once"],
            ["top", "-o", "json"],
        ]:
            measure(f"{' '.join(words)}, {flags.nodes} nodes", kubeconfig, *words)
        for name in random.Random(0).sample(names, flags.hung):
            cluster.kubelet.ports["swaplens", f"agent-{name}", 10410] = HUNG
        label = f"top --once, {flags.hung} of them hung for 10 s"
        measure(label, kubeconfig, "top", "--once", status=4 if flags.hung else 0)


if __name__ == "__main__":
    main()
