from tests.support.fake_node import GIB, MIB

UNENTITLED = {"request": GIB, "limit": GIB}


def swap_of(agent):
    return agent.scrape.by("pod", "container_swap_usage_bytes")


def files_read_in_ticks(agent, count):
    read, read_held = [], agent.host.read_held
    agent.host.read_held = lambda paths, *more: read.extend(paths) or read_held(paths, *more)
    agent.tick(count)
    return read


def test_swap_is_not_read_where_there_can_be_none(node, watch):
    plain, entitled = node.add_pod("plain", server=UNENTITLED), node.add_pod("entitled")
    agent = watch(node).tick(4)
    for cgroup in entitled["server"].cgroup.lineage():
        cgroup.set(swap=MIB)
    read = files_read_in_ticks(agent, 1)
    assert swap_of(agent) == {"plain": 0, "entitled": MIB}
    assert f"sys/fs/cgroup{plain['server'].cgroup.path}/memory.current" in read
    assert f"sys/fs/cgroup{plain['server'].cgroup.path}/memory.swap.current" not in read


def test_a_full_pass_spares_the_swap_files_of_an_idle_container_that_has_none(node, watch):
    idle = node.add_pod("idle", server=UNENTITLED)["server"].cgroup
    read = files_read_in_ticks(watch(node).tick(4), 10)
    assert f"sys/fs/cgroup{idle.path}/memory.swap.max" in read
    assert f"sys/fs/cgroup{idle.path}/memory.swap.peak" not in read
    assert f"sys/fs/cgroup{idle.path}/memory.swap.current" not in read


def test_swap_from_a_limit_that_rose_and_fell_between_two_passes_is_found(node, watch):
    cgroup = node.add_pod("plain", server=UNENTITLED)["server"].cgroup
    agent = watch(node).tick(4)
    cgroup.set(swap=MIB, swap_peak=2 * MIB, pgsteal=512)
    for _ in range(2):
        assert agent.tick(10).scrape.value("container_swap_peak_bytes") == 2 * MIB
        assert swap_of(agent) == {"plain": MIB}


def test_swap_under_a_limit_that_was_just_raised_shows_within_a_second(node, watch):
    plain = node.add_pod("plain", server=UNENTITLED)["server"].cgroup
    entitled = node.add_pod("entitled")["server"].cgroup
    for cgroup in (entitled, node.all_pods):
        cgroup.set(swap=3 * MIB)
    agent = watch(node).tick(4)
    plain.set(swap_limit=GIB, swap=MIB)
    entitled.set(swap=2 * MIB)  # So the total of all pods stays the same.
    assert swap_of(agent.tick()) == {"plain": MIB, "entitled": 2 * MIB}
    assert swap_of(agent.tick()) == {"plain": MIB, "entitled": 2 * MIB}


def test_swap_held_under_a_lowered_limit_is_followed(node, watch):
    cgroup = node.add_pod("lowered")["server"].cgroup
    cgroup.set(swap_limit=0, swap=2 * MIB)
    agent = watch(node).tick(4)
    cgroup.set(swap=MIB)
    assert swap_of(agent.tick()) == {"lowered": MIB}
