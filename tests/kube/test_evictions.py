"""Evictions, and what else is kept of a pod's status and volumes."""

import gzip

import msgspec
import pytest

from swaplens.api.incidents import incident_page
from swaplens.kube.pod_reader import essentials, to_pod
from swaplens.kube.pod_schema import ApiPod
from swaplens.kube.pods_file import PodsFile
from swaplens.model.identity.pods import Eviction, MemoryVolume, MountPoint
from tests.support.agent import Stepper, store_in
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


def incidents(agent):
    return incident_page(agent.published, None).incidents


def test_an_eviction_counts_once_through_restarts_and_its_pods_deletion(node, tmp_path):
    web = node.add_pod("web", app={"request": 64 * MIB})
    disk = node.add_pod("disk")
    agent = Stepper(node, store=store_in(tmp_path))
    assert agent.scrape.value("node_evictions_total") == 0
    web.status, disk.status = evicted(), evicted("The node was low on resource: inodes. ")
    node.write_pods()
    assert agent.tick(12).scrape.value("node_evictions_total") == 1

    for change in (node.write_pods, web.delete):
        change()
        agent = Stepper(node, store=store_in(tmp_path)).tick(12)
        assert agent.scrape.value("node_evictions_total") == 1
        (incident,) = incidents(agent)
    assert (incident.cause, incident.pod, incident.time.timestamp()) == ("eviction", "web", WHEN)
    assert incident.eviction.usage_bytes == {"app": 612 * MIB}
    assert "used 612 MiB with a request of 64 MiB" in incident.advice
    assert not incident.culprits_sought, "who grows now says nothing of a year ago"

    node.add_pod("next").status = evicted()
    node.write_pods()
    assert agent.tick().scrape.value("node_evictions_total") == 2


def test_a_pod_that_is_deleted_at_once_is_explained(node, monkeypatch):
    deleted = (kept(evicted()),)
    monkeypatch.setattr(PodsFile, "evicted_and_deleted", lambda _: deleted)
    agent = Stepper(node).tick(30)
    assert agent.scrape.value("node_evictions_total") == 1
    assert [incident.subject for incident in incidents(agent)] == ["default/web"]


def test_the_neighbour_that_grew_is_the_culprit(node):
    web = node.add_pod("web", app={"request": 64 * MIB})
    hog = node.add_pod("hog", app={"request": GIB})
    agent = Stepper(node).tick(30)
    for cgroup in (hog.cgroup, hog["app"].cgroup):
        cgroup.set(usage=30 * GIB, anon=30 * GIB)
    agent.tick(20)
    web.status = {"reason": "Evicted", "message": FOR_MEMORY}
    web["app"].end("Error")
    (incident,) = incidents(agent.tick(2))
    assert [culprit.subject for culprit in incident.culprits] == ["default/hog"]
    assert incident.advice.startswith("default/hog took the memory")


def test_with_no_source_of_pods_there_is_no_count(node):
    assert Stepper(node, pods_file=False).scrape.value("node_evictions_total") is None


def asking(name, memory, **fields):
    return {"name": name, "resources": {"requests": {"memory": memory}}, **fields}


@pytest.mark.parametrize(
    ("spec", "mebibytes"),
    [
        ({"initContainers": [asking("fetch", "50Mi")]}, 100),
        ({"initContainers": [asking("fetch", "500Mi")]}, 500),
        ({"initContainers": [asking("proxy", "50Mi", restartPolicy="Always")]}, 150),
        ({"resources": {"requests": {"memory": "1Gi"}}, "overhead": {"memory": "6Mi"}}, 1030),
        ({"containers": [{"name": "app"}], "overhead": {"memory": "6Mi"}}, 0),
    ],
)
def test_a_pods_request_is_the_kubelets(spec, mebibytes):
    pod = to_pod(kept(**{"containers": [asking("app", "100Mi")]} | spec))
    assert pod.request == mebibytes * MIB
