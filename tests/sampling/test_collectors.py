"""The loop contains every collector's errors, and the wrapper those of a background thread."""

import pytest

from swaplens import background
from swaplens.background import Background
from swaplens.gpu.cuda_oom import CudaOomCollector
from swaplens.gpu.tracker import GpuTracker
from swaplens.health import Vitals
from swaplens.host.live import LiveHost
from swaplens.kernel.log import KernelLog
from swaplens.kernel.swappiness import SwappinessCollector
from swaplens.kube.evictions.collector import EvictionCollector
from swaplens.kube.pod_collector import PodCollector
from swaplens.sampling.census import CensusCollector
from swaplens.sampling.collectors import Inputs, collectors
from swaplens.sampling.incidents.annexes import AnnexCollector
from swaplens.sampling.incidents.episodes import EpisodeCollector
from swaplens.sampling.incidents.filing import FilingCollector
from swaplens.sampling.incidents.volumes import VolumeCollector
from swaplens.sampling.kill_tracker import KillTracker
from swaplens.sampling.kill_watch import KillWatch
from swaplens.sampling.memory import MemoryCollector, NodeCollector
from swaplens.sampling.outlook import OutlookCollector
from swaplens.sampling.processes import ProcessesCollector
from tests.support.fake_node import MIB
from tests.support.programs import eventually

SOURCES = {
    KernelLog: "kernel_log",
    PodCollector: "pods",
    CensusCollector: "cgroups",
    EvictionCollector: "pods",
    KillWatch: "cgroups",
    SwappinessCollector: "node",
    NodeCollector: "node",
    MemoryCollector: "cgroups",
    OutlookCollector: "cgroups",
    ProcessesCollector: "processes",
    GpuTracker: "gpu",
    CudaOomCollector: "pods",
    KillTracker: "cgroups",
    EpisodeCollector: "cgroups",
    VolumeCollector: "processes",
    AnnexCollector: "cgroups",
    FilingCollector: "cgroups",
}


def broken(*_):
    raise RuntimeError("a bug")


def test_no_collector_is_left_out_here(node):
    inputs = Inputs(LiveHost(node.root, follow=False))
    assert {type(each) for each in collectors(inputs, Vitals())} == SOURCES.keys()


@pytest.mark.parametrize("collector", SOURCES)
def test_an_error_marks_one_source_down_and_loses_no_kill(node, watch, monkeypatch, collector):
    victim = node.add_pod("web")["server"]
    agent = watch(node).tick(3)
    victim.kill(group=False)
    agent.tick(2)
    with monkeypatch.context() as patch:
        patch.setattr(collector, "collect", broken)
        agent.tick()
        late = node.add_pod("late")["server"]
        victim.kill(group=False)
        late.cgroup.set(swap=5 * MIB)
        scrape = agent.tick(12).scrape
        down = [name for name, up in scrape.by("source", "source_up").items() if not up]
        assert down == [SOURCES[collector]]
        assert scrape.value("container_oom_kills_total", pod="web") >= 1
        assert scrape.value("node_memory_total_bytes") or collector is NodeCollector
    scrape = agent.tick(3).scrape
    assert all(scrape.by("source", "source_up").values())
    assert scrape.value("container_oom_kills_total", pod="web") == 2
    assert scrape.value("container_swap_usage_bytes", pod="late") == 5 * MIB


def test_figures_do_not_go_stale_behind_an_error(node, watch, monkeypatch):
    node.add_pod("web")
    agent = watch(node).tick(3)
    monkeypatch.setattr(MemoryCollector, "collect", broken)
    assert agent.tick().scrape.series("container_memory_usage_bytes") == []


def test_each_source_is_timed(node, watch):
    durations = watch(node).tick(2).scrape.by("source", "source_duration_seconds_total")
    assert durations.keys() >= {"cgroups", "node", "pods", "kernel_log"}
    assert all(seconds > 0 for seconds in durations.values())


def test_background_work_that_raises_is_reported_and_started_again(monkeypatch):
    monkeypatch.setattr(background, "_RESTART_SECONDS", 0.01)

    class Flaky(Background):
        is_mended = has_run = False

        def run(self):
            if not self.is_mended:
                broken()
            self.delivered()
            self.has_run = True

    work = Flaky()
    work.start()
    assert work.tried.wait(30)
    with pytest.raises(RuntimeError, match="a bug"):
        work.raise_if_crashed()
    work.is_mended = True
    eventually(lambda: work.has_run)
    work.raise_if_crashed()
