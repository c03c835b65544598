"""Memory-backed volumes that fill."""

import os
import shutil

import pytest

from swaplens.kernel.volumes import VolumeGauge, WatchedMount
from swaplens.model.incidents.volumes import Fullness
from tests.support.fake_node import GIB, MIB, write
from tests.support.programs import eventually


class SetGauge(VolumeGauge):
    """Answers for the mount paths that the test has filled, if it is asked for them."""

    def __init__(self):
        super().__init__(None)
        self.by_path, self.reads = {}, 0

    def _fullness(self, mount):
        self.reads += 1
        return self.by_path.get(mount.path)

    def fill(self, path, used, size):
        self.by_path[path] = Fullness(used, size)
        self.measure()


def test_it_reads_the_mount_as_the_containers_process_sees_it(node):
    cgroup = node.add_pod("web")["server"].cgroup
    (node.root / f"proc/{os.getpid()}").symlink_to(f"/proc/{os.getpid()}")
    write(cgroup.folder / "cgroup.procs", f"4194305\n{os.getpid()}\n")
    gauge = VolumeGauge(node.root)
    gauge.start()
    gauge.watch([WatchedMount(path, cgroup.path, path) for path in ("/dev/shm", "/no/such")])
    eventually(gauge.tried.is_set)
    gauge.stop()
    sizes = {key: each.size for key, each in gauge.latest.items()}
    assert sizes == {"/dev/shm": shutil.disk_usage("/dev/shm").total}


@pytest.mark.parametrize("is_at_limit", [False, True])
def test_a_volume_is_read_between_passes_only_if_it_may_be_filling(node, watch, is_at_limit):
    cgroup, usage = node.add_pod("nccl")["server"].cgroup, 8 * GIB if is_at_limit else GIB
    cgroup.set(usage=usage, shmem=2 * MIB, inactive_file=usage // 2)
    agent = watch(node, volumes=(gauge := SetGauge()))
    for used in (2, 2, 2, 2):
        gauge.fill("/dev/shm", used * MIB, 64 * MIB)
        agent.tick()
    assert gauge.reads == (4 if is_at_limit else 1)
    for used in (40, 60):
        if not is_at_limit:  # There it takes the place of cache.
            cgroup.set(usage=usage + (used - 2) * MIB)
        agent.tick()
        gauge.fill("/dev/shm", used * MIB, 64 * MIB)
    assert [each["cause"] for each in agent.tick().page["incidents"]] == ["shm_full"]


def test_the_default_shm_is_seen_before_it_is_full_and_does_not_flap(node, watch):
    node.add_pod("nccl")["server"].cgroup.set(usage=GIB, shmem=20 * MIB)
    agent = watch(node, volumes=(gauge := SetGauge()))
    gauge.fill("/dev/shm", 40 * MIB, 64 * MIB)
    assert agent.tick(step=10).page["incidents"] == []
    for used in (60, 55, 60, 55):
        gauge.fill("/dev/shm", used * MIB, 64 * MIB)
        (found,) = agent.tick(7, step=10).page["incidents"]
        assert (found["cause"], found["pod"], found["end"]) == ("shm_full", "nccl", None)
    assert (found["volume"]["name"], found["volume"]["used_bytes"]) == ("/dev/shm", 60 * MIB)
    assert "medium: Memory" in found["advice"]
    gauge.fill("/dev/shm", 0, 64 * MIB)
    assert [each["ending"] for each in agent.tick(7, step=10).page["incidents"]] == ["recovered"]


@pytest.mark.parametrize(
    ("anon", "used", "size", "bound"),
    [
        (GIB, 6 * GIB, 8 * GIB, "memory_limit"),
        (GIB, GIB, GIB, "size"),
        (7 * GIB, GIB // 2, 8 * GIB, None),  # Near its limit, but not for the volume.
    ],
)
def test_a_declared_volume_is_named_with_what_bounds_it(node, watch, anon, used, size, bound):
    pod = node.add_pod("loader")
    manifest = pod.manifest()
    manifest["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]
    manifest["spec"]["containers"][0]["volumeMounts"] = [{"name": "scratch", "mountPath": "/s"}]
    pod.manifest = lambda: manifest
    node.write_pods()
    pod["server"].cgroup.set(usage=anon)
    agent = watch(node, volumes=(gauge := SetGauge()))
    gauge.fill("/s", used, size)
    found = [each["volume"] for each in agent.tick().page["incidents"]]
    assert [(v["name"], v["bound"]) for v in found] == ([("scratch", bound)] if bound else [])
    pod.delete()
    assert all(each["end"] for each in agent.tick(10).page["incidents"])


def test_an_agent_says_which_causes_it_cannot_see(node, watch):
    node.add_pod("nccl")["server"].cgroup.set(usage=GIB, shmem=20 * MIB)
    unprivileged = watch(node, volumes=SetGauge(), pod_logs=False)
    assert unprivileged.tick(3, step=10).page["unseen"] == ["cuda_oom", "shm_full"]
    privileged = watch(node, volumes=(gauge := SetGauge()))
    gauge.fill("/dev/shm", 20 * MIB, 64 * MIB)
    assert privileged.tick(3, step=10).page["unseen"] == []
    assert watch(node, pods_file=False).page["unseen"] == ["eviction", "cuda_oom"]
