"""Which ceiling a kill hit and why swap did not help, with the kernel log and without."""

import pytest

from tests.support.fake_node import GIB, MIB, FakeCgroup, FakeNode, write
from tests.support.oom_log import oom_records
from tests.support.terminal import shown

with_and_without_log = pytest.mark.parametrize("log", ["whole", None])


def verdict(agent, victim, **details):
    """Kill the container once the agent has sampled it, and remove it before the next look."""
    agent.tick(3)
    # Clearly after the last sample. At the very same time, rounding would decide which came first.
    victim.kill(at=agent.now.wall + 0.1, **details)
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
    assert history["usage_bytes"][-6:] == [198 * MIB, 199 * MIB] + [200 * MIB] * 4
    assert history["seconds"][-2:] == [-1.1, -0.1]
    assert history["swap_bytes"][-1] == 200 * 4096
    assert len(history["swap_in_bytes_total"]) == len(history["stall_seconds_total"]) >= 12
    assert (incident["workload"], incident["processes"], incident["node"]) == ("web", 3, node.name)
    assert (incident["request_bytes"], incident["limit_bytes"]) == (4 * GIB, 8 * GIB)
    assert incident["memory"]["anon_bytes"] == 8 * GIB


def explained(node, name):
    return " ".join(shown("oom", name, *node.flags, "--no-gpu").split())


def test_shared_memory_that_swapped_is_not_called_unswappable(node, watch):
    victim, agent = node.add_pod("postgres")["server"], watch(node)
    assert verdict(agent, victim, swap=GIB, anon=3 * GIB, shmem=5 * GIB)[1] == "exhausted"
    advice = agent.incidents[0]["advice"]
    assert "(5 GiB) was shared" in advice
    assert "raise the request" in advice
    assert "not" not in advice
    assert "deleted" not in advice


def test_files_in_a_memory_backed_volume_go_only_with_the_pod(node, watch, monkeypatch):
    pod = node.add_pod("web")
    manifest = pod.manifest

    def with_volume():
        listed = manifest()
        listed["spec"]["volumes"] = [{"name": "scratch", "emptyDir": {"medium": "Memory"}}]
        return listed

    monkeypatch.setattr(pod, "manifest", with_volume)
    node.write_pods()
    agent = watch(node)
    verdict(agent, pod["server"], anon=GIB, shmem=7 * GIB)
    assert "volume (scratch)" in agent.incidents[0]["advice"]
    assert "the pod must be deleted" in agent.incidents[0]["advice"]


def test_swappiness_of_0_is_named_as_the_cause(node):
    write(node.root / "proc/sys/vm/swappiness", "0\n")
    node.add_pod("web")["server"].kill(swap=0)
    text = explained(node, "web")
    assert "unused: swap was left, but vm.swappiness is 0" in text
    assert "or raise vm.swappiness above 0" in text
    assert "could not go there" not in text


@pytest.mark.parametrize(
    ("constraint", "nodes"),
    [("CPUSET,nodemask=(null)", "0,2-3"), ("MEMORY_POLICY,nodemask=2", "2")],
)
def test_one_numa_node_that_ran_out_is_not_the_whole_node(node, constraint, nodes):
    victim = node.add_pod("web")["server"]
    records = oom_records(victim.cgroup, None, [7], False, False, free_swap=GIB)
    node.log(*(each.replace("NONE,nodemask=(null)", constraint) for each in records))
    text = explained(node, "web")
    assert f"node: NUMA node {nodes}, to which" in text
    assert f"beyond NUMA node {nodes} " in text
    assert "the node ran out" not in text
    assert "reservations" not in text


@pytest.mark.parametrize(
    ("limited", "unit"),
    [("/vendor.slice/vendor-logs.slice", "vendor.slice"), ("/system.slice", "collect.scope")],
)
def test_a_limit_on_a_slice_is_named(node, limited, unit):
    FakeCgroup(node, "/vendor.slice")
    domain = FakeCgroup(node, limited, limit=30 * MIB)
    node.kill(FakeCgroup(node, f"{limited}/collect.scope"), domain, group=False)
    text = explained(node, unit)
    assert f"limit of 30 MiB on {limited}" in text
    assert f"Raise the MemoryMax of {limited.rpartition('/')[2]} above 30 MiB" in text


def test_the_older_wording_of_a_kill(node, watch):
    pod = node.add_pod("web")
    node.log(
        "python invoked oom-killer: gfp_mask=0xd0, order=0, oom_score_adj=994",
        f"Task in {pod['server'].cgroup.path} killed as a result of limit of {pod.cgroup.path}",
        "memory: usage 8388608kB, limit 8388608kB, failcnt 30",
        "Memory cgroup out of memory: Kill process 4015 (python) score 1923 or sacrifice child",
        "Killed process 4015 (python) total-vm:32812kB, anon-rss:23588kB, file-rss:1684kB",
        "Out of memory: Kill process 77 (java) score 900 or sacrifice child",
        "Killed process 78 (child), UID 0, total-vm:8kB, anon-rss:4kB, file-rss:0kB, shmem-rss:0kB",
    )
    outline = [(i["container"], i["boundary"], i["victim"]["name"]) for i in watch(node).incidents]
    assert outline == [("server", "container", "python"), (None, "node", "child")]


@pytest.mark.parametrize("tail", ["unevi", "unevictable", "unevictable ", "unevictable 12"])
def test_a_logged_stat_that_linux_6_1_cut_short(node, watch, tail):
    pod = node.add_pod("web")
    stat = f"anon {GIB}\nfile {7 * GIB}\nshmem {7 * GIB}\n" + "pgscan_direct 23456789\n" * 40 + tail
    records = oom_records(pod["server"].cgroup, pod.cgroup, [7], False, False)
    start = records.index(f"anon {8 * GIB}")
    node.log(*records[:start], stat, *records[start + 3 :])
    memory = watch(node).incidents[0]["memory"]
    assert (memory["shmem_bytes"], memory["unevictable_bytes"]) == (7 * GIB, None)
