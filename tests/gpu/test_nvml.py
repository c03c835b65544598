"""The life of NVML's child process, at a faster pace than the agent's."""

import os
import signal
from pathlib import Path

import pytest

from swaplens.gpu import nvml as gpu_source
from swaplens.kernel.log import parse_xid
from tests.support import nvml as codes
from tests.support.nvml import StandIn, is_running, without_own_nvml
from tests.support.programs import eventually

FAST = {"pause": 0.02, "longest_retry": 0.05}


@pytest.fixture
def nvml(tmp_path):
    nvml = StandIn(tmp_path / "nvml")
    nvml.add_gpu()
    return nvml


def children(nvml):
    return list(dict.fromkeys(nvml.calls("init")))


def test_the_driver_is_released_before_each_answer(nvml):
    with nvml.supervised(pause=600) as source:
        assert source.nvml_answer().is_usable
        assert nvml.calls("shutdown") == nvml.calls("init") == children(nvml)


def test_an_upgraded_driver_gets_a_new_process(nvml):
    with nvml.supervised(**FAST) as source:
        nvml.upgrade("595.91.07")
        eventually(lambda: source.nvml_answer().driver == "595.91.07")
        assert list(map(is_running, children(nvml))) == [False, True]


def test_a_process_is_replaced_after_its_share_of_polls(nvml):
    with nvml.supervised(pause=0.001):
        eventually(lambda: len(children(nvml)) > 1)
        assert nvml.calls("init").count(children(nvml)[0]) >= 120
        assert not is_running(children(nvml)[0])


@pytest.mark.parametrize("call", ["nvmlInitWithFlags", "nvmlDeviceGetUUID", "nvmlShutdown"])
def test_a_hung_driver_leaves_one_child_at_most_and_recovers(nvml, call):
    def has_tried_again():
        pids = children(nvml)
        if any(map(is_running, pids[:-1])):
            pytest.fail("two children at once")
        return len(pids) > 1

    with nvml.supervised(deadline=0.5, **FAST) as source:
        eventually(lambda: source.nvml_answer().is_usable)
        nvml.fail(codes.HANG, call)
        eventually(lambda: source.nvml_answer().problem == "NVML gave no answer in 0.5 s")
        eventually(has_tried_again)
        nvml.mend()
        eventually(lambda: source.nvml_answer().is_usable)


def test_a_child_that_cannot_take_sigterm_is_killed(nvml):
    with nvml.supervised(deadline=1, **FAST) as source:
        (first,) = children(nvml)
        os.kill(first, signal.SIGSTOP)
        eventually(lambda: not is_running(first) and source.nvml_answer().is_usable)


def test_an_answer_expires_even_if_nothing_replaces_it(nvml):
    with nvml.supervised(deadline=0.5, **FAST) as source:
        eventually(lambda: source.nvml_answer().is_usable)
    assert eventually(lambda: source.nvml_answer().problem)
    assert not source.nvml_answer().devices


def test_a_child_that_cannot_start_is_tried_again(nvml, monkeypatch):
    monkeypatch.setattr(gpu_source.sys, "executable", str(nvml.folder / "missing"))
    with nvml.supervised(**FAST) as source:
        assert "No such file" in source.nvml_answer().problem
        monkeypatch.undo()
        eventually(lambda: source.nvml_answer().is_usable)


def test_the_child_inherits_no_descriptor_and_stays_small(nvml, tmp_path):
    with open(tmp_path / "held", "w") as held:
        os.set_inheritable(held.fileno(), True)
        with nvml.supervised(pause=600):
            process = Path(f"/proc/{children(nvml)[0]}")
            assert held.name not in map(os.readlink, (process / "fd").iterdir())
            assert "msgspec" not in (process / "maps").read_text()
            pages = int((process / "statm").read_text().split()[1])
            assert pages * os.sysconf("SC_PAGE_SIZE") < 32 << 20


@without_own_nvml
class TestWithoutTheLibrary:
    @pytest.fixture
    def nvml(self, tmp_path):
        return StandIn(tmp_path / "nvml", installed=False)

    def test_it_is_tried_again_only_where_a_gpu_is_expected(self, nvml):
        with nvml.supervised(**FAST) as source:
            first = source.nvml_answer()
            assert not first.has_library
            with pytest.raises(AssertionError):
                eventually(lambda: source.nvml_answer() is not first, timeout=0.5)
            source.expect_gpu(True)
            eventually(lambda: source.nvml_answer() is not first)

    def test_one_that_appears_later_is_found(self, nvml):
        gpu = nvml.add_gpu()
        with nvml.supervised(**FAST) as source:
            nvml.install()
            (device,) = eventually(lambda: source.nvml_answer().devices)
        assert device.uuid == gpu.uuid


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("NVRM: Xid (PCI:0000:cb:00): 13, pid='<unknown>', name=<unknown>,", ("0000:cb:00", 13)),
        ("NVRM: Xid (PCI:000f:01:00): 79, GPU has fallen off the bus.", ("000f:01:00", 79)),
        ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 94, pid=7, name=a", ("0000:3b:00", 94)),
        ("NVRM: Xid (PCI:0000:01:00): 31, name=): 79, Ch 8", ("0000:01:00", 31)),
        ("NVRM: GPU at PCI:0000:08:00: GPU-926ecdb0", None),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal", None),
        ("Killed process 7 (NVRM: Xid (PCI:0000:01:00): 79,)", None),
    ],
)
def test_xid_lines(message, expected):
    assert parse_xid(message) == expected
