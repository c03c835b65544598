"""The most that a container has needed: never too low, and not raised by mere cache."""

import random

import pytest

from tests.support.fake_node import GIB, MIB, PAGE

LIMIT = 8 * GIB


class Load:
    """Keeps a container's files as the kernel would: at the limit, cache makes way."""

    def __init__(self, node, name="web"):
        self.cgroup = node.add_pod(name)["server"].cgroup
        self.heap, self.cache, self.reclaimed = MIB, 0, 0

    def hold(self, heap):
        self.heap = heap
        return self.read(0)

    def read(self, size):
        excess = max(self.heap + self.cache + size - LIMIT, 0)
        self.cache += size - excess
        self.reclaimed += excess
        self.cgroup.set(
            usage=self.heap + self.cache,
            anon=self.heap,
            file=self.cache,
            inactive_file=self.cache,
            pgsteal_direct=self.reclaimed // PAGE,
        )
        return self


def most(agent, pod="web"):
    return agent.tick(11).scrape.value("container_demand_max_bytes", pod=pod)


@pytest.fixture
def agent(node, watch):
    return watch(node).tick()


@pytest.fixture
def load(node, agent):
    """One whose start the agent saw."""
    started = Load(node)
    agent.tick(4)
    return started


@pytest.mark.parametrize(
    ("stat", "demand", "mapped", "need"),
    [
        ({"anon": 768, "file": 7168, "active_file": 7168, "file_mapped": 7168}, 768, 7168, 7936),
        ({"anon": 768, "file": 7168, "unevictable": 7168, "file_mapped": 7168}, 7936, 7168, 7936),
        ({"anon": 1, "file": 300, "inactive_file": 200, "file_mapped": 100}, 101, 100, 101),
        (
            {"anon": 1, "file": 250, "shmem": 100, "active_file": 150, "file_mapped": 250},
            101,
            150,
            251,
        ),
        (
            {"anon": 1, "file": 250, "shmem": 100, "active_file": 150, "file_mapped": 150},
            101,
            50,
            251,
        ),
        ({"anon": 200, "kernel": 6010, "slab_reclaimable": 6000}, 210, 0, 210),
        ({"anon": 4096, "swap": 1024, "zswap": 400, "kernel": 400}, 5120, 0, 5120),
        ({"anon": 1024, "hugetlb": 6144}, 7168, 0, 7168),
    ],
    ids=[
        *("mapped", "locked", "locked beside cache", "mapped shm", "unmapped shm"),
        *("dentries", "zswap", "huge pages"),
    ],
)
def test_each_page_counts_once(agent, load, stat, demand, mapped, need):
    usage = sum(stat.get(key, 0) for key in ("anon", "file", "kernel", "hugetlb"))
    load.cgroup.set(usage=usage * MIB, **{key: size * MIB for key, size in stat.items()})
    assert most(agent) == need * MIB
    assert agent.scrape.value("container_demand_peak_bytes") == demand * MIB
    assert agent.scrape.value("container_memory_mapped_bytes") == mapped * MIB


def test_a_reader_that_fills_its_limit_needs_only_its_heap(agent, load):
    load.hold(100 * MIB)
    for _ in range(30):
        load.read(700 * MIB)
        agent.tick()
    assert load.cgroup.peak == LIMIT
    assert most(agent) == 100 * MIB


def test_deleting_files_is_no_burst(agent, load):
    load.read(LIMIT)
    agent.tick(2)
    load.read(MIB)
    load.cache = 0
    load.read(0)
    assert most(agent) <= 2 * MIB


@pytest.mark.parametrize("cache", [0, 2 * GIB, LIMIT])
def test_a_burst_between_two_samples_is_bounded_by_the_kernels_counts(agent, load, cache):
    load.read(cache)
    agent.tick(2)
    load.hold(3 * GIB).hold(MIB)
    assert most(agent) == 3 * GIB


def test_a_burst_of_two_seconds_is_seen_where_the_peak_cannot_tell(agent, load):
    for size in (GIB, 2 * GIB):
        load.read(LIMIT)
        agent.tick(3)
        load.hold(size)
        agent.tick(2)
        load.hold(MIB).read(LIMIT)
        assert most(agent) == size
        assert agent.scrape.value("container_demand_peak_bytes") == size


def test_a_burst_that_spills_into_swap_counts_whole(agent, load):
    load.cgroup.set(peak=LIMIT, swap_peak=600 * MIB)
    assert most(agent) == LIMIT + 600 * MIB


def test_cache_that_came_while_the_agent_hung_may_hide_a_burst(agent, load):
    load.hold(3 * GIB).hold(MIB).read(4 * GIB)
    assert most(agent.tick(step=20)) >= 3 * GIB


@pytest.mark.parametrize(
    ("peak", "absent", "expected"),
    [
        (5 * GIB, None, 5 * GIB + 64 * MIB),
        (5 * GIB, "memory.swap.peak", 5 * GIB),
        (LIMIT, "memory.swap.peak", LIMIT + GIB),  # All of its entitlement.
        (5 * GIB, "memory.peak", None),
    ],
)
def test_a_start_before_the_agents_is_bounded_or_unknown(node, watch, peak, absent, expected):
    cgroup = Load(node).read(4 * GIB).cgroup
    cgroup.set(peak=peak, swap_peak=64 * MIB)
    if absent:
        (cgroup.folder / absent).unlink()
    assert most(watch(node)) == expected


def test_locked_memory_is_remembered_and_a_little_has_no_series(agent, load):
    for locked, expected in [(MIB, None), (GIB, GIB), (0, GIB)]:
        load.cgroup.set(unevictable=locked)
        assert agent.tick(10).scrape.value("container_unevictable_max_bytes") == expected


def test_it_starts_over_with_the_container(node, agent, load):
    load.hold(GIB)
    assert most(agent) == GIB
    node.pods[0]["server"].end()
    node.pods[0]["server"].start()
    assert most(agent) == MIB


@pytest.mark.parametrize("seed", range(8))
def test_under_any_load_it_is_near_the_truth(agent, load, seed):
    dice, truth = random.Random(seed), 0
    for _ in range(25):
        heap = dice.choice([50, 50, 60, dice.randrange(50, 4000)]) * MIB
        load.hold(heap).read(dice.choice([0, 0, 300, 3000]) * MIB)
        truth = max(truth, heap)
        agent.tick(2)
    assert 0.95 * truth - 4 * MIB <= most(agent) <= 1.05 * truth


def test_more_full_containers_than_a_tick_reads_take_turns(node, agent):
    loads = [Load(node, f"web-{number}") for number in range(24)]
    agent.tick(4)
    for load in loads:
        load.read(LIMIT)
    agent.tick(7)
    for load in loads:
        load.hold(GIB)
    agent.tick(2)
    for load in loads:
        load.hold(MIB).read(LIMIT)
    assert set(agent.tick(11).scrape.by("pod", "container_demand_max_bytes").values()) == {GIB}
