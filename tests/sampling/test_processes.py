"""What is learnt from processes. They are real ones, listed in a fake node's cgroups."""

import json
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

from swaplens.kernel.processes import InspectionOrder, Inspector
from tests.support.agent import serving
from tests.support.fake_node import MIB, PAGE, write
from tests.support.programs import eventually, running
from tests.support.terminal import refusal, shown

MAPS = """
import mmap, sys
file = open(sys.argv[1], "rb")
views = [mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) for _ in range(int(sys.argv[2]))]
shared = mmap.mmap(-1, 256 << 20)
views and views[0][: 64 << 20 : 4096]
print(flush=True)
sys.stdin.read()
"""


class PromptInspector(Inspector):
    def ask(self, order):
        self.carry_out(order)


@pytest.fixture
def cgroup(node, monkeypatch):
    monkeypatch.setattr(psutil, "PROCFS_PATH", psutil.PROCFS_PATH)  # The inspector changes it.
    return node.add_pod("llama")["server"].cgroup


@pytest.fixture
def start(node, tmp_path):
    """Start a process that maps a file of 200 MiB so many times, and touches 64 MiB of it."""
    with open(weights := tmp_path / "weights", "wb") as file:
        file.truncate(200 * MIB)

    def start_in(folder, times=1):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(
            running([sys.executable, "-Sc", MAPS, weights, times], **pipes)
        )
        process.stdout.readline()
        (node.root / f"proc/{process.pid}").symlink_to(f"/proc/{process.pid}")
        write(folder / "cgroup.procs", f"{process.pid}\n")

    with ExitStack() as stack:
        yield start_in


def inspect(node, cgroup):
    inspector = Inspector(node.root)
    inspector.carry_out(InspectionOrder(due=[cgroup.path], closely=[cgroup.path]))
    return inspector.latest[cgroup.path]


def test_each_file_counts_once_and_shared_memory_not_at_all(node, cgroup, start):
    start(cgroup.folder, times=0)
    start(cgroup.folder / "first", times=0)
    python_alone = inspect(node, cgroup).mapped_files
    assert python_alone < 100 * MIB
    start(cgroup.folder / "second", times=2)
    start(cgroup.folder / "third")
    assert inspect(node, cgroup).mapped_files == python_alone + 200 * MIB


@pytest.mark.parametrize("listed", ["0\n", "4194305\n", ""])
def test_hidden_and_ended_processes_give_no_figure(node, cgroup, listed):
    write(cgroup.folder / "cgroup.procs", listed)
    found = inspect(node, cgroup)
    assert (found.borrowed, found.mapped_files) == (None, None)


def test_the_files_have_a_series_only_while_it_refaults(node, watch, cgroup, start):
    start(cgroup.folder)
    agent = watch(node, inspector=PromptInspector(node.root)).tick(10)
    assert agent.scrape.value("container_mapped_files_bytes") is None
    cgroup.set(workingset_refault_file=100 * MIB // PAGE)
    assert 200 * MIB < agent.tick(10).scrape.value("container_mapped_files_bytes") < 300 * MIB
    assert agent.tick(40).scrape.value("container_mapped_files_bytes") is None


@pytest.mark.parametrize("charged", [0, 40 * MIB])
def test_mapped_pages_count_whoever_is_charged_for_them(node, watch, cgroup, start, charged):
    start(cgroup.folder)
    cgroup.set(usage=MIB + charged, file=charged, active_file=charged, file_mapped=charged)
    scrape = watch(node, inspector=PromptInspector(node.root)).tick(10).scrape
    mapped = scrape.value("container_memory_mapped_bytes")
    assert 64 * MIB < mapped < 100 * MIB
    assert scrape.value("container_demand_max_bytes") == MIB + mapped


def test_the_agent_inspects_and_loads_no_psutil_for_that(node, tmp_path, cgroup, start):
    start(cgroup.folder)
    with serving(tmp_path / "agent", *node.flags) as agent:
        eventually(lambda: agent.scrape.value("container_memory_mapped_bytes") > 64 * MIB)
        assert not any(
            "_psutil_" in each.path for each in psutil.Process(agent.process.pid).memory_maps()
        )


def test_an_agent_lists_processes_anew_when_asked_and_never_arguments(
    node, tmp_path, cgroup, start
):
    start(cgroup.folder, times=0)
    with serving(tmp_path / "agent", *node.flags) as agent:

        def listed():
            return [p for c in json.loads(agent.get("/api/v1/processes")) for p in c["processes"]]

        eventually(listed)
        start(cgroup.folder / "second")
        eventually(lambda: len(listed()) == 2)
        large, small = listed()
        assert large["ram_bytes"] - small["ram_bytes"] == pytest.approx(64 * MIB, abs=8 * MIB)
        assert large["name"] == psutil.Process(large["pid"]).name()
        assert "weights" not in agent.get("/api/v1/processes")


def test_top_of_one_pod_lists_its_processes(node, tmp_path, cgroup, start):
    start(cgroup.folder)
    node.add_pod("hidden")
    pid = (cgroup.folder / "cgroup.procs").read_text().strip()
    with serving(tmp_path / "agent", *node.flags) as agent:

        def rows():
            lines = shown("top", "default/llama", "--url", agent.url).splitlines()
            return [line.split() for line in lines if line.split()[:1] == [pid]]

        ((_, name, ram, _, container),) = eventually(rows)
        assert (name, container) == (psutil.Process(int(pid)).name(), "server")
        assert 64 < float(ram.removesuffix("M")) < 100
        assert "No processes listed for server" in shown("top", "hidden", "--url", agent.url)
        assert "no pod named typo" in refusal("top", "typo", "--url", agent.url)
