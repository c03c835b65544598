"""Workloads that get into trouble on a signal, and the levers that a test moves around them.

A signal is a file in a folder that the guest shares with every container.
"""

import json
import time

from tests.e2e import node, workloads
from tests.support.programs import eventually

NAMESPACE = "inference"
MIB = 1 << 20
_SIGNALS, _FILES = "/var/tmp/signals", "/var/tmp/files"
_MOUNTS = {"signals": _SIGNALS, "files": _FILES, "cgroups": "/sys/fs/cgroup"}

_PRELUDE = """
import json, mmap, os, resource, sys, time
def is_on(): return os.path.exists('/signals/' + NAME)
def until(state):
    while is_on() != state: time.sleep(0.5)
def take(mib, pause=0.03):
    return [time.sleep(pause) or bytearray(b'x') * (1 << 20) for _ in range(mib)]
def touch(blocks):
    for block in blocks: block[::4096] = bytes(256)
"""
_OUTGROWS = "held = take(30); until(True); held += take(110, 0.4); print('loaded', flush=True)"
_SWAPS = """
held = take(205, 0.1); print('loaded', flush=True)
while True:
    if is_on(): touch(held)
    time.sleep(1)
"""
_MAPS = """
weights = mmap.mmap(os.open('/files/' + NAME, os.O_RDONLY), 0, prot=mmap.PROT_READ)
while True:
    if is_on(): weights[::4096]
    time.sleep(1)
"""
_BUSY = "held = take(70); print('loaded', flush=True)\nwhile True: touch(held); time.sleep(0.5)"
_FILLS = """
until(True)
with open('/dev/shm/fill', 'wb', 0) as file:
    while file.write(bytes(1 << 20)) and os.statvfs('/dev/shm').f_bavail: pass
until(False); os.remove('/dev/shm/fill')
"""
CUDA_ERROR = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total"
    " capacity of 23.50 GiB of which 96.00 MiB is free."
)
_FAILS_ON_GPU = f"until(True); os.remove('/signals/' + NAME); sys.exit({CUDA_ERROR!r})"
_READS = "file = open('/files/' + NAME, 'rb', 0)\nwhile file.read(1 << 20): time.sleep(0.05)"
_SERVES = """
held = take(160)
while True:
    faults, began = resource.getrusage(0).ru_majflt, time.time()
    touch(held)
    if resource.getrusage(0).ru_majflt > faults + 200: print(began, flush=True)
    time.sleep(3)
"""
# Grows to `mib`, and slowly once little is left. It pauses while the cgroup `until` has swapped.
_GROWS = """
held = []
def figure(path, key): return int(open(path).read().partition(key)[2].split()[0])
while True:
    order = json.load(open('/signals/' + NAME)) if is_on() else {'mib': 0}
    swap = order.get('until') and int(open(f"/cgroups{order['until']}/memory.swap.current").read())
    if len(held) < order['mib'] and (swap or 0) < 48 << 20:
        is_near = order.get('slowly') or figure('/proc/meminfo', 'MemAvailable:') < 200 << 10
        held += take(2, 0.08) if is_near else take(16, 0)
    else: time.sleep(0.3)
"""


def _deployment(name, code, request, limit=None, *, shm="Memory", namespace=NAMESPACE, **extra):
    script = f"NAME = {name!r}{_PRELUDE}{code}\ntime.sleep(1e6)"
    server = workloads.container("server", script, request, limit)
    server["volumeMounts"] += [{"name": key, "mountPath": f"/{key}"} for key in _MOUNTS]
    made = workloads.deployment(name, server)
    made["metadata"] |= {"namespace": namespace, "labels": {"app": name}}
    made["spec"]["strategy"] = {"type": "Recreate"}
    spec = made["spec"]["template"]["spec"]
    if shm is None:
        server["volumeMounts"] = [m for m in server["volumeMounts"] if m["name"] != "shm"]
    elif shm != "Memory":
        spec["volumes"][-1]["emptyDir"]["sizeLimit"] = shm
    spec["volumes"] += [{"name": key, "hostPath": {"path": path}} for key, path in _MOUNTS.items()]
    spec |= extra
    return made


