import json

import pytest

from swaplens.errors import SwaplensError
from swaplens.kube.pod_reader import to_pod
from swaplens.kube.pods_file import PodsFile
from tests.support.agent import Scrape
from tests.support.fake_node import GIB
from tests.support.programs import swaplens


def pods_of(path, node_name=None):
    return [to_pod(item) for item in PodsFile(path, node_name).pods()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(node, tmp_path, encoding):
    node.add_pod("web")
    text = json.dumps(json.loads(node.pods_file.read_text()), indent=4)
    (tmp_path / "saved.json").write_text(text, encoding, newline="\r\n")
    (pod,) = pods_of(tmp_path / "saved.json")
    assert (pod.name, pod.containers[0].request) == ("web", 4 * GIB)


def test_every_kind_of_container_and_what_really_runs(tmp_path):
    def container(name, request):
        return {"name": name, "resources": {"requests": {"memory": request}}}

    spec = {
        "nodeName": "here",
        "priority": 1_000_000_000,
        "initContainers": [container("sidecar", 1e6)],
        "containers": [container("resized", "2Gi")],
        "ephemeralContainers": [{"name": "debug"}],
    }
    status = {
        "initContainerStatuses": [{"name": "sidecar", "containerID": "cri-o://aa"}],
        "containerStatuses": [container("resized", "1Gi") | {"containerID": "docker://bb"}],
        "ephemeralContainerStatuses": [{"name": "debug", "containerID": "containerd://cc"}],
    }
    items = [
        {"metadata": {"name": "web", "uid": "u", "labels": None}, "spec": spec, "status": status},
        {"metadata": {"name": "far", "uid": "v"}, "spec": {"nodeName": "there"}},
    ]
    (tmp_path / "pods.json").write_text(json.dumps({"items": items}))
    (pod,) = pods_of(tmp_path / "pods.json", "here")
    assert [(c.name, c.id, c.request) for c in pod.containers] == [
        ("sidecar", "aa", 10**6),
        ("resized", "bb", GIB),
        ("debug", "cc", None),
    ]
    assert not pod.critical


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a PodList"),
        ('{"kind": "Pod"}', "items"),
        ('{"items": [{"metadata": {"name": "web"}}]}', "pod 1 lacks metadata.name or .uid"),
        ('{"items": [{"metadata": {"name": 5}}]}', r"items\[0\].metadata.name"),
        (
            '{"items": [{"metadata": {"name": "web", "uid": "u"}, "spec": {"containers":'
            ' [{"name": "a", "resources": {"limits": {"memory": "1GB"}}}]}}]}',
            "pod web: '1GB' is not a quantity",
        ),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "pods.json").write_text(text)
    with pytest.raises(SwaplensError, match=f"pods.json.*{cause}"):
        pods_of(tmp_path / "pods.json")


def test_a_file_past_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("swaplens.kube.pods_file.MAX_LIST_SIZE", 1 << 20)
    (tmp_path / "pods.json").write_text('{"items": []}'.ljust(1 << 20))
    assert pods_of(tmp_path / "pods.json") == []
    (tmp_path / "pods.json").write_text('{"items": []}'.ljust((1 << 20) + 1))
    with pytest.raises(SwaplensError, match=r"pods\.json is larger than 1 MiB"):
        pods_of(tmp_path / "pods.json")


def test_a_file_that_turns_bad_keeps_the_last_good_pods(node):
    node.add_pod("web")
    source = PodsFile(node.pods_file, None)
    node.pods_file.write_text("{")
    assert (len(source.pods()), not source.contact().problem) == (1, False)
    node.add_pod("db")
    assert (len(source.pods()), not source.contact().problem) == (2, True)


@pytest.mark.parametrize("lists_own_pods", [True, False])
def test_another_nodes_kills_do_not_count_here(node, lists_own_pods):
    node.add_pod("web")
    ended = {"containerID": "containerd://" + "a" * 64, "reason": "OOMKilled", "exitCode": 137}
    far = {
        "metadata": {"name": "far", "uid": "far"},
        "spec": {"nodeName": "other", "containers": [{"name": "app"}]},
        "status": {"containerStatuses": [{"name": "app", "state": {"terminated": ended}}]},
    }
    own = json.loads(node.pods_file.read_text())["items"] * lists_own_pods
    node.pods_file.write_text(json.dumps({"items": [*own, far]}))
    flags = ["--host-root", node.root, "--pods-file", node.pods_file, "--no-gpu"]
    scrape = Scrape(swaplens("metrics", *flags).stdout)
    assert scrape.by("pod", "container_oom_kills_total") == {"web": 0}
    assert bool(scrape.series("container_memory_request_bytes")) is lists_own_pods
