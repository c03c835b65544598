"""Cgroups map to pods and containers under every driver and runtime."""

import shutil

import pytest

from tests.support.fake_node import GIB, MIB, FakeCgroup, write

BURSTABLE = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{slice}.slice"
KIND = (
    "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice"
    "/kubelet-kubepods-burstable-pod{slice}.slice"
)
SHAPES = {
    "systemd containerd": BURSTABLE + "/cri-containerd-{id}.scope",
    "systemd guaranteed": "/kubepods.slice/kubepods-pod{slice}.slice/cri-containerd-{id}.scope",
    "cgroupfs": "/kubepods/besteffort/pod{uid}/{id}",
    "cgroupfs guaranteed": "/kubepods/pod{uid}/{id}",
    "systemd cri-o": BURSTABLE + "/crio-{id}.scope",
    "cgroupfs cri-o": "/kubepods/burstable/pod{uid}/crio-{id}",
    "cri-dockerd": BURSTABLE + "/docker-{id}.scope",
    "kind": KIND + "/cri-containerd-{id}.scope",
    "mismatch": "/system.slice/containerd.service"
    "/kubepods-burstable-pod{slice}.slice:cri-containerd:{id}",
    "nested root": "/docker/" + "d" * 64 + "/kubepods/besteffort/pod{uid}/{id}",
    "doubled root": "/kubepods/kubepods/besteffort/pod{uid}/{id}",
}


def move(container, shape):
    """Give the container its cgroup at another path."""
    pod, node = container.pod, container.pod.node
    pod.cgroup.remove()
    path = shape.format(uid=pod.uid, slice=pod.uid.replace("-", "_"), id=container.id)
    for step in reversed([path.rsplit("/", up)[0] for up in range(path.count("/"))]):
        container.cgroup = node.cgroups.get(step) or FakeCgroup(node, step)
    return container.cgroup


def usage(agent):
    return agent.scrape.by("container", "container_memory_usage_bytes")


@pytest.mark.parametrize("pods_file", [True, False], ids=["api", "log names"])
@pytest.mark.parametrize("log", ["whole", None])
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_shape_is_measured_and_its_kill_counted(node, watch, shape, pods_file, log):
    container = node.add_pod("web", namespace="shop")["server"]
    move(container, shape).set(usage=7 * MIB)
    agent = watch(node, pods_file=pods_file)
    (sample,) = agent.scrape.series("container_memory_usage_bytes")
    assert sample.labels == {"namespace": "shop", "pod": "web", "container": "server"}
    assert sample.value == 7 * MIB
    container.kill(domain=container.cgroup, log=log)
    container.end()
    scrape = agent.tick(2).scrape
    assert scrape.value("container_oom_kills_total") == scrape.total("node_oom_kills_total") == 1


def test_containers_in_the_runtimes_unit_count_for_their_pod_only(node, watch):
    move(node.add_pod("web")["server"], SHAPES["mismatch"]).set(usage=7 * MIB)
    node.units["containerd.service"].set(usage=10 * MIB)
    scrape = watch(node).scrape
    assert scrape.value("pod_memory_usage_bytes") == 7 * MIB
    assert scrape.value("unit_memory_usage_bytes", unit="containerd.service") == 3 * MIB


def test_crun_keeps_the_limits_on_a_child_and_conmon_is_no_container(node, watch):
    container = node.add_pod("web")["server"]
    scope = move(container, SHAPES["systemd cri-o"])
    scope.set(usage=7 * MIB)
    FakeCgroup(node, f"{scope.path}/container", limit=GIB, swap_limit=64 * MIB)
    FakeCgroup(node, scope.path.replace("/crio-", "/crio-conmon-")).set(usage=99 * MIB)
    agent = watch(node)
    assert usage(agent) == {"server": 7 * MIB}
    assert agent.scrape.value("container_memory_limit_bytes") == GIB
    assert agent.scrape.value("container_swap_limit_bytes") == 64 * MIB


def test_a_cluster_inside_a_container_is_that_containers(node, watch):
    outer, other = node.add_pod("outer")["server"], node.add_pod("other")["server"]
    path = outer.cgroup.path
    for step in other.cgroup.path.split("/")[1:]:
        inner = FakeCgroup(node, path := f"{path}/{step}")
    agent = watch(node)
    node.kill(inner, inner)
    scrape = agent.tick().scrape
    assert scrape.by("pod", "container_memory_usage_bytes") == {"outer": MIB, "other": MIB}
    assert scrape.by("pod", "container_oom_kills_total") == {"outer": 1, "other": 0}


def test_a_sandboxed_pod_is_reported_as_a_whole(node, watch):
    pod = node.add_pod("gvisor")
    pod["server"].cgroup.set(usage=0, anon=0)
    pod.cgroup.set(usage=GIB)
    agent = watch(node)
    assert usage(agent) == {}
    assert agent.scrape.value("pod_memory_usage_bytes") == GIB
    node.kill(pod.pause, pod.cgroup)
    pod["server"].end()
    assert agent.tick(2).scrape.total("node_oom_kills_total") == 1


@pytest.mark.parametrize("pods_file", [True, False])
def test_the_new_container_wins_while_the_old_one_lingers(node, watch, pods_file):
    container = node.add_pod("web")["server"]
    agent = watch(node, pods_file=pods_file)
    container.start()
    container.cgroup.set(usage=9 * MIB)
    assert usage(agent.tick()) == {"server": 9 * MIB}


def test_the_new_pod_wins_while_the_old_one_lingers(node, watch):
    node.add_pod("db-0")
    agent = watch(node).tick(2)
    node.add_pod("db-0")["server"].cgroup.set(usage=9 * MIB)
    assert usage(agent.tick()) == {"server": 9 * MIB}


def test_a_static_pod_is_found_by_its_mirrors_annotation(node, watch):
    pod = node.add_pod("etcd")
    pod["server"].cgroup.set(swap_limit=0)
    pod.metadata = {"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": pod.uid}}
    node.write_pods()
    scrape = watch(node, pod_logs=False).scrape
    assert scrape.by("reason", "container_swap_disabled", pod="etcd") == {"critical_pod": 1}


def test_log_names_fill_in_for_what_the_api_does_not_know_yet(node, watch):
    known = node.add_pod("known")
    node.lists_pods = False
    known["server"].end("Error", 1)
    known["server"].start()
    node.add_pod("late")
    scrape = watch(node).scrape
    assert scrape.by("pod", "container_memory_usage_bytes") == {"known": MIB, "late": MIB}
    assert scrape.by("pod", "container_memory_request_bytes") == {"known": 4 * GIB}


def test_a_link_that_is_cut_inside_the_id(node, watch):
    container = node.add_pod("web")["server"]
    shutil.rmtree(node.root / "var/log/containers")
    write(node.root / f"var/log/containers/web_default_server-{container.id[:20]}.log", "")
    assert usage(watch(node, pods_file=False)) == {"server": MIB}


def test_pods_without_a_name_are_counted(node, watch):
    node.add_pod("a")
    node.add_pod("b")
    scrape = watch(node, pods_file=False, pod_logs=False).scrape
    assert scrape.value("node_unnamed_pods") == 2
    assert "swaplens_container" not in scrape.text
