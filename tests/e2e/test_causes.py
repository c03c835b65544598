"""Each cause of an incident, provoked for real on the old kernel.

test_paged.py runs the two base classes on the new one.
"""

import json
import re
import time
from contextlib import contextmanager, nullcontext

import pytest

from tests.e2e import agent, node, trouble
from tests.e2e.trouble import MIB
from tests.e2e.watch import watching
from tests.support.programs import eventually

THRESHOLD = 300 * MIB  # As `trouble.prepare` sets it.


@contextmanager
def fresh_node():
    with node.booted(*node.SETUPS[1]):
        trouble.prepare()
        agent.install()
        agent.start()
        yield


@pytest.fixture(scope="module")
def watch():
    with nullcontext() if node.IS_REUSED else fresh_node(), watching(agent.URL) as started:
        yield started


def kill_time(pod):
    """Of the kernel's first kill in this pod, by this machine's clock."""
    uid = re.sub("-", "[-_]", pod["metadata"]["uid"])
    line = eventually(lambda: node.ssh(f"dmesg | grep -m1 'oom-kill:.*{uid}' || true"), 300, 3)
    booted = -float(node.ssh("cat /proc/uptime").split()[0]) + time.time()
    return booted + float(line[1:].partition("]")[0])


def kubelets_headroom():
    """The nearer of its two signals, less the threshold; and the node's RAM."""
    url = "https://127.0.0.1:10250/stats/summary?only_cpu_and_memory=true"
    stats = json.loads(node.fetch(url, "--insecure"))["node"]
    (pods,) = (each["memory"] for each in stats["systemContainers"] if each["name"] == "pods")
    whole = stats["memory"]
    nearer = min(whole["availableBytes"], pods["availableBytes"])
    return nearer - THRESHOLD, whole["availableBytes"] + whole["workingSetBytes"]


def assert_headroom_is_the_kubelets(watch):
    def agree():
        theirs, ram = kubelets_headroom()
        ours = watch.page("top")["node"]["eviction_headroom_bytes"]
        assert abs(ours - theirs) < 0.02 * ram, (ours, theirs)
        print(f"headroom: {ours >> 20} MiB, and the kubelet's {theirs >> 20} MiB")
        return theirs

    time.sleep(12)  # The kubelet's figure is up to 10 s old.
    return eventually(agree, 40, 3)


@contextmanager
def kernel_reserve(mib):
    """With more kept free than the kubelet's threshold, the kernel acts before the kubelet."""
    usual = node.ssh("sysctl -n vm.min_free_kbytes").strip()
    node.ssh(f"sysctl vm.min_free_kbytes={mib << 10}")
    try:
        yield
    finally:
        node.ssh(f"sysctl vm.min_free_kbytes={usual}")


class OwnTrouble:
    """Causes that lie within one pod, side by side."""

    names = ("tokenizer", "throttled", "sized-shm", "default-shm", "gpu-server")

    @pytest.fixture(scope="class")
    @classmethod
    def scene(cls, watch):
        """The pod of each workload, and when its trouble began."""
        pods = trouble.start(*cls.names)
        for name in {"throttled", "swapping"} & pods.keys():
            eventually(lambda name=name: trouble.printed(name), 180, 2)
        time.sleep(20)
        assert not [each for pod in pods.values() for each in watch.of(pod)]
        began = dict.fromkeys(pods, trouble.signal(*cls.names) - 1)
        # As the kubelet's MemoryQoS would, which cannot be turned on for one pod.
        began["throttled"] = trouble.write_cgroup("throttled", "memory.high", "60M")
        yield {name: (pods[name], began[name]) for name in pods}
        trouble.stop(*cls.names)

    def test_a_gpu_error_keeps_its_sizes_and_not_its_text(self, watch, scene):
        incident = watch.opened("cuda_oom", *scene["gpu-server"])
        sizes = {"requested_bytes": 512 * MIB, "free_bytes": 96 * MIB, "total_bytes": 24064 * MIB}
        assert sizes.items() <= incident["cuda"].items()
        assert "Tried to allocate" not in json.dumps(incident)

    def test_a_kill(self, watch, scene):
        killed = kill_time(trouble.pods_of("tokenizer")[0])
        incident = watch.opened("oom_kill", scene["tokenizer"][0], killed - 2)
        assert (incident["container"], incident["kill"]["boundary"]) == ("server", "container")
        assert not incident["culprits"]

    def test_episodes_open_and_end(self, watch, scene):
        causes = {"throttled": "throttled", "sized-shm": "shm_full", "default-shm": "shm_full"}
        causes |= {"swapping": "swap_thrash", "mapping": "file_thrash"}
        found = {name: watch.opened(causes[name], *scene[name]) for name in scene.keys() & causes}
        volumes = [found[name]["volume"] for name in ("sized-shm", "default-shm")]
        sizes = {volume["name"]: volume["size_bytes"] for volume in volumes}
        assert sizes == {"shm": 32 * MIB, "/dev/shm": 64 * MIB}

        relieved = dict.fromkeys(found, trouble.clear(*found))
        relieved["throttled"] = trouble.write_cgroup("throttled", "memory.high", "max")
        for name, incident in found.items():
            last = watch.ended(incident, relieved[name])
            assert (last["workload"], last["culprits"]) == (name, [])
            assert last["processes"][0]["name"] == "python3"


