"""The figures of containers, pods, units and the node, from files with known contents."""

import errno
import math
import os
import shutil
from unittest.mock import Mock

import pytest

from tests.support.fake_node import GIB, MIB, PAGE, FakeCgroup, FakeNode, pressure, write


def test_a_containers_figures(node, watch):
    pod = node.add_pod("web")
    cgroup = pod["server"].cgroup
    cgroup.set(usage=7000 * MIB, swap=256 * MIB, swap_peak=300 * MIB, swap_events=(3, 5))
    cgroup.set(anon=5000 * MIB, file=1900 * MIB, shmem=400 * MIB, kernel=100 * MIB)
    cgroup.set(active_file=500 * MIB, file_mapped=700 * MIB, io_stall=(750_000, 0))
    cgroup.set(inactive_file=1000 * MIB, swapcached=56 * MIB, stall=(2_500_000, 1_250_000))
    cgroup.set(pswpin=10, zswpin=5, pswpout=20, zswpout=7, pgmajfault=9, workingset_refault_file=4)
    cgroup.count(high=2)
    pod.cgroup.set(usage=7100 * MIB, swap=257 * MIB)
    pod.cgroup.count(max=11, oom=1)
    scrape = watch(node).scrape
    expected = {
        "memory_usage_bytes": 7000 * MIB,
        "memory_working_set_bytes": 6000 * MIB,
        "memory_request_bytes": 4 * GIB,
        "memory_limit_bytes": 8 * GIB,
        "demand_peak_bytes": (5000 + 400 + 100 + 256 - 56) * MIB,
        "memory_mapped_bytes": 300 * MIB,
        "zswap_bytes": None,
        "io_stall_seconds_total": 0.75,
        "memory_anon_bytes": 5000 * MIB,
        "memory_file_bytes": 1900 * MIB,
        "memory_shmem_bytes": 400 * MIB,
        "headroom_bytes": ((8192 - 7100) + (1900 - 400) + (1024 - 256)) * MIB,
        "swap_usage_bytes": 256 * MIB,
        "swap_peak_bytes": 300 * MIB,
        "swap_limit_bytes": GIB,
        "swap_entitlement_used_ratio": 0.25,
        "swap_disabled": None,
        "swap_in_bytes_total": 15 * PAGE,
        "swap_out_bytes_total": 27 * PAGE,
        "major_faults_total": 9,
        "file_refault_bytes_total": 4 * PAGE,
        "memory_events_total": 2,
    }
    assert {name: scrape.value(f"container_{name}") for name in expected} == expected
    assert scrape.by("kind", "container_memory_stall_seconds_total") == {"some": 2.5, "full": 1.25}
    assert scrape.by("event", "container_swap_events_total") == {"max": 3, "fail": 5}
    assert scrape.by("event", "pod_memory_events_total") == {"max": 11, "oom": 1}
    assert scrape.value("pod_swap_usage_bytes") == 257 * MIB
    assert scrape.value("node_swap_entitled_bytes") == GIB


@pytest.mark.parametrize(
    ("available", "swap_free", "all_pods_usage", "expected"),
    [(100, 5000, 0, 100 + 1024), (50_000, 10, 61_240, 200 + 10), (50_000, 0, 70_000, 0)],
)
def test_headroom_is_capped_from_outside(
    node, watch, available, swap_free, all_pods_usage, expected
):
    node.add_pod("web")
    node.set_memory(available=available * MIB, swap_free=swap_free * MIB)
    node.all_pods.set(usage=all_pods_usage * MIB)
    assert watch(node).scrape.value("container_headroom_bytes") == expected * MIB


def test_absent_zero_and_unlimited_are_three_things(node, watch):
    pod = node.add_pod("web", absent={"request": GIB}, zero={}, unlimited={"request": GIB})
    pod["unlimited"].cgroup.set(swap_limit="max")
    for file in pod["absent"].cgroup.folder.glob("memory.swap.*"):
        file.unlink()
    scrape = watch(node).scrape
    assert scrape.by("container", "container_swap_limit_bytes") == {
        "zero": 0,
        "unlimited": math.inf,
    }
    assert scrape.by("container", "container_swap_usage_bytes") == {"zero": 0, "unlimited": 0}
    assert scrape.series("container_swap_entitlement_used_ratio") == []
    assert scrape.value("container_memory_limit_bytes", container="zero") == math.inf
    assert scrape.total("source_errors_total") == 0


