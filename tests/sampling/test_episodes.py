"""Episodes and culprits, on a fake node of 64 GiB whose counters move second by second."""

import json
import math
from collections import Counter
from datetime import datetime

import pytest
import urllib3

from swaplens.api.endpoints import Endpoints
from swaplens.api.incidents import incident_page
from swaplens.sampling.replay import Replay
from swaplens.store.database import FILE_NAME
from tests.support.agent import serving, store_in
from tests.support.fake_node import GIB, MIB, PAGE, FakeCgroup
from tests.support.programs import REPOSITORY, eventually


class Load:
    """Moves a container's counters at these rates, in MiB or in shares of each second."""

    def __init__(self, agent, container, usage):
        self.agent, self.cgroup, self.totals = agent, container.cgroup, Counter()
        self.cgroup.set(usage=usage)

    def run(self, seconds, *, swap=0, files=0, lost=0, stall=0.0, io=0.0, high=0):
        totals, pages = self.totals, MIB // PAGE
        for _ in range(seconds):
            totals.update(swap=round(swap * pages), files=files * pages, lost=lost * pages)
            totals.update(stall=round(stall * 1e6), io=round(io * 1e6))
            if swap or files or lost or stall or io:
                self.cgroup.set(
                    pswpin=totals["swap"],
                    workingset_refault_file=totals["files"],
                    pgsteal=totals["lost"],
                    stall=(totals["stall"], 0),
                    io_stall=(totals["io"], 0),
                )
            if high:
                self.cgroup.count(high=high)
            self.agent.tick()
        return self.agent.page["incidents"]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def server(node):
    return node.add_pod("llm")["server"]


@pytest.mark.parametrize("phase", [0, 1, 9])
def test_swap_thrash_opens_within_30_s_and_ends_when_the_harm_did(node, watch, server, phase):
    agent = watch(node)
    load = Load(agent, server, 8 * GIB)
    server.cgroup.set(swap=GIB)
    load.run(60 + phase)
    began = agent.now.wall
    (opened,) = load.run(30, swap=8, stall=0.2)
    assert (opened["cause"], opened["pod"], opened["end"]) == ("swap_thrash", "llm", None)
    assert seconds(opened["time"]) == pytest.approx(began, abs=10)
    assert opened["history"]["seconds"][0] < -50
    assert agent.scrape.value("incident_open", pod="llm", cause="swap_thrash") == 1

    load.run(40)  # A pause is no end.
    load.run(30, swap=8, stall=0.2)
    stopped = agent.now.wall
    (ended,) = load.run(70)
    assert (ended["id"], ended["ending"]) == (opened["id"], "recovered")
    assert seconds(ended["end"]) == pytest.approx(stopped, abs=10)
    assert ended["swap_read_bytes"] == pytest.approx(60 * 8 * MIB, abs=8 * MIB)
    assert ended["stall_seconds"] == pytest.approx(12, abs=0.3)
    assert ended["suggested_limit_bytes"] == pytest.approx(9 * GIB * 1.3, abs=MIB)
    assert ended["history"]["seconds"] == sorted(set(ended["history"]["seconds"]))
    assert ended["history"]["seconds"][-1] > 110
    assert [bool(news.notice) for news in agent.other_news] == [True, False]
    assert agent.scrape.value("incident_open") is None
    assert agent.scrape.value("incident_start_timestamp_seconds") == seconds(opened["time"])


@pytest.mark.parametrize(
    ("usage", "rates", "cause"),
    [
        pytest.param(8 * GIB, {"files": 50, "io": 0.15}, "file_thrash", id="mapped weights"),
        pytest.param(8 * GIB, {"swap": 8, "lost": 8, "stall": 0.01}, "swap_thrash", id="no stall"),
        pytest.param(8 * GIB, {"swap": 0.25, "stall": 0.6}, "swap_thrash", id="a slow device"),
        pytest.param(
            GIB, {"swap": 8, "lost": 8, "high": 5}, "throttled", id="swaps at memory.high"
        ),
        pytest.param(8 * GIB, {"swap": 0.25, "lost": 20, "stall": 0.6}, None, id="a load spills"),
        pytest.param(8 * GIB, {"swap": 2, "lost": 200}, None, id="a load with no stall"),
        pytest.param(8 * GIB, {"swap": 0.25, "io": 0.6}, None, id="a trickle beside other I/O"),
        pytest.param(6 * GIB, {"stall": 0.6, "high": 5}, "throttled", id="at memory.high"),
        pytest.param(GIB, {"swap": 8, "lost": 8, "stall": 0.01}, "node_pressure", id="pushed out"),
        pytest.param(
            GIB, {"files": 9, "lost": 9, "io": 0.2}, "node_pressure", id="loses its files"
        ),
        pytest.param(8 * GIB, {"lost": 500, "io": 0.9, "stall": 0.1}, None, id="a first load"),
        pytest.param(GIB, {"files": 500, "io": 0.9}, None, id="a second load, with room"),
        pytest.param(GIB, {"swap": 8, "io": 0.2}, None, id="cold pages come back"),
        pytest.param(GIB, {"lost": 20}, None, id="cold pages go"),
        pytest.param(
            8 * GIB, {"files": 9, "lost": 9, "io": 0.01}, None, id="refaults cost nothing"
        ),
        pytest.param(8 * GIB, {}, None, id="a full and idle cache"),
    ],
)
def test_what_is_an_episode(node, watch, server, usage, rates, cause):
    found = Load(watch(node), server, usage).run(40, **rates)
    assert [each["cause"] for each in found] == ([cause] if cause else [])


