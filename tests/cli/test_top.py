import json
import os

import pytest
from rich.cells import cell_len

from swaplens.api.top import top_of
from swaplens.views.containers import container_lines
from swaplens.views.terminal import Page
from tests.sampling.test_episodes import Load
from tests.support.agent import Scrape, serving
from tests.support.fake_node import GIB, MIB, PAGE
from tests.support.nvml import StandIn, start_process
from tests.support.terminal import HOSTILE, fill, in_terminal, row_of, shown


def top(*flags, **options):
    return json.loads(shown("top", "-o", "json", *flags, **options))


def pods(*flags):
    return [row["pod"] for row in top(*flags)["containers"]]


def test_the_worst_come_first_with_their_reasons(recording):
    rows = {row["pod"]: row for row in top("--recording", recording)["containers"]}
    assert [(pod, row["concerns"]) for pod, row in rows.items()] == [
        ("crashing", ["killed"]),
        ("thrashing", ["thrashing", "near_limit"]),
        ("leaking", ["kill_soon"]),
        ("cold", ["swap_high"]),
        ("healthy", []),  # At its limit, but with cache.
        ("database", []),
        ("batch", []),
    ]
    assert rows["thrashing"]["thrash_bytes_per_second"] == pytest.approx(20 * MIB)
    assert rows["thrashing"]["stall_ratio"] == pytest.approx(0.4)
    # 1 GiB of RAM and 544 MiB of swap were left, and 50 s have gone by.
    assert rows["leaking"]["seconds_to_kill"] == pytest.approx((1024 + 544) / 16 - 50, abs=1)
    assert (rows["crashing"]["running"], rows["crashing"]["oom_kills"]) == (False, 1)
    assert rows["batch"]["memory_limit_bytes"] == "max"


def test_figures_are_those_of_the_metrics(recording):
    scrape = Scrape(shown("metrics", "--recording", recording))
    rows = top("--recording", recording)["containers"]
    for name in ("memory_usage_bytes", "swap_usage_bytes", "swap_limit_bytes", "headroom_bytes"):
        in_top = {row["pod"]: row[name] for row in rows if row["running"]}
        assert in_top == scrape.by("pod", f"container_{name}")


@pytest.mark.parametrize(
    ("order", "first"),
    [("swap", "cold"), ("thrash", "thrashing"), ("kill-in", "leaking"), ("name", "cold")],
)
def test_sorting(recording, order, first):
    assert pods("--recording", recording, "--sort", order)[0] == first


def test_a_namespace_filter(recording):
    assert pods("--recording", recording, "-n", "storage") == ["database", "batch"]
    assert "No container of the namespace x" in shown("top", "--recording", recording, "-n", "x")


def test_the_table_at_80_columns(recording):
    table = shown("top", "--recording", recording)
    assert row_of(table, "thrashing").split()[1:] == [
        *("█████", "100%", "4G", "█····", "25%"),
        *("20M/s", "40%", "-", "0"),
    ]
    assert "█▒▒▒▒ 100%" in row_of(table, "healthy")
    assert "48 s" in row_of(table, "leaking")
    assert "Guaranteed" in row_of(table, "database")
    assert "2 GiB of 16 GiB    thrash 20 MiB/s" in table
    assert "kubelet 12 MiB in swap" in table
    assert "RECORDING" in table


def test_a_wide_table_adds_sizes_and_ages_on_the_recordings_clock(recording):
    table = shown("top", "--recording", recording, columns=160)
    assert "768M/1G" in row_of(table, "cold")
    assert row_of(table, "crashing").endswith("killed 10 s ago")


