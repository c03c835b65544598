"""Recordings of the lab node. Expected values are read from their raw kernel files."""

import json
import re
import tarfile
from collections import Counter

import pytest

from tests.support.agent import Scrape
from tests.support.programs import REPOSITORY, swaplens

RECORDINGS = {
    "linux-7.3-systemd": REPOSITORY / "fixtures/linux-7.3-systemd.tar.gz",
    "linux-6.12-cgroupfs": REPOSITORY / "fixtures/linux-6.12-cgroupfs.tar.gz",
}


class Recorded:
    def __init__(self, path):
        self.files, self.log, self.pods = {}, "", {}
        with tarfile.open(path) as archive:
            for entry in archive.getmembers()[1:]:
                frame = json.load(archive.extractfile(entry))
                self.files |= frame.get("files", {})
                self.log += frame.get("log", "")
                self.pods |= {pod["metadata"]["name"]: pod for pod in frame.get("pods", ())}
        self.scrape = Scrape(swaplens("metrics", "--recording", path, check=True).stdout)

    def file(self, pod, name):
        container_id = self.pods[pod]["status"]["containerStatuses"][0]["containerID"][-64:]
        (text,) = [t for p, t in self.files.items() if container_id in p and p.endswith(f"/{name}")]
        return text


@pytest.fixture(scope="module", params=RECORDINGS.values(), ids=RECORDINGS)
def recorded(request):
    return Recorded(request.param)


@pytest.mark.parametrize("pod", ["cold-spill", "static-lab-node", "best-effort"])
@pytest.mark.parametrize(
    ("metric", "file"),
    [
        ("memory_usage_bytes", "memory.current"),
        ("swap_usage_bytes", "memory.swap.current"),
        ("swap_limit_bytes", "memory.swap.max"),
        ("swap_peak_bytes", "memory.swap.peak"),
    ],
)
def test_figures_equal_the_kernels_files(recorded, pod, metric, file):
    assert recorded.scrape.value(f"container_{metric}", pod=pod) == int(recorded.file(pod, file))


def test_swap_in_is_the_kernels_counter_or_its_stand_in(recorded):
    stat = dict(line.split() for line in recorded.file("cold-spill", "memory.stat").splitlines())
    pages = int(stat.get("pswpin", stat["workingset_refault_anon"]))
    assert recorded.scrape.value("container_swap_in_bytes_total", pod="cold-spill") == pages * 4096
    swap_out = recorded.scrape.value("container_swap_out_bytes_total", pod="cold-spill")
    assert (swap_out is not None) == ("pswpout" in stat)


def test_each_decision_in_the_log_is_one_kill_of_its_pod(recorded):
    names = {pod["metadata"]["uid"]: name for name, pod in recorded.pods.items()}
    uids = re.findall(r",task_memcg=\S*?pod([0-9a-f_-]{36})", recorded.log)
    logged = Counter(names[uid.replace("_", "-")] for uid in uids)
    assert 5 < logged.total() < recorded.log.count("Killed process")
    assert +Counter(recorded.scrape.by("pod", "pod_oom_kills_total")) == logged


def test_every_pod_is_named_and_no_pause_container_is_exported(recorded):
    assert recorded.scrape.value("node_unnamed_pods") == 0
    running = recorded.scrape.by("container", "container_memory_usage_bytes", pod="mixed")
    assert running.keys() == {"server", "sidecar", "request-equals-limit", "no-request"}