def test_a_load_at_memory_high_is_not_throttling(node, watch, server):
    server.cgroup.set(inactive_file=5 * GIB)
    assert Load(watch(node), server, 6 * GIB).run(40, lost=500, stall=0.1, high=9) == []


def test_one_burst_is_no_episode(node, watch, server):
    load = Load(watch(node), server, 8 * GIB)
    load.run(9)
    load.run(2, swap=100, stall=0.9)  # It falls on both sides of a reading.
    assert load.run(30) == []


def test_cold_pages_that_take_the_place_of_cache_are_no_episode(node, watch, server):
    server.cgroup.set(usage=8 * GIB, swap=GIB)
    load = Load(watch(node), server, 8 * GIB)
    for second in range(40):
        server.cgroup.set(swapcached=8 * MIB * second)  # They keep their slots.
        assert load.run(1, swap=8, lost=8) == []


def test_a_server_that_waits_while_its_limit_pushes_it_out_is_seen_in_30_s(node, watch, server):
    server.cgroup.set(usage=9 * GIB)
    load = Load(watch(node), server, 9 * GIB)
    for second in range(1, 31):
        server.cgroup.set(usage=9 * GIB - 5 * MIB * second, swap=5 * MIB * second)
        found = load.run(1, swap=0.25, lost=5, stall=0.5)
    assert [each["cause"] for each in found] == ["swap_thrash"]