def test_it_falls_back_to_ascii(recording):
    table = shown("top", "--recording", recording, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "####.  75%" in row_of(table, "cold")


@pytest.mark.parametrize("columns", [80, 120, 160])
def test_gpus_and_long_hostile_names_fit(node, tmp_path, columns):
    nvml = StandIn(tmp_path / "nvml")
    vllm = node.add_pod("vllm-llama-70b-instruct-" * 4 + "x7k2p", "inference-production")
    nvml.add_gpu(utilization=75).run(start_process(vllm["server"]), 70 * GIB)
    node.add_pod("other").name = HOSTILE
    node.write_pods()
    table = shown("top", *node.flags, columns=columns, env=nvml.env)
    assert all(line.isprintable() and cell_len(line) <= columns for line in table.split("\n"))
    assert " 70G " in row_of(table, "x7k2p")
    assert "70 GiB of 80 GiB    busy   75%" in table
    assert "[red]x" in table


def test_a_pipe_gets_whole_names_and_rates_of_a_live_node(node, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    node.add_pod(name := "long-" * 20 + "name")
    (node.root / "dev/kmsg").unlink()
    table = shown("top", *node.flags, columns=None)
    assert row_of(table, f"default/{name}/server").split()[-4:] == ["0", "0", "-", "0"]
    assert "thrash 0 B/s" in table
    assert "kernel_log is down" in table


def test_a_sandboxed_pod_and_a_kill_tied_to_no_container_get_a_row(node, watch):
    sandboxed = node.add_pod("kata")
    sandboxed["server"].cgroup.set(usage=0)
    sandboxed.cgroup.set(usage=2 * GIB)
    sizes = {"request": GIB, "limit": 2 * GIB}
    pair = node.add_pod("pair", first=sizes, second=sizes)
    agent = watch(node).tick(2)
    node.kill(pair.cgroup, pair.cgroup, log=None)
    rows = top_of(agent.tick(3).published.snapshot, None).containers
    whole = [(row.pod, row.oom_kills, row.memory_usage_bytes) for row in rows if not row.container]
    assert whole == [("pair", 1, MIB), ("kata", 0, 2 * GIB)]


def rows_of(agent):
    return top_of(agent.published.snapshot, None).containers


def test_only_a_trend_gives_a_time_to_the_kill(node, watch):
    agent = watch(node).tick()
    cgroup, heap = node.add_pod("new")["server"].cgroup, 0

    def after(seconds, rate):
        nonlocal heap
        for _ in range(seconds):
            heap += rate
            cgroup.set(usage=heap, anon=heap)
            agent.tick()
        return rows_of(agent)[0].seconds_to_kill

    assert after(50, 16 * MIB) is None  # It has only just started.
    assert after(29, 16 * MIB) == pytest.approx(9 * 1024 / 16 - 79, rel=0.01)
    assert not rows_of(agent)[0].concerns  # Soon, but with most of its room left.
    assert after(20, 0) is None
    assert after(40, PAGE) is None
    assert after(1, GIB) is after(9, 0) is after(10, 0) is None  # One step is no trend.


@pytest.mark.parametrize(
    ("counter", "stall", "concerns"),
    [
        ("workingset_refault_file", "stall", ("file_thrashing",)),
        ("workingset_refault_file", "io_stall", ("file_thrashing",)),
        ("workingset_refault_file", None, ()),
        ("pswpin", "io_stall", ("thrashing",)),
        ("pgmajfault", "io_stall", ()),  # A first read, such as a model load.
    ],
)
def test_thrashing_is_reading_back_with_either_stall(node, watch, counter, stall, concerns):
    cgroup, agent = node.add_pod("llama")["server"].cgroup, watch(node).tick(30)
    cgroup.set(**{counter: 300 * MIB // PAGE}, **({stall: (6_000_000, 0)} if stall else {}))
    top = top_of(agent.tick(10).published.snapshot, None)
    assert top.containers[0].concerns == concerns
    _, line = container_lines(top, Page(160))
    assert ("file 10M/s" in line.plain) == ("file_thrashing" in concerns)
    assert ("20%" in line.plain) == bool(concerns)


@pytest.mark.parametrize(
    ("percent", "stalled", "is_near"),
    [(99, 0, False), (91, 600_000, True), (91, None, False), (96, None, True)],
)
def test_near_its_limit_takes_a_stall_as_the_alert_does(node, watch, percent, stalled, is_near):
    cgroup = node.add_pod("web")["server"].cgroup
    cgroup.set(usage=8 * GIB * percent // 100)
    if stalled is None:
        (cgroup.folder / "memory.pressure").unlink()
    agent = watch(node).tick(30)
    cgroup.set(stall=stalled and (stalled, 0))
    assert rows_of(agent.tick(10))[0].concerns == ("near_limit",) * is_near


def test_a_pod_that_is_gone_ranks_below_live_trouble(node, watch):
    node.add_pod("cold")["server"].cgroup.set(swap=GIB)
    node.add_pod("calm")
    gone, looping = node.add_pod("gone"), node.add_pod("looping")
    agent = watch(node)
    for pod in (gone, looping):
        pod["server"].kill()
        pod["server"].end()
    agent.tick(3)
    gone.delete()
    assert [row.pod for row in rows_of(agent.tick(3))] == ["looping", "cold", "gone", "calm"]


def test_an_agent_gives_what_the_node_gives(node, tmp_path):
    node.add_pod("cold")["server"].cgroup.set(swap=GIB)
    with serving(tmp_path / "agent", *node.flags) as agent:
        local = top(*node.flags)["containers"]
        assert top("--url", agent.url)["containers"] == local
    assert local[0]["concerns"] == ["swap_high"]


def test_the_live_view_scrolls_sorts_follows_and_quits(node, tmp_path):
    fill(node, 20)
    with in_terminal(tmp_path, "top", *node.flags) as tmux:
        screen = tmux.screen("1-16 of 40 rows")
        assert "web-0019" in screen.splitlines()[7]
        assert "\x1b[32m" in tmux.screen("rows", styles=True)
        tmux("send-keys", "NPage", "Down")
        tmux.screen("18-33 of 40 rows")
        tmux("send-keys", "End", "End")
        tmux.screen("25-40 of 40 rows")
        tmux("send-keys", "s")
        tmux.screen("1-16 of 40 rows   s sort: ram")
        node.pods[0]["proxy"].cgroup.set(usage=500 * MIB)
        assert "web-0000" in tmux.screen("98%").splitlines()[7]
        tmux("resize-window", "-x", 160, "-y", 60)
        tmux.screen("500M/512M")
        tmux("send-keys", "q")
        tmux.screen("exit 0 icanon")


def test_the_live_view_outlasts_its_agent_and_obeys_no_color_and_ctrl_c(node, tmp_path):
    node.add_pod("vllm")["server"].cgroup.set(usage=6 * GIB)
    with (
        serving(tmp_path / "agent", *node.flags) as agent,
        in_terminal(tmp_path, "top", "--url", agent.url, variables="NO_COLOR=1") as tmux,
    ):
        assert "\x1b[32m" not in tmux.screen("75%", styles=True)
        agent.process.kill()
        assert "vllm" in tmux.screen("Stale: cannot reach")
        tmux("send-keys", "C-c")
        assert tmux.screen("exit").strip() == "exit 0 icanon"


def test_an_open_episode_of_swapping_is_thrashing_even_with_no_stall(node, watch):
    server = node.add_pod("llm")["server"]
    server.cgroup.set(swap=1 << 30)
    load = Load(agent := watch(node), server, 8 << 30)
    (episode,) = load.run(60, swap=20, lost=20)
    (row,) = top_of(agent.published.snapshot, None, records=agent.published.records).containers
    assert (episode["cause"], row.stall_ratio) == ("swap_thrash", 0)
    assert "thrashing" in row.concerns
