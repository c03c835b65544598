"""A node with the chart, Prometheus, Alertmanager, llama.cpp and an operator who is paged.

`python -m tests.e2e.paged` keeps one up for tests that run with REUSE_LAB set.
"""

import json
import shutil
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.e2e import chart, image, laptop, model_server, node, trouble, workloads

FOLDER = node.FOLDER / "paged"
_SETTINGS = (
    *(f"operators[0].{key}={value}" for key, value in laptop.SUBJECT.items()),
    "operatorsPrometheusNamespace=monitoring",
    *(f"alerts.{name}.for=30s" for name in ("thrashing", "fileThrashing", "inferenceSlowed")),
    "alerts.inferenceSlowed.window=1m",
    "alerts.inferenceSlowed.startUp=2m",
)
SERVERS = {
    "llama": ("37Mi", "384Mi"),
    "llama-no-mmap": ("136Mi", "384Mi", "--no-mmap"),
    "llama-busy": ("256Mi", "512Mi", "-np", "4", "-c", "1024"),
}
# Prometheus runs outside the guest, for speed. This pod is its way in for a port-forward.
_RELAY = """
import socket, threading
def pump(source, sink):
    while data := source.recv(65536): sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)
listener = socket.create_server(('', 9090))
while True:
    near, far = listener.accept()[0], socket.create_connection(('10.0.2.2', 9090))
    for ends in (near, far), (far, near): threading.Thread(target=pump, args=ends).start()
"""
# A write to memory.max kills at once if the surplus is still on its way to swap. So that goes
# first, with the server frozen. Once its swap is full, the kernel leaves even the pages that are
# written in RAM: a MiB more frees them, and 8 MiB of room lets the server take that back.
_SQUEEZE = """
entitled=$(cat memory.swap.max)
echo 1 >cgroup.freeze
for round in $(seq 7); do
  surplus=$(($(cat memory.current) - most + (8 << 20)))
  [ $surplus -le 0 ] && break
  echo $surplus >memory.reclaim && continue
  sleep 0.7
  echo $((entitled + (round << 20))) >memory.swap.max
done
echo $entitled >memory.swap.max
[ $(cat memory.current) -le $most ] && echo $most >memory.max
status=$?; echo 0 >cgroup.freeze; exit $status
"""


def build():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    image.build(FOLDER)
    laptop.install(FOLDER)


@contextmanager
def running():
    # With less swap, few limits lie between one that slows --no-mmap and one that kills it.
    with node.booted(swap_mib=2048):
        with ThreadPoolExecutor() as pool, (FOLDER / "image.tar").open("rb") as packed:
            loaded = pool.submit(node.ssh, "ctr -n k8s.io images import -", stdin=packed)
            trouble.prepare()
            model_server.install()
            loaded.result()
        laptop.log_in(FOLDER)
        node.kubectl("create", "namespace", "monitoring")
        relay = workloads.deployment("prometheus", workloads.container("relay", _RELAY, "32Mi"))
        relay["metadata"]["namespace"] = "monitoring"
        node.apply(relay)
        node.kubectl("expose", "deployment/prometheus", "--port=9090", "-n", "monitoring")
        with chart.installed(FOLDER, 10410, *_SETTINGS):
            yield


def start_server(name):
    """Start it unless it runs, and have Prometheus scrape it. Gives its URL."""
    if not trouble.pods_of(name):
        model_server.fresh_copy(name)
        made = model_server.deployment(name, *SERVERS[name])
        made["metadata"] |= {"namespace": trouble.NAMESPACE, "labels": {"app": name}}
        node.apply(made)
    pod = trouble.pod_of(name)
    address = pod["status"]["podIP"]
    port = 18000 + int(address.rpartition(".")[2])
    node.lab("forward", port, f"{address}:{model_server.PORT}", check=False)
    labels = {"namespace": trouble.NAMESPACE, "pod": pod["metadata"]["name"]}
    targets = [{"targets": [f"127.0.0.1:{port}"], "labels": labels}]
    (FOLDER / f"{name}.targets.json").write_text(json.dumps(targets))
    return f"http://127.0.0.1:{port}"


def stop_server(name):
    (FOLDER / f"{name}.targets.json").unlink(missing_ok=True)
    for log in FOLDER.glob(f"{name}.*.timings"):
        log.unlink()
    trouble.stop(name)


def asking(name, *, at_once=1, pause=5):
    client = [sys.executable, Path(__file__).with_name("token_client.py"), start_server(name)]
    return node.beside([*client, at_once, pause], FOLDER / f"{name}.{at_once}.timings")


def timings(name, start, end):
    """The time for a token in each request that its clients made between these times."""
    logs = FOLDER.glob(f"{name}.*.timings")
    requests = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    return [
        each["token_seconds"] for each in requests if start <= each["start"] < each["end"] <= end
    ]


def token_seconds(name, start, end):
    return statistics.median(timings(name, start, end))


def lower_limit(name, mib):
    """In place. The kubelet does that only to a container that uses less, so it is made to."""
    folder = f"/sys/fs/cgroup{trouble.cgroup_of(name)}"
    node.ssh(f"cd {folder} || exit; most={(mib - 2) << 20}{_SQUEEZE}")
    began = time.time()
    limits = {"containers": [{"name": "server", "resources": {"limits": {"memory": f"{mib}Mi"}}}]}
    pod = trouble.pod_of(name)["metadata"]["name"]
    patch = ("--subresource=resize", "-p", json.dumps({"spec": limits}))
    node.kubectl("patch", "pod", pod, "-n", trouble.NAMESPACE, *patch)
    return began


if __name__ == "__main__":
    build()
    with running():
        print("The node is up, until Ctrl-C.", flush=True)
        signal.pause()