def test_limits_change_in_place_and_usage_may_pass_them(node, watch):
    pod = node.add_pod("web")
    agent = watch(node).tick(5)
    pod["server"].cgroup.set(swap=GIB, swap_limit=GIB // 2)
    pod.cgroup.set(limit=6 * GIB)
    scrape = agent.tick(10).scrape
    assert scrape.value("container_swap_entitlement_used_ratio") == 2
    assert scrape.value("container_memory_limit_bytes") == 6 * GIB


def test_usage_and_swap_are_read_every_second_and_memory_stat_is_not(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    agent = watch(node).tick(4)
    cgroup.set(usage=2 * MIB, swap=PAGE, anon=2 * MIB)
    scrape = agent.tick().scrape
    assert scrape.value("container_memory_usage_bytes") == 2 * MIB
    assert scrape.value("container_swap_usage_bytes") == PAGE
    assert scrape.value("container_memory_anon_bytes") == MIB
    assert agent.tick(5).scrape.value("container_memory_anon_bytes") == 2 * MIB


@pytest.mark.parametrize("pswpin", [True, False])
def test_thrash_is_swap_in_over_thirty_seconds(tmp_path, watch, pswpin):
    node = FakeNode(tmp_path, pswpin=pswpin)
    cgroup = node.add_pod("web")["server"].cgroup
    key = "pswpin" if pswpin else "workingset_refault_anon"
    cgroup.set(**{key: 1_000_000})
    agent = watch(node)
    assert agent.scrape.value("container_thrash_bytes_per_second") is None
    assert agent.tick(30).scrape.value("container_thrash_bytes_per_second") == 0
    cgroup.set(**{key: 1_000_300})
    node.set_vmstat(pswpin=600, pswpout=9000)
    scrape = agent.tick(10).scrape
    assert scrape.value("container_thrash_bytes_per_second") == 10 * PAGE
    assert scrape.value("node_thrash_bytes_per_second") == 20 * PAGE
    assert (scrape.value("container_swap_out_bytes_total") is not None) == pswpin
    assert agent.tick(30).scrape.value("container_thrash_bytes_per_second") == 0


def test_a_clock_step_changes_no_rate(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    agent = watch(node).tick(30)
    agent.now = agent.now._replace(wall=agent.now.wall - 86400)
    cgroup.set(pswpin=300)
    assert agent.tick(10).scrape.value("container_thrash_bytes_per_second") == 10 * PAGE
    agent.now = agent.now._replace(wall=agent.now.wall + 2 * 86400)
    node.pods[0]["server"].kill(log=None)
    assert agent.tick(70).scrape.value("container_oom_kills_total") == 1


def test_the_demand_peak_catches_a_short_burst_but_not_page_cache(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    agent = watch(node).tick(3)
    cgroup.set(usage=3 * GIB, anon=3 * GIB)
    agent.tick()
    cgroup.set(usage=7 * GIB, anon=GIB, file=6 * GIB, inactive_file=6 * GIB)
    assert agent.tick(116).scrape.value("container_demand_peak_bytes") == 3 * GIB
    assert agent.tick(10).scrape.value("container_demand_peak_bytes") == GIB


def test_the_ledger_closes(node, watch):
    node.add_pod("web").cgroup.set(usage=20 * GIB, swap=GIB)
    node.units["kubelet.service"].set(usage=GIB, swap=MIB, pswpin=3)
    node.units["containerd.service"].set(usage=2 * GIB)
    FakeCgroup(node, "/user.slice").set(usage=3 * GIB)
    FakeCgroup(node, "/user.slice/user-1000.slice").set(usage=3 * GIB)
    node.set_memory(free=30 * GIB, hugepages=4 * GIB, swap_free=14 * GIB)
    scrape = watch(node).scrape
    assert scrape.by("unit", "unit_memory_usage_bytes") == {
        "kubelet.service": GIB,
        "containerd.service": 2 * GIB,
        "user.slice": 3 * GIB,
        "other": (64 - 30 - 4 - 20 - 6) * GIB,
    }
    assert scrape.value("unit_swap_usage_bytes", unit="other") == GIB - MIB
    assert scrape.value("unit_swap_in_bytes_total", unit="kubelet.service") == 3 * PAGE


def test_units_past_the_limit_count_as_other(node, watch, monkeypatch):
    monkeypatch.setattr("swaplens.model.identity.layout.Layout.MAX_UNITS", 2)
    for unit in (*node.units.values(), FakeCgroup(node, "/user.slice")):
        unit.set(usage=GIB)
    node.set_memory(free=60 * GIB)
    assert watch(node).scrape.by("unit", "unit_memory_usage_bytes") == {
        "kubelet.service": GIB,
        "containerd.service": GIB,
        "other": (64 - 60 - 2) * GIB,
    }


def test_the_kubelet_gives_no_swap_to_a_container_that_earns_it(node, watch):
    node.add_pod("web")["server"].cgroup.set(swap_limit=0)
    assert watch(node).scrape.by("reason", "container_swap_disabled") == {"kubelet_no_swap": 1}
    without_spec = watch(node, pods_file=False).scrape
    assert without_spec.by("reason", "container_swap_disabled") == {"unknown": 1}


def test_swap_is_turned_off_and_on(node, watch):
    node.add_pod("web", server={})
    agent = watch(node)
    for size, reason, devices in [(0, "node_has_no_swap", 0), (GIB, "no_request", 1)]:
        node.swap = size
        node.set_memory()
        scrape = agent.tick(10).scrape
        assert scrape.by("reason", "container_swap_disabled") == {reason: 1}
        assert len(scrape.series("node_swap_device_info")) == devices


@pytest.mark.parametrize("damage", ["", "anon 12", "\0\0", "-5\n", "9" * 400 + "\n", "a b c\n"])
def test_bad_files_cost_only_their_own_series(node, watch, damage):
    bad = node.add_pod("bad")
    node.add_pod("good")
    agent = watch(node)
    for folder in (bad["server"].cgroup.folder, bad.cgroup.folder):
        for file in folder.glob("memory.*"):
            write(file, damage)
    for name in ("vmstat", "swaps", "diskstats", "pressure/memory", "stat"):
        write(node.root / "proc" / name, damage)
    scrape = agent.tick(11).scrape
    assert scrape.by("pod", "container_memory_usage_bytes") == {"good": MIB}
    assert scrape.by("pod", "container_memory_anon_bytes") == {"good": MIB}
    assert scrape.value("source_errors_total", source="cgroups") > 0
    assert scrape.total("node_oom_kills_total") == 0


def test_new_keys_and_another_order_change_nothing(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    agent = watch(node)
    write(cgroup.folder / "memory.stat", "novel 1\nshmem 3\nanon 7\n")
    scrape = agent.tick(10).scrape
    assert scrape.value("container_memory_anon_bytes") == 7
    assert scrape.value("container_memory_file_bytes") is None


@pytest.mark.parametrize("damage", ["", "low 0\nhigh 0\nmax 1\noom 1\n"], ids=["empty", "cut"])
def test_a_bad_events_file_keeps_the_count_and_repeats_no_kill(node, watch, damage):
    victim = node.add_pod("web")["server"]
    victim.kill(group=False, log=None)
    agent = watch(node)
    for cgroup in victim.cgroup.lineage():
        write(cgroup.folder / "memory.events", damage)
    scrape = agent.tick(10).scrape
    assert scrape.value("container_oom_kills_total") == scrape.value("pod_oom_kills_total") == 1
    assert scrape.total("node_oom_kills_total") == 1
    victim.cgroup.count()
    assert agent.tick(10).scrape.total("node_oom_kills_total") == 1


@pytest.mark.parametrize("has_inotify", [True, False])
def test_files_and_cgroups_that_are_replaced(node, watch, monkeypatch, has_inotify):
    if not has_inotify:
        refusal = Mock(side_effect=OSError(24, "Too many open files"))
        monkeypatch.setattr("swaplens.host.notifier.INotify", refusal)
    container = node.add_pod("web")["server"]
    agent = watch(node).tick(5)
    write(node.root / "draft", f"{5 * MIB}\n")
    (node.root / "draft").replace(container.cgroup.folder / "memory.current")
    assert agent.tick().scrape.value("container_memory_usage_bytes") == 5 * MIB
    container.cgroup.remove()
    FakeCgroup(node, container.cgroup.path).set(usage=6 * MIB)
    assert agent.tick().scrape.value("container_memory_usage_bytes") == 6 * MIB
    node.add_pod("new")
    assert agent.tick().scrape.value("container_memory_usage_bytes", pod="new") == MIB


@pytest.mark.parametrize("from_the_start", [True, False])
def test_with_no_inotify_watch_left_cgroups_are_scanned_every_second(
    node, watch, monkeypatch, caplog, from_the_start
):
    agent = None if from_the_start else watch(node).tick(5)
    refusal = Mock(side_effect=OSError(errno.ENOSPC, "No space left on device"))
    monkeypatch.setattr("swaplens.host.notifier.INotify.add_watch", refusal)
    agent = agent or watch(node).tick(5)
    container = node.add_pod("web")["server"]
    assert agent.tick().scrape.value("container_memory_usage_bytes") == MIB
    agent.tick(5)
    container.end("Error", 1)
    container.start()  # In the pod's cgroup, which has no watch.
    container.cgroup.set(usage=6 * MIB)
    assert agent.tick().scrape.value("container_memory_usage_bytes") == 6 * MIB
    container.kill(group=False, log=None)
    scrape = agent.tick().scrape
    assert scrape.value("container_oom_kills_total") == 1
    assert scrape.value("source_up", source="cgroups") == 1
    assert caplog.text.count("max_user_watches") == 1


@pytest.mark.parametrize(("hard_limit", "held"), [(100_000, 40), (320 + 24, 24)])
def test_files_past_the_cap_are_opened_for_each_read(node, watch, monkeypatch, hard_limit, held):
    monkeypatch.setattr("swaplens.host.live._MAX_HELD", 40)
    monkeypatch.setattr("resource.getrlimit", lambda _: (hard_limit, hard_limit))
    cgroups = [node.add_pod(f"pod-{number}")["server"].cgroup for number in range(20)]
    agent = watch(node).tick(3)
    for cgroup in cgroups:
        cgroup.set(swap=MIB)
    assert agent.tick().scrape.total("container_swap_usage_bytes") == 20 * MIB
    files = [os.path.realpath(f"/proc/self/fd/{each}") for each in os.listdir("/proc/self/fd")]
    ours = (f"{node.root}/sys/", f"{node.root}/proc/")
    assert sum(file.startswith(ours) for file in files) == held


def test_what_is_missing_is_said_once_and_the_rest_is_exported(node, watch, caplog):
    shutil.rmtree(node.root / "sys/fs/cgroup")
    shutil.rmtree(node.root / "proc/pressure")
    (node.root / "dev/kmsg").unlink()
    write(node.root / "sys/fs/cgroup/memory/memory.usage_in_bytes", "1\n")
    node.swap = 0
    node.set_memory()
    agent = watch(node).tick(25)
    assert agent.scrape.value("node_memory_total_bytes") == 64 * GIB
    assert agent.scrape.by("source", "source_up") == {
        "cgroups": 0,
        "node": 1,
        "pods": 1,
        "kernel_log": 0,
    }
    assert "swaplens_unit_" not in agent.scrape.text
    for cause in ("cgroup v1", "psi=1", "no swap", "dev/kmsg"):
        assert caplog.text.count(cause) == 1
    write(node.root / "proc/pressure/memory", pressure(1_000_000, 0))
    assert agent.tick(10).scrape.value("node_memory_stall_seconds_total", kind="some") == 1


def test_a_source_that_is_switched_off_has_no_series(node, watch):
    scrape = watch(node, pods_file=False, kernel_log=False).scrape
    assert scrape.by("source", "source_up") == {"cgroups": 1, "node": 1}


def test_a_change_in_any_one_file_of_an_idle_container_is_seen(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    agent = watch(node).tick(20)
    for change, name, value in (
        ({"limit": 5 * GIB}, "memory_limit_bytes", 5 * GIB),
        ({"swap_limit": MIB}, "swap_limit_bytes", MIB),
        ({"swap_peak": PAGE}, "swap_peak_bytes", PAGE),
        ({"swap_events": (3, 0)}, "swap_events_total", 3),
        ({"stall": (2_000_000, 0)}, "memory_stall_seconds_total", 2),
        ({"io_stall": (4_000_000, 0)}, "io_stall_seconds_total", 4),
        ({"pgmajfault": 7}, "major_faults_total", 7),
    ):
        cgroup.set(**change)
        assert agent.tick(10).scrape.total(f"container_{name}") == value, name
