"""Swap-in that a kernel before 6.13 counts for the node, and not for the container."""

from collections import Counter

import pytest

from tests.support.fake_node import GIB, MIB, PAGE, FakeNode

PAGES = MIB // PAGE


class Scene:
    """One container with 1 GiB of swap, well under its limit."""

    def __init__(self, tmp_path, watch, *, pswpin=False, swap=GIB):
        self.node, self.totals = FakeNode(tmp_path / "host", pswpin=pswpin), Counter()
        self.cgroup = self.node.add_pod("victim")["server"].cgroup
        self.cgroup.set(usage=GIB, swap=swap)
        self.node.set_vmstat(pgmajfault=0, workingset_refault_anon=0)
        self.agent = watch(self.node)

    def run(self, seconds, *, read, refaults=0, faults, other_faults=0, lost=None, is_cold=False):
        """Each second the node reads `read` MiB from swap, and counts `refaults` MiB of that."""
        own = {"pgmajfault": faults, "workingset_refault_anon": refaults * PAGES}
        for _ in range(seconds):
            self.totals.update(own, pgsteal=(read if lost is None else lost) * PAGES)
            if not is_cold:
                self.totals["swapcached"] = (self.totals["swapcached"] + PAGE) % (7 * PAGE)
            self.cgroup.set(**self.totals)
            self.node.set_vmstat(**own, pswpin=read * PAGES)
            self.node.set_vmstat(pgmajfault=other_faults)
            self.agent.tick()
        return self.agent.page["incidents"]

    @property
    def thrash(self):
        return self.agent.scrape.value("container_thrash_bytes_per_second", pod="victim") / MIB


@pytest.mark.parametrize("phase", [0, 1, 9])
def test_a_victim_with_no_refaults_has_its_incident_in_30_s(tmp_path, watch, phase):
    scene = Scene(tmp_path, watch)
    scene.agent.tick(20 + phase)
    (incident,) = scene.run(30, read=24, faults=1000)
    assert incident["cause"] == "node_pressure"
    scene.agent.tick(20)
    (incident,) = scene.agent.page["incidents"]
    assert incident["swap_read_bytes"] == pytest.approx(30 * 24 * MIB, abs=24 * MIB)
    # The counter stays the kernel's, so that it does not fall when the agent restarts.
    assert scene.agent.scrape.value("container_swap_in_bytes_total", pod="victim") == 0


@pytest.mark.parametrize(
    ("setting", "rates", "mib"),
    [
        pytest.param({}, {"read": 24, "refaults": 3, "faults": 1000}, 24, id="alone"),
        pytest.param({}, {"read": 24, "refaults": 24, "faults": 1000}, 24, id="all is counted"),
        pytest.param({}, {"read": 24, "faults": 250, "other_faults": 750}, 6, id="one of four"),
        pytest.param({}, {"read": 0, "faults": 1000}, 0, id="it reads files"),
        pytest.param({"swap": 0}, {"read": 24, "faults": 1000}, 0, id="it has no swap"),
        pytest.param({"swap": MIB // 4}, {"read": 24, "faults": 1000}, 0.25, id="it has little"),
        pytest.param({}, {"read": 500, "faults": 1}, 8 / PAGES, id="swapoff"),
        pytest.param({"pswpin": True}, {"read": 24, "faults": 1000}, 0, id="a new kernel"),
    ],
)
def test_its_share_of_what_the_node_read(tmp_path, watch, setting, rates, mib):
    scene = Scene(tmp_path, watch, **setting)
    scene.run(50, **rates)
    assert scene.thrash == pytest.approx(mib, rel=0.01)


@pytest.mark.parametrize(
    "own",
    [
        pytest.param({"lost": 200, "is_cold": True}, id="its swap lies still"),
        pytest.param({"lost": 0}, id="it loses no page"),
    ],
)
def test_a_pod_that_loads_files_beside_a_victim_is_none_itself(tmp_path, watch, own):
    scene = Scene(tmp_path, watch)
    assert scene.run(50, read=24, faults=1000, other_faults=1000, **own) == []
    assert scene.thrash < 0.01


def test_pages_that_come_back_for_good_count(tmp_path, watch):
    scene = Scene(tmp_path, watch, swap=2 * GIB)
    for second in range(1, 51):
        scene.cgroup.set(swap=2 * GIB - 24 * MIB * second)
        scene.run(1, read=24, faults=1000, lost=0, is_cold=True)
    assert scene.thrash == pytest.approx(24, rel=0.01)


def test_zero_pages_hide_no_swap_in(tmp_path, watch):
    scene = Scene(tmp_path, watch)
    for _ in range(50):
        scene.node.set_vmstat(swpin_zero=24 * PAGES, workingset_refault_anon=24 * PAGES)
        scene.run(1, read=24, faults=1000)
    assert scene.thrash == pytest.approx(24, rel=0.01)


def test_one_burst_is_no_episode(tmp_path, watch):
    scene = Scene(tmp_path, watch)
    scene.agent.tick(19)
    scene.run(2, read=100, faults=4000)  # It falls on both sides of a reading.
    assert scene.run(30, read=0, faults=0) == []
