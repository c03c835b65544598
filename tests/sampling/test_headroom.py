"""Headroom under each limit, and memory that is compressed or set aside."""

import pytest

from swaplens.host.live import LiveHost
from tests.support.fake_node import GIB, MIB, PAGE, FakeCgroup, write

GUARANTEED = {"qos": "Guaranteed", "server": {"request": 16 * GIB, "limit": 16 * GIB}}


def fill(*cgroups, heap, cache=0):
    for cgroup in cgroups:
        cgroup.set(usage=heap + cache, anon=heap, file=cache, inactive_file=cache)


def headroom(agent):
    return agent.scrape.value("container_headroom_bytes")


def use_zram(node, *, stored, ram):
    write(node.root / "proc/swaps", f"/dev/zram0 partition {node.swap >> 10} {stored >> 10} 5\n")
    write(node.root / "sys/block/zram0/mm_stat", f" {stored} {ram - 9} {ram} 0 {ram} 0 0 0 0\n")


def test_a_neighbours_cache_takes_nothing_and_its_heap_does(node, watch):
    pod = node.add_pod("db", **GUARANTEED)
    fill(pod.cgroup, pod["server"].cgroup, heap=2 * GIB)
    fill(node.all_pods, heap=2 * GIB, cache=58 * GIB)
    assert headroom(agent := watch(node)) == 14 * GIB
    fill(node.all_pods, heap=55 * GIB, cache=5 * GIB)
    assert headroom(agent.tick(10)) == 5 * GIB


def test_an_earlier_run_takes_only_what_cannot_be_dropped(node, watch):
    pod = node.add_pod("db", **GUARANTEED)
    fill(pod["server"].cgroup, heap=4 * GIB)
    fill(pod.cgroup, heap=5 * GIB, cache=10 * GIB)
    assert headroom(watch(node)) == 11 * GIB


def test_its_own_cache_is_not_added_to_the_nodes_available_memory(node, watch):
    pod = node.add_pod("loader", qos="BestEffort", server={})
    fill(pod["server"].cgroup, pod.cgroup, node.all_pods, heap=GIB, cache=30 * GIB)
    assert headroom(watch(node)) == 40 * GIB


def test_locked_pages_are_no_room_and_dentries_are(node, watch):
    cgroup = node.add_pod("llama", **GUARANTEED)["server"].cgroup
    cgroup.set(usage=16 * GIB, file=13 * GIB, unevictable=13 * GIB, slab_reclaimable=2 * GIB)
    assert headroom(watch(node)) == 2 * GIB


@pytest.mark.parametrize(("swappiness", "swap_room"), [(0, 0), (1, GIB)])
def test_swappiness_0_makes_the_entitlement_useless(node, watch, swappiness, swap_room):
    write(node.root / "proc/sys/vm/swappiness", f"{swappiness}\n")
    fill(node.add_pod("web")["server"].cgroup, heap=8 * GIB - MIB)
    assert headroom(watch(node)) == MIB + swap_room


def test_swapping_to_zram_takes_some_of_the_nodes_ram(node, watch):
    node.add_pod("web")
    node.set_memory(available=100 * MIB)
    use_zram(node, stored=4 * GIB, ram=GIB)
    assert headroom(agent := watch(node)) == (100 + 768) * MIB
    assert agent.scrape.value("node_swap_device_ram_bytes", device="/dev/zram0") == GIB


def test_a_page_that_zswap_writes_back_left_ram_once(node, watch):
    cgroup = node.add_pod("web")["server"].cgroup
    counts = {"zswpout": 1000, "zswpwb": 400, "pswpout": 450}
    cgroup.set(zswap=MIB, **counts)
    node.set_vmstat(**counts)
    agent = watch(node)
    assert agent.scrape.value("container_zswap_bytes") == MIB
    cgroup.set(zswpwb=401)  # Counted just before the write is.
    node.set_vmstat(zswpwb=1)
    for scrape in (agent.scrape, agent.tick(10).scrape):
        assert scrape.value("container_swap_out_bytes_total") == 1050 * PAGE
        assert scrape.value("node_swap_out_bytes_total") == 1050 * PAGE


@pytest.mark.parametrize(("enabled", "expected"), [("Y", 0), ("N", None)])
def test_zswap_has_a_series_only_where_it_is_on(node, watch, enabled, expected):
    node.add_pod("web")
    write(node.root / "sys/module/zswap/parameters/enabled", f"{enabled}\n")
    assert watch(node).scrape.value("container_zswap_bytes") == expected


def test_huge_pages_that_are_charged_stand_once_in_the_ledger(node, watch):
    pod = node.add_pod("dpdk")
    for cgroup in (pod.cgroup, pod["server"].cgroup):
        cgroup.set(usage=7 * GIB, anon=GIB, hugetlb=6 * GIB)
    node.set_memory(free=51 * GIB, hugepages=8 * GIB)
    other = watch(node).scrape.value("unit_memory_usage_bytes", unit="other")
    assert other == (64 - 51 - 8 - 1) * GIB - 2 * MIB


@pytest.mark.parametrize("left_in_the_scope", [8 * GIB, "max"])
def test_crun_under_containerd_keeps_the_entitlement_on_a_child(node, watch, left_in_the_scope):
    scope = node.add_pod("web")["server"].cgroup
    scope.set(swap_limit=left_in_the_scope)
    FakeCgroup(node, f"{scope.path}/container", limit=8 * GIB, swap_limit=GIB)
    assert watch(node).scrape.value("container_swap_limit_bytes") == GIB


def test_an_unreadable_sys_block_loses_only_the_devices_kind(node, watch, monkeypatch):
    def names(host, folder, listed=LiveHost.names):
        if folder == "sys/block":
            raise PermissionError(13, "Permission denied")
        return listed(host, folder)

    monkeypatch.setattr(LiveHost, "names", names)
    scrape = watch(node).scrape
    assert scrape.value("node_swap_device_info", disk="sda2", kind="unknown") == 1
    assert scrape.value("node_swap_device_reads_total") == 10
    assert scrape.value("source_up", source="node") == 1
