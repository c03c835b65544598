"""A capture (format 2) of llama.cpp in the lab: healthy, under --mlock, and starved at 49 MiB."""

import json
import tarfile

import pytest

from tests.support.agent import Scrape
from tests.support.fake_node import MIB
from tests.support.programs import REPOSITORY
from tests.support.terminal import row_of, shown

CAPTURE = REPOSITORY / "fixtures/model-server.tar.gz"
WEIGHTS = 136 * MIB


@pytest.fixture(scope="module")
def by_workload():
    scrape = Scrape(shown("metrics", "--recording", CAPTURE))
    return lambda name: {
        pod.partition("-")[0]: value for pod, value in scrape.by("pod", f"container_{name}").items()
    }


def test_weights_are_mapped_and_are_demand_only_when_locked(by_workload):
    """By their memory.stat in the capture, both have 34 MiB of `anon` and 84 of `file_mapped`.

    They had been idle for minutes, and mapped only a part of the weights. One has 70 `unevictable`.
    """
    mapped, demand = by_workload("memory_mapped_bytes"), by_workload("demand_peak_bytes")
    for workload, locked in (("mapped", 0), ("locked", 70)):
        assert mapped[workload] == pytest.approx(84 * MIB, abs=4 * MIB)
        assert demand[workload] == pytest.approx((34 + locked) * MIB, abs=4 * MIB)
        assert by_workload("demand_max_bytes")[workload] > 34 * MIB + WEIGHTS


def test_only_the_starved_server_thrashes_and_shows_its_files(by_workload):
    rows = json.loads(shown("top", "-o", "json", "--recording", CAPTURE))["containers"]
    assert [row["concerns"] for row in rows] == [["file_thrashing"], *[[]] * (len(rows) - 1)]
    table = shown("top", "--recording", CAPTURE, columns=160)
    assert "thrashing on files" in row_of(table, "starved")
    ((workload, size),) = by_workload("mapped_files_bytes").items()
    assert workload == "starved"
    assert WEIGHTS < size < 2 * WEIGHTS


def test_it_holds_no_path_or_argument_of_a_process():
    with tarfile.open(CAPTURE) as archive:
        text = b"".join(archive.extractfile(entry).read() for entry in archive)
    assert b"mapped_files" in text
    assert b"gguf" not in text
    assert b"--mlock" not in text
