"""Evictions, and what else is kept of a pod's status and volumes."""

import gzip

import msgspec
import pytest

from swaplens.kube.pod_reader import essentials, to_pod
from swaplens.kube.pod_schema import ApiPod
from swaplens.kube.pods_file import PodsFile
from swaplens.model.identity.pods import Eviction, MemoryVolume, MountPoint
from tests.support.agent import Stepper
from tests.support.fake_node import GIB, MIB
from tests.support.programs import swaplens

METRIC = "pod_last_eviction_timestamp_seconds"
FOR_MEMORY = (
    "The node was low on resource: memory. Threshold quantity: 100Mi, available: 81240Ki. "
    "Container app was using 612Mi, request is 64Mi, has larger consumption of memory. "
)
WHEN = 86400 * 365


def evicted(message=FOR_MEMORY):
    condition = {"type": "DisruptionTarget", "reason": "TerminationByKubelet", "message": message}
    condition["lastTransitionTime"] = "1971-01-01T00:00:00Z"
    return {"reason": "Evicted", "message": message, "conditions": [condition]}


def kept(status=None, **spec):
    spec = {"containers": [{"name": "app"}], "volumes": [{"name": "tmp"}]} | spec
    item = {"metadata": {"name": "web", "uid": "u"}, "spec": spec, "status": status or {}}
    return essentials(msgspec.convert(item, ApiPod), is_picked_by_node=True)


@pytest.mark.parametrize(
    ("message", "eviction"),
    [
        (FOR_MEMORY, Eviction("memory", WHEN, 100 * MIB, 81240 * 1024, (("app", 612 * MIB),))),
        ("The node was low on resource: ephemeral-storage. ", Eviction("ephemeral-storage", WHEN)),
        ('Usage of EmptyDir volume "tmp" exceeds the limit "1Gi". ', Eviction("", WHEN)),
        ("The node had condition: [MemoryPressure]. ", None),
    ],
)
def test_the_kubelets_sentences_are_read_and_kept(message, eviction):
    pod = to_pod(kept(evicted(message)))
    assert (pod.eviction, pod.message) == (eviction, message.strip())


def test_a_shutdown_is_no_eviction():
    status = evicted("Pod was terminated in response to imminent node shutdown.")
    assert to_pod(kept(status | {"reason": "Terminated"})).eviction is None


def test_free_text_and_unknown_names_reach_no_capture(node, tmp_path):
    message = f"hunter2 {FOR_MEMORY.replace('app', 'hunter2')} hunter2"
    node.add_pod("web").status = evicted(message)
    node.write_pods()
    swaplens("capture", *node.flags, "--duration", "0s", "-o", tmp_path / "capture")
    content = gzip.decompress((tmp_path / "capture").read_bytes())
    assert (b"low on resource" in content, b"hunter2" in content) == (True, False)


def test_only_volumes_in_memory_are_kept():
    mounts = [{"name": "shm", "mountPath": "/dev/shm"}, {"name": "keys", "mountPath": "/keys"}]
    volumes = [
        {"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "2Gi"}},
        {"name": "keys", "secret": {"secretName": "keys"}},
    ]
    item = kept(containers=[{"name": "app", "volumeMounts": mounts}], volumes=volumes)
    shm = MemoryVolume("shm", 2 * GIB, (MountPoint("app", "/dev/shm"),))
    assert (to_pod(item).memory_volumes, "keys" in repr(item)) == ((shm,), False)


def test_only_evictions_for_memory_have_a_series(node):
    node.add_pod("memory").status = evicted()
    node.add_pod("disk").status = evicted("The node was low on resource: ephemeral-storage. ")
    node.add_pod("long-ago").status = {"reason": "Evicted", "message": FOR_MEMORY}
    untimed = node.add_pod("untimed")
    agent = Stepper(node)
    assert agent.scrape.by("pod", METRIC) == {"memory": WHEN}
    untimed.status = {"reason": "Evicted", "message": FOR_MEMORY}
    node.write_pods()
    noticed = agent.tick().now.wall
    assert agent.tick(12).scrape.by("pod", METRIC) == {"memory": WHEN, "untimed": noticed}


def test_the_series_of_a_deleted_pod_stays_a_quarter_of_an_hour(node, monkeypatch):
    deleted = (kept(evicted()),)
    monkeypatch.setattr(PodsFile, "evicted_and_deleted", lambda _: deleted)
    agent = Stepper(node)
    assert agent.tick(890).scrape.by("pod", METRIC) == {"web": WHEN}
    assert agent.tick(40).scrape.by("pod", METRIC) == {}