@pytest.mark.parametrize(("mib", "pause", "count"), [(200, 80, 1), (20, 80, 0), (900, 180, 0)])
def test_bursts_that_keep_an_alert_firing_are_one_episode(node, watch, server, mib, pause, count):
    load = Load(agent := watch(node), server, 8 * GIB)
    for _ in range(5):
        load.run(1, swap=mib, lost=mib, stall=0.9)
        agent.tick(step=9).tick(pause // 10, step=10)
    assert [each["end"] for each in agent.page["incidents"]] == [None] * count
    ended = agent.tick(7, step=10).page["incidents"]
    assert [each["swap_read_bytes"] for each in ended if each["end"]] == [5 * mib * MIB] * count


def test_a_gap_in_the_readings_does_not_split_an_episode(node, watch, server):
    load = Load(agent := watch(node), server, 8 * GIB)
    load.run(30, swap=8, stall=0.2)
    agent.tick(step=80)
    assert [each["end"] for each in load.run(30, swap=8, stall=0.2)] == [None]


def test_at_a_shared_limit_the_lever_is_the_pods(node, watch):
    pod = node.add_pod("pair", limit=4 * GIB, a={"request": GIB}, b={"request": GIB})
    pod.cgroup.set(usage=4 * GIB)
    (found,) = Load(watch(node), pod["a"], 2 * GIB).run(30, swap=8, stall=0.2)
    assert (found["boundary"], found["suggested_limit_bytes"]) == ("pod", None)
    assert "the pod's memory limit" in found["advice"]


def suffer(agent, server):
    (found,) = Load(agent, server, GIB).run(30, swap=8, lost=8, stall=0.01)
    return found


@pytest.mark.parametrize("is_new", [False, True])
def test_a_neighbour_that_grew_earlier_is_named_with_its_growth(node, watch, server, is_new):
    def start():
        return node.add_pod("batch", job={"request": GIB})["job"].cgroup

    node.add_pod("large", db={"request": 20 * GIB})["db"].cgroup.set(usage=19 * GIB)
    hog = None if is_new else start()
    agent = watch(node).tick(20)
    (hog or start()).set(usage=30 * GIB)
    found = suffer(agent.tick(30, step=10), server)
    (culprit,) = found["culprits"]
    assert (culprit["pod"], culprit["is_new"]) == ("batch", is_new)
    assert culprit["grew_bytes"] == pytest.approx(30 * GIB, abs=2 * MIB)
    assert culprit["over_request_bytes"] == pytest.approx(29 * GIB, abs=2 * MIB)
    assert "default/batch" in found["advice"]
    assert found["suggested_limit_bytes"] is None
    assert list(agent.scrape.by("pod", "pod_culprit_growth_bytes")) == ["batch"]
    endpoints = Endpoints()
    endpoints.published = agent.published._replace(at=math.inf)  # Never stale.
    top = json.loads(endpoints("/api/v1/top", False).body)
    assert [each["pod"] for each in top["culprits"]] == ["batch"]
    assert [(row["is_culprit"], row["is_victim"]) for row in top["containers"][:2]] == [
        (True, False),
        (False, True),
    ]


def test_a_service_can_be_the_culprit(node, watch, server):
    backup = FakeCgroup(node, "/system.slice/backup.service")
    agent = watch(node).tick(10)
    backup.set(usage=20 * GIB)
    assert [each["unit"] for each in suffer(agent, server)["culprits"]] == ["backup.service"]


def test_cache_and_even_growth_make_no_culprit(node, watch, server):
    cgroups = [node.add_pod(f"p{n}", c={"request": GIB})["c"].cgroup for n in range(9)]
    agent = watch(node).tick(10)
    cgroups[0].set(usage=20 * GIB, inactive_file=20 * GIB - MIB)
    for cgroup in cgroups[1:]:
        cgroup.set(usage=4 * GIB)
    found = suffer(agent, server)
    assert (found["culprits"], found["culprits_sought"]) == ([], True)
    assert "No one stands out" in found["advice"]


def test_pushed_out_is_told_from_outgrown(node, watch, server):
    grown = node.add_pod("grown")["server"]
    agent = watch(node)
    server.cgroup.set(usage=GIB, swap=600 * MIB)
    grown.cgroup.set(usage=8 * GIB, swap=600 * MIB)
    grown.pod.cgroup.count(max=40)
    assert agent.tick(10).scrape.by("pod", "container_pushed_out") == {"llm": 1}
    assert watch(node).scrape.by("pod", "container_pushed_out") == {"llm": 1}


def test_an_episode_ends_with_its_container(node, watch, server):
    agent = watch(node)
    Load(agent, server, 8 * GIB).run(30, swap=8, stall=0.2)
    server.end(reason="Completed", exit_code=0)
    assert [each["ending"] for each in agent.tick(10).page["incidents"]] == ["container_ended"]


def test_a_restart_closes_an_episode_where_it_was_last_seen(node, watch, server, tmp_path):
    first = watch(node, store=(store := store_in(tmp_path)))
    Load(first, server, 8 * GIB).run(50, swap=8, stall=0.2)
    store.write()  # As at the exit.
    stopped = first.now.wall
    node.clock = lambda: stopped + 600
    second = watch(node, store=store_in(tmp_path)).tick(2)
    (found,) = second.page["incidents"]
    assert found["ending"] == "unwatched"
    assert seconds(found["end"]) == pytest.approx(stopped, abs=0.01)
    before, after = second.page["watched"]
    assert seconds(after["start"]) - seconds(before["end"]) == pytest.approx(600, abs=0.01)
    assert [json.loads(news.entry.json)["ending"] for news in second.other_news] == ["unwatched"]


def test_a_quiet_node_seldom_writes(node, watch, server, tmp_path):
    agent = watch(node, store=store_in(tmp_path))
    before = (tmp_path / FILE_NAME).read_bytes()
    agent.tick(25, step=10)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_kill_has_its_processes_and_for_the_node_its_culprit(node, watch, server, tmp_path):
    hog = node.add_pod("batch", job={"request": GIB})["job"]
    agent = watch(node, store=store_in(tmp_path)).tick(10)
    hog.cgroup.set(usage=40 * GIB)
    agent.tick(2)
    node.kill(server.cgroup, None, processes=2, own_swap=8 * MIB)
    (found,) = agent.tick(2).page["incidents"]
    assert found["processes"] == [
        {"name": "python3", "pid": 1000, "ram_bytes": 7240 * PAGE, "swap_bytes": 8 * MIB},
        {"name": "python3", "pid": 1001, "ram_bytes": 7240 * PAGE, "swap_bytes": 0},
    ]
    assert [each["pod"] for each in found["culprits"]] == ["batch"]
    (again,) = watch(node, store=store_in(tmp_path)).tick(2).page["incidents"]
    assert again == found


def test_a_real_starved_model_server_is_found_and_its_healthy_neighbours_are_not():
    page = incident_page(Replay(REPOSITORY / "fixtures/model-server.tar.gz").end(), None)
    (found,) = page.incidents
    assert (found.cause, found.workload) == ("file_thrash", "starved")
    assert found.suggested_limit_bytes > (34 + 136) * MIB  # Its heap and its weights.


def test_a_served_agent_lists_kills_alike_with_and_without_gzip(node, server, tmp_path):
    server.kill()
    with serving(tmp_path / "agent", *node.flags) as agent:
        eventually(lambda: agent.incidents)
        plain = json.loads(agent.get("/api/v1/incidents"))["incidents"]
        answer = urllib3.request(
            "GET", f"{agent.url}/api/v1/incidents", headers={"Accept-Encoding": "gzip"}
        )
    assert answer.headers["Content-Encoding"] == "gzip"
    assert [each["id"] for each in answer.json()["incidents"]] == [plain[0]["id"]]