WORKLOADS = {
    made["metadata"]["name"]: made
    for made in (
        _deployment("tokenizer", _OUTGROWS, "64Mi", "96Mi"),
        _deployment("reranker", _OUTGROWS, "64Mi", "96Mi"),
        _deployment("swapping", _SWAPS, "190Mi", "196Mi"),
        _deployment("mapping", _MAPS, "48Mi", "64Mi"),
        _deployment("throttled", _BUSY, "96Mi", "256Mi"),
        _deployment("sized-shm", _FILLS, "64Mi", "256Mi", shm="32Mi"),
        _deployment("default-shm", _FILLS, "64Mi", "256Mi", shm=None),
        _deployment("gpu-server", _FAILS_ON_GPU, "32Mi", "64Mi"),
        _deployment("file-loader", _READS, "64Mi", "128Mi"),
        _deployment("cold-pages", "held = take(280, 0.1)", "256Mi", "272Mi"),
        _deployment("api", _SERVES, "448Mi", "640Mi"),
        _deployment("embeddings", "held = take(360, 0.01)", "64Mi", "512Mi"),
        # The kubelet evicts by priority first, so the pod that goes is not the largest.
        _deployment("indexer", _GROWS, "32Mi", namespace="batch", priorityClassName="batch"),
    )
}
_FILE_MIB = {"mapping": 96, "file-loader": 320}


def prepare():
    """Reserve memory and set a threshold as managed clusters do, and make what the pods need."""
    node.restart_kubelet(
        systemReserved={"memory": "500Mi"},
        evictionHard={"memory.available": "300Mi"},
        evictionPressureTransitionPeriod="20s",
    )
    # The tests reach the guest through sshd, which must not be paged out.
    node.ssh(f"mkdir -p {_SIGNALS} {_FILES}; systemctl set-property system.slice MemoryMin=450M")
    for namespace in (NAMESPACE, "batch"):
        node.kubectl("create", "namespace", namespace)
    node.kubectl("create", "priorityclass", "batch", "--value=1000", "--preemption-policy=Never")


def start(*names):
    """Gives the name of each workload's pod, once all of them run."""
    for name in set(names) & _FILE_MIB.keys():
        node.ssh(f"dd if=/dev/zero of={_FILES}/{name} bs=1M count={_FILE_MIB[name]} oflag=direct")
    clear(*names)
    node.apply(*(WORKLOADS[name] for name in names))
    return {name: pod_of(name)["metadata"]["name"] for name in names}


def stop(*names):
    node.kubectl("delete", "deployment", "-A", f"--selector=app in ({','.join(names)})")
    eventually(lambda: not any(map(pods_of, names)), 180, 2)


def pods_of(name):
    listed = json.loads(node.kubectl("get", "pods", "-A", f"--selector=app={name}", "-o", "json"))
    return [pod for pod in listed["items"] if pod["status"]["phase"] != "Failed"]


def pod_of(name):
    def running():
        (pod,) = (p for p in pods_of(name) if "deletionTimestamp" not in p["metadata"])
        return pod["status"]["containerStatuses"][0]["ready"] and pod

    return eventually(lambda: pods_of(name) and running(), 300, 2)


def printed(name):
    metadata = pod_of(name)["metadata"]
    return node.kubectl("logs", "-n", metadata["namespace"], metadata["name"]).split()


def cgroup_of(name):
    """Its container's cgroup, from the root of the hierarchy."""
    container_id = pod_of(name)["status"]["containerStatuses"][0]["containerID"][-64:]
    found = node.ssh(f"find /sys/fs/cgroup/kubepods* -type d -name '*{container_id}*'")
    return found.strip().removeprefix("/sys/fs/cgroup")


def write_cgroup(name, file, value):
    """Gives the time at which it was written."""
    node.ssh(f"echo {value} >/sys/fs/cgroup{cgroup_of(name)}/{file}")
    return time.time()


def signal(*names, **order):
    """Gives the time at which the signals were set."""
    moves = "".join(f"; cp order draft; mv draft {name}" for name in names)
    node.ssh(f"cd {_SIGNALS}; cat >order{moves}", input=json.dumps(order))
    return time.time()


def clear(*names):
    node.ssh(f"cd {_SIGNALS}; rm -f {' '.join(names)}")
    return time.time()