class ShortNode:
    """One pod takes the node's memory: first another loses its pages, and then a third goes."""

    names = ("api", "embeddings", "indexer")

    @pytest.fixture(scope="class")
    @classmethod
    def pods(cls, watch):
        return trouble.start(*cls.names)

    def test_the_headroom_follows_the_kubelets_as_a_pod_grows(self, watch, pods):
        assert watch.page("top")["node"]["eviction_threshold_bytes"] == THRESHOLD
        usage = f"cat /sys/fs/cgroup{trouble.cgroup_of('indexer')}/memory.current"
        headrooms = []
        for mib in (700, 1400):
            trouble.signal("indexer", mib=mib)
            eventually(lambda mib=mib: int(node.ssh(usage)) > mib * MIB, 180, 2)
            headrooms.append(assert_headroom_is_the_kubelets(watch))
        assert headrooms[0] - headrooms[1] > 500 * MIB

    def test_a_victim_under_its_limit_names_the_neighbour(self, watch, pods):
        with kernel_reserve(600):
            trouble.signal("indexer", mib=4096, until=trouble.cgroup_of("api"))
            slow_since = float(eventually(lambda: trouble.printed("api"), 400, 3)[0])
            incident = watch.opened("node_pressure", pods["api"], slow_since)
            trouble.signal("indexer", mib=0)
            rows = [row["pod"] for row in watch.page("top")["containers"] if row["is_culprit"]]
        relieved = time.time()
        culprit = incident["culprits"][0]
        assert (culprit["namespace"], culprit["pod"]) == ("batch", pods["indexer"])
        assert culprit["over_request_bytes"] > 1300 * MIB
        assert incident["suggested_limit_bytes"] is None
        assert pods["indexer"] in rows
        watch.ended(incident, relieved)

    def test_the_predicted_pod_is_evicted(self, watch, pods):
        def evicted():
            listed = node.pods(trouble.NAMESPACE) | node.pods("batch")
            return {
                name: pod
                for name, pod in listed.items()
                if name in pods.values() and pod["status"].get("reason") == "Evicted"
            }

        assert_headroom_is_the_kubelets(watch)
        predicted = watch.page("top")["evicted_next"][0]["pod"]
        trouble.signal("indexer", mib=4096, slowly=True)
        gone = eventually(evicted, 300, 1)
        went = trouble.signal("indexer", mib=0)
        assert [*gone] == [predicted] == [pods["embeddings"]]

        def filed():
            return [each for each in watch.of(predicted) if each["cause"] == "eviction"]

        (incident,) = eventually(filed, 60, 1)
        print(f"eviction after {time.time() - went:.0f} s: {incident['summary']}")
        assert incident["eviction"]["threshold_bytes"] == THRESHOLD
        assert incident["culprits"][0]["pod"] == pods["indexer"]


class TestOwnTrouble(OwnTrouble):
    names = (*OwnTrouble.names, "swapping", "mapping")


class TestShortNode(ShortNode):
    pass
