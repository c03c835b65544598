"""Which ceiling a kill hit and why swap did not help, with the kernel log and without."""

import pytest

from tests.support.fake_node import GIB, MIB, FakeNode

with_and_without_log = pytest.mark.parametrize("log", ["whole", None])


def verdict(agent, victim, **details):
    """Kill the container once the agent has sampled it, and remove it before the next look."""
    agent.tick(3)
    victim.kill(**details)
    victim.end()
    (incident,) = agent.tick(step=0.3).incidents
    return incident["boundary"], incident["swap"]


def set_swap(container, used):
    for cgroup in (container.cgroup, container.pod.cgroup):
        cgroup.set(swap=used, swap_peak=used)


@with_and_without_log
def test_no_entitlement_at_the_pods_equal_limit(node, watch, log):
    victim = node.add_pod("web", qos="Guaranteed", server={"request": GIB, "limit": GIB})["server"]
    agent = watch(node)
    assert verdict(agent, victim, log=log) == ("container", "none")
    assert "set the request below the limit" in agent.incidents[0]["advice"]


@with_and_without_log
@pytest.mark.parametrize(("used", "expected"), [(922, "exhausted"), (921, "unused")])
def test_ninety_percent_of_the_entitlement(node, watch, log, used, expected):
    victim = node.add_pod("web")["server"]  # Entitled to 1024 MiB.
    set_swap(victim, used * MIB)
    assert verdict(watch(node), victim, log=log, swap=used * MIB) == ("container", expected)


def test_without_the_log_a_last_second_burst_is_told_by_the_pods_marks(node, watch):
    victim = node.add_pod("web")["server"]
    agent = watch(node).tick(5)
    victim.pod.cgroup.set(swap_peak=GIB, swap_events=(7, 7))
    assert verdict(agent, victim, log=None) == ("container", "exhausted")


def test_without_the_log_an_old_peak_is_no_evidence(node, watch):
    victim = node.add_pod("web")["server"]
    victim.pod.cgroup.set(swap_peak=GIB, swap_events=(7, 7))
    assert verdict(watch(node), victim, log=None) == ("container", "unknown")


@with_and_without_log
def test_a_full_device(node, watch, log):
    victim = node.add_pod("web")["server"]
    set_swap(victim, 100 * MIB)
    node.set_memory(swap_free=0)
    agent = watch(node)
    assert verdict(agent, victim, log=log, swap=100 * MIB) == ("container", "device_full")
    assert agent.incidents[0]["advice"].startswith("Add swap to the node")


def test_a_siblings_swap_is_not_the_victims(node, watch):
    sizes = {"request": 4 * GIB, "limit": 8 * GIB}
    pod = node.add_pod("web", a=sizes, b=sizes)
    pod["b"].cgroup.set(swap=GIB)
    assert verdict(watch(node), pod["a"], domain=pod.cgroup, swap=GIB, own_swap=0) == (
        "pod",
        "unused",
    )


@with_and_without_log
def test_an_inherited_limit_is_the_pods(node, watch, log):
    victim = node.add_pod("web", limit=GIB, server={})["server"]
    assert verdict(watch(node), victim, log=log) == ("pod", "none")


@with_and_without_log
def test_its_own_limit_below_the_pods(node, watch, log):
    pod = node.add_pod(
        "web", a={"request": GIB, "limit": GIB}, b={"request": GIB, "limit": 2 * GIB}
    )
    assert verdict(watch(node), pod["a"], log=log) == ("container", "none")


@with_and_without_log
@pytest.mark.parametrize("boundary", ["allocatable", "node"])
def test_ceilings_above_the_pod(node, watch, log, boundary):
    victim = node.add_pod("web", qos="BestEffort", server={})["server"]
    domain = node.all_pods if boundary == "allocatable" else None
    assert verdict(watch(node), victim, log=log, domain=domain) == (boundary, "none")


def test_a_node_without_swap(tmp_path, watch):
    node = FakeNode(tmp_path, swap=0)
    victim = node.add_pod("web")["server"]
    agent = watch(node)
    assert verdict(agent, victim) == ("container", "none")
    assert "add swap to the node" in agent.incidents[0]["advice"]


def test_an_unseen_victims_entitlement_comes_from_the_formula(node, watch):
    victim = node.add_pod("web")["server"]
    victim.kill(swap=100 * MIB, anon=GIB, shmem=7 * GIB)
    victim.end()
    (incident,) = watch(node).incidents
    assert (incident["entitlement_bytes"], incident["swap"]) == (GIB, "unused")
    assert "/dev/shm" in incident["advice"]


def test_swap_that_dead_containers_left_in_the_pod_is_not_the_victims(node, watch):
    victim = node.add_pod("web")["server"]
    left = {"swap": 2 * GIB, "own_swap": 4096, "anon": 0, "shmem": 8 * GIB}
    assert verdict(watch(node), victim, **left) == ("container", "unused")


def test_an_incident_holds_the_last_minutes(node, watch):
    pod = node.add_pod("web-7d9f-x")
    pod.metadata = {
        "labels": {"pod-template-hash": "7d9f"},
        "ownerReferences": [{"kind": "ReplicaSet", "name": "web-7d9f", "controller": True}],
    }
    node.write_pods()
    victim, agent = pod["server"], watch(node)
    for second in range(1, 201):
        victim.cgroup.set(usage=second * MIB, swap=second * 4096, pswpin=second, stall=(second, 0))
        agent.tick()
    verdict(agent, victim, processes=3, swap=GIB)
    (incident,) = agent.incidents
    history = incident["history"]
    assert 119 <= len(history["seconds"]) <= 121
    assert -121 < history["seconds"][0] < -118
    assert history["usage_bytes"][-6:-2] == [197 * MIB, 198 * MIB, 199 * MIB, 200 * MIB]
    assert history["swap_bytes"][-1] == 200 * 4096
    assert len(history["swap_in_bytes_total"]) == len(history["stall_seconds_total"]) >= 12
    assert (incident["workload"], incident["processes"], incident["node"]) == ("web", 3, node.name)
    assert (incident["request_bytes"], incident["limit_bytes"]) == (4 * GIB, 8 * GIB)
    assert incident["memory"]["anon_bytes"] == 8 * GIB
