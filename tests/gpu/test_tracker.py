"""From the stand-in library, through the real binding and the child, to the metrics page."""

import logging
from types import SimpleNamespace

import msgspec
import pytest

from swaplens.gpu.tracker import GpuRecord
from swaplens.model.gpu import NvmlAnswer
from tests.support import nvml as codes
from tests.support.agent import Stepper
from tests.support.fake_node import GIB, MIB, FakeNode, write
from tests.support.nvml import StandIn, start_process, without_own_nvml

HELD = "container_gpu_memory_bytes"
REST = "gpu_memory_unattributed_bytes"
SERVER = {"request": 4 * GIB, "limit": 8 * GIB, "gpus": 1}


@pytest.fixture
def node(tmp_path):
    return FakeNode(tmp_path / "root")


@pytest.fixture
def nvml(tmp_path):
    return StandIn(tmp_path / "nvml")


@pytest.fixture
def said(caplog, monkeypatch):
    """The lines logged about GPUs so far."""
    monkeypatch.setattr(logging.getLogger("swaplens"), "propagate", True)
    caplog.set_level(logging.INFO, "swaplens")
    return lambda: [line for line in caplog.messages if line.startswith("gpu:")]


def serve(node, name, gpu, size, **options):
    container = node.add_pod(name, server=SERVER)["server"]
    gpu.run(start_process(container), size, **options)
    return container


def polled(agent, nvml, seconds=5):
    agent.tick(seconds - 1)
    nvml.poll()
    return agent.tick().scrape


@pytest.mark.parametrize("driver", ["systemd", "cgroupfs"])
def test_eight_gpus_each_show_their_own_pod(tmp_path, nvml, driver):
    node = FakeNode(tmp_path / "root", driver)
    gpus = [nvml.add_gpu(idle=8 * MIB, utilization=10 * n) for n in range(8)]
    for n, gpu in enumerate(gpus):
        serve(node, f"vllm-{n}", gpu, (n + 1) * GIB)
    scrape = Stepper(node, gpu=nvml).scrape
    for n, gpu in enumerate(gpus):
        on = {"gpu_uuid": gpu.uuid}
        assert scrape.by("pod", HELD, namespace="default", container="server", **on) == {
            f"vllm-{n}": (n + 1) * GIB
        }
        assert scrape.value("gpu_memory_used_bytes", **on) == (n + 1) * GIB + 8 * MIB
        assert scrape.value("gpu_memory_total_bytes", **on) == 80 * GIB
        assert scrape.value("gpu_memory_reserved_bytes", **on) == 512 * MIB
        assert scrape.value(REST, **on) == 8 * MIB
        assert scrape.value("gpu_utilization_ratio", **on) == n / 10
        assert scrape.value("gpu_info", model="NVIDIA H100 PCIe", driver="590.48.01", **on) == 1
    assert scrape.value("source_up", source="gpu") == 1
    assert scrape.value("source_errors_total", source="gpu") == 0


def test_pods_that_share_a_gpu_get_their_own_processes_each_once(node, nvml):
    gpu = nvml.add_gpu()
    sliced = serve(node, "sliced", gpu, 3 * GIB, kinds=("Compute", "Graphics"))
    gpu.run(start_process(sliced), 2 * GIB)
    serve(node, "renderer", gpu, 1 * GIB, kinds=("Graphics",))
    serve(node, "mps-client", gpu, 7 * GIB, kinds=("MPSCompute",))
    serve(node, "mps-both", gpu, 6 * GIB, kinds=("Compute", "MPSCompute"))
    serve(node, "mps-server", gpu, 30 * MIB)
    write(node.root / "proc/77/cgroup", "0::/system.slice/gdm.service\n")
    gpu.run(77, 100 * MIB)
    gpu.run(78, 11 * MIB)  # It has just exited.
    scrape = Stepper(node, gpu=nvml).scrape
    assert scrape.by("pod", HELD) == {
        "sliced": 5 * GIB,
        "renderer": 1 * GIB,
        "mps-client": 7 * GIB,
        "mps-both": 6 * GIB,
        "mps-server": 30 * MIB,
    }
    assert scrape.value(REST) == 111 * MIB


def test_a_process_on_two_gpus_has_a_figure_on_each(node, nvml):
    first, second = nvml.add_gpu(), nvml.add_gpu()
    pid = start_process(node.add_pod("parallel")["server"])
    first.run(pid, 30 * GIB)
    second.run(pid, 31 * GIB)
    held = Stepper(node, gpu=nvml).scrape.by("gpu_uuid", HELD)
    assert held == {first.uuid: 30 * GIB, second.uuid: 31 * GIB}


@pytest.mark.parametrize("is_privileged", [True, False])
def test_mig_devices_stand_for_themselves(node, nvml, is_privileged):
    parent = nvml.add_gpu()
    busy, idle = parent.add_mig(2, total=40 * GIB, idle=26 * MIB), parent.add_mig(9)
    serve(node, "a", busy, 2296 * MIB)
    serve(node, "b", busy, 7484 * MIB)
    if not is_privileged:
        parent.fail(codes.NO_PERMISSION, "nvmlDeviceGetMemoryInfo_v2")
    scrape = Stepper(node, gpu=nvml).scrape
    assert scrape.by("pod", HELD, gpu_uuid=busy.uuid) == {"a": 2296 * MIB, "b": 7484 * MIB}
    assert len(scrape.series(HELD)) == 2
    assert scrape.by("gpu_uuid", REST) == {busy.uuid: 26 * MIB, idle.uuid: 9 * MIB}
    totals = {busy.uuid: 40 * GIB, idle.uuid: 10 * GIB}
    totals |= {parent.uuid: 80 * GIB} if is_privileged else {}
    assert scrape.by("gpu_uuid", "gpu_memory_total_bytes") == totals
    assert scrape.by("gpu_uuid", "gpu_info", parent_uuid=parent.uuid).keys() == {
        busy.uuid,
        idle.uuid,
    }
    assert not scrape.series("gpu_utilization_ratio")
    assert scrape.value("source_errors_total", source="gpu") == 0


def test_compute_instances_share_one_remainder(node, nvml):
    parent = nvml.add_gpu()
    left, right = parent.add_mig(1), parent.add_mig(1)
    serve(node, "a", left, 2 * GIB)
    serve(node, "b", right, 3 * GIB)
    right.set(processes=left.processes | right.processes)  # One PID is listed on both.
    for device in (left, right):
        device.set(used=5 * GIB + 20 * MIB)
    scrape = Stepper(node, gpu=nvml).scrape
    assert scrape.by("pod", HELD) == {"a": 2 * GIB, "b": 3 * GIB}
    assert scrape.total(REST) == 20 * MIB


def test_unified_memory_has_process_figures_only(node, nvml):
    gpu = nvml.add_gpu(model="NVIDIA GB10", utilization=50)
    gpu.fail(codes.NOT_SUPPORTED, "nvmlDeviceGetMemoryInfo_v2")
    serve(node, "vllm", gpu, 9 * GIB)
    scrape = Stepper(node, gpu=nvml).scrape
    assert scrape.value(HELD) == 9 * GIB
    assert "swaplens_gpu_memory" not in scrape.text
    assert scrape.value("source_up", source="gpu") == 1


def test_an_old_driver_is_asked_in_its_own_terms(node, nvml):
    serve(node, "vllm", nvml.add_gpu(), 9 * GIB)
    for call in ("MemoryInfo_v2", "ComputeRunningProcesses_v3", "MigMode"):
        nvml.fail(codes.NO_FUNCTION, f"nvmlDeviceGet{call}")
    scrape = Stepper(node, gpu=nvml).scrape
    assert scrape.value(HELD) == 9 * GIB
    assert scrape.value("gpu_memory_used_bytes") == 9 * GIB + 512 * MIB
    assert scrape.value("gpu_memory_reserved_bytes") is None


def test_a_process_without_a_figure_is_not_zero(node, nvml):
    serve(node, "vllm", nvml.add_gpu(idle=4 * GIB), codes.NO_FIGURE)
    scrape = Stepper(node, gpu=nvml).scrape
    assert (scrape.value(HELD), scrape.value(REST)) == (None, 4 * GIB)


def test_the_remainder_is_never_negative(node, nvml):
    gpu = nvml.add_gpu()
    serve(node, "vllm", gpu, 2 * GIB)
    gpu.set(used=GIB)
    assert Stepper(node, gpu=nvml).scrape.value(REST) == 0


def test_a_failing_call_costs_one_figure_of_one_device(node, nvml, said):
    sick, well = nvml.add_gpu(utilization=20), nvml.add_gpu(utilization=30)
    serve(node, "a", sick, GIB)
    sick.fail(codes.UNKNOWN, "nvmlDeviceGetUtilizationRates")
    agent = Stepper(node, gpu=nvml)
    scrape = polled(agent, nvml)
    assert scrape.by("gpu_uuid", "gpu_utilization_ratio") == {well.uuid: 0.3}
    assert scrape.value(HELD) == scrape.value("gpu_memory_used_bytes", gpu_uuid=sick.uuid) == GIB
    assert scrape.value("source_up", source="gpu") == 1
    assert scrape.value("source_errors_total", source="gpu") == 2
    assert said() == ["gpu: GPU 0: Unknown Error"]


def test_a_lost_gpu_keeps_only_its_xid(node, nvml):
    lost, well = nvml.add_gpu(), nvml.add_gpu()
    serve(node, "a", lost, GIB)
    serve(node, "b", well, 2 * GIB)
    agent = Stepper(node, gpu=nvml)
    lost.fail(codes.LOST)
    node.log(lost.xid_line(79))
    scrape = polled(agent, nvml)
    assert scrape.by("pod", HELD) == {"b": 2 * GIB}
    left = {s.name: s.value for s in scrape.samples if s.labels.get("gpu_uuid") == lost.uuid}
    assert left == {
        "swaplens_gpu_info": 1,
        "swaplens_gpu_xid_errors_total": 1,
        "swaplens_gpu_last_xid": 79,
    }
    assert scrape.value("source_up", source="gpu") == 1
    well.fail(codes.LOST)
    assert polled(agent, nvml).value("source_up", source="gpu") == 0


@pytest.mark.parametrize(
    ("code", "function", "problem"),
    [
        (codes.DRIVER_NOT_LOADED, "nvmlInitWithFlags", "NVML does not start: Driver Not Loaded"),
        (codes.LOST, "nvmlDeviceGetHandleByIndex_v2", "GPU 0: GPU is lost"),
        (codes.CRASH, "nvmlDeviceGetUUID", "NVML's process ended with status -9"),
    ],
)
def test_readings_vanish_with_the_driver_and_come_back(node, nvml, said, code, function, problem):
    serve(node, "vllm", nvml.add_gpu(), GIB)
    agent = Stepper(node, gpu=nvml)
    nvml.fail(code, function)
    for _ in range(2):
        scrape = polled(agent, nvml)
        left = {sample.name for sample in scrape.samples if "gpu_uuid" in sample.labels}
        assert left == {"swaplens_gpu_info", "swaplens_gpu_xid_errors_total"}
        assert scrape.value("source_up", source="gpu") == 0
    assert agent.published.records.of(GpuRecord).problem == problem
    nvml.mend()
    scrape = polled(agent, nvml)
    assert (scrape.value(HELD), scrape.value("source_up", source="gpu")) == (GIB, 1)
    assert said() == [f"gpu: {problem}", "gpu: working again"]


def test_a_library_that_sees_no_device_is_down(node, nvml):
    assert Stepper(node, gpu=nvml).scrape.value("source_up", source="gpu") == 0


@pytest.mark.parametrize("below", ["", "/container", "/init.scope/worker"])
@pytest.mark.parametrize("only", [{"proc": False}, {"procs": False}])
def test_either_file_ties_a_process_to_its_container(node, nvml, only, below):
    pod = node.add_pod("vllm", proxy={}, server=SERVER)
    start_process(pod["proxy"], **only)
    nvml.add_gpu().run(start_process(pod["server"], below=below, **only), GIB)
    assert Stepper(node, gpu=nvml).scrape.by("container", HELD) == {"server": GIB}


def test_a_sub_cgroup_cannot_pass_for_another_container(node, nvml):
    other, nesting = node.add_pod("other")["server"], node.add_pod("nesting")["server"]
    nvml.add_gpu().run(start_process(nesting, below=f"/docker/{other.id}"), GIB)
    assert Stepper(node, gpu=nvml).scrape.by("pod", HELD) == {"nesting": GIB}


def test_a_reused_pid_goes_to_its_new_container(node, nvml):
    gpu = nvml.add_gpu()
    old = serve(node, "old", gpu, GIB)
    agent = Stepper(node, gpu=nvml)
    old.pod.delete()
    node.next_pid -= 1
    serve(node, "new", gpu, 2 * GIB)
    assert len(gpu.processes) == 1
    assert polled(agent, nvml).by("pod", HELD) == {"new": 2 * GIB}


def test_without_host_pids_no_container_has_a_series(node, nvml, said):
    own = node.add_pod("swaplens")["server"]
    start_process(own)
    container = serve(node, "vllm", nvml.add_gpu(), 9 * GIB)
    write(container.cgroup.folder / "cgroup.procs", "0\n0\n")
    agent = Stepper(node, gpu=nvml)
    scrape = polled(agent, nvml)
    assert (scrape.series(HELD), scrape.value(REST)) == ([], 9 * GIB)
    assert agent.published.records.of(GpuRecord).sees_host_pids is False
    (line,) = said()
    assert "hostPID" in line


def test_the_peak_lasts_two_minutes(node, nvml):
    gpu = nvml.add_gpu(idle=70 * GIB)
    agent = Stepper(node, gpu=nvml)
    gpu.set(idle=10 * GIB)
    assert polled(agent, nvml, 115).value("gpu_memory_peak_bytes") == 70 * GIB
    assert polled(agent, nvml, 10).value("gpu_memory_peak_bytes") == 10 * GIB


def test_each_xid_counts_once_whoever_tells_it(node, nvml):
    gpu, other = nvml.add_gpu(), nvml.add_gpu()
    agent = Stepper(node, gpu=nvml)

    def xids():
        scrape = polled(agent, nvml)
        assert scrape.value("gpu_xid_errors_total", gpu_uuid=other.uuid) == 0
        return scrape.value("gpu_xid_errors_total", gpu_uuid=gpu.uuid), scrape.value("gpu_last_xid")

    assert xids() == (0, None)
    gpu.raise_xid_in_next_poll(119)
    assert xids() == (1, 119)
    node.log(gpu.xid_line(119))
    assert xids() == (1, 119)
    node.log(gpu.xid_line(31), gpu.xid_line(43).replace("):", " GPU-I:02 GPU-CI:00):"))
    assert xids() == (3, 43)
    node.log(gpu.xid_line(48))
    gpu.raise_xid_in_next_poll(48)
    assert xids() == (4, 48)
    node.log(gpu.xid_line(79), priority=12)  # A process wrote this one.
    assert xids() == (4, 48)


def test_the_fault_that_takes_nvml_down_is_named(node, nvml):
    gpu = nvml.add_gpu()
    agent = Stepper(node, gpu=nvml)
    nvml.fail(codes.UNKNOWN, "nvmlInitWithFlags")
    polled(agent, nvml)
    node.log(gpu.xid_line(79), gpu.xid_line(154))
    scrape = agent.tick(2).scrape  # With no new answer, as when the child is stuck.
    assert (scrape.value("gpu_xid_errors_total"), scrape.value("gpu_last_xid")) == (2, 79)


@pytest.mark.parametrize("is_only_lost", [False, True])
def test_a_gpu_that_nvml_has_never_named_has_its_xids(node, nvml, is_only_lost):
    gpu, _ = nvml.add_gpu(), nvml.add_gpu()
    if is_only_lost:
        gpu.fail(codes.LOST, "nvmlDeviceGetHandleByIndex_v2")
    else:
        nvml.fail(codes.UNKNOWN, "nvmlInitWithFlags")
    node.log(gpu.xid_line(79), gpu.xid_line(154))
    agent = Stepper(node, gpu=nvml)
    assert agent.scrape.value("gpu_xid_errors_total", gpu_uuid="PCI:0000:1a:00") == 2
    assert agent.scrape.by("gpu_uuid", "gpu_last_xid") == {"PCI:0000:1a:00": 79}
    nvml.mend()
    gpu.mend()
    scrape = polled(agent, nvml)
    assert scrape.by("gpu_uuid", "gpu_last_xid") == {gpu.uuid: 79}
    assert scrape.total("gpu_xid_errors_total") == 2


def test_an_xid_shows_a_gpu_where_there_is_no_library(node):
    answer = NvmlAnswer(problem="no library", has_library=False)
    source = SimpleNamespace(nvml_answer=lambda: answer, expect_gpu=lambda _: None)
    agent = Stepper(node, gpu=source)
    assert agent.scrape.value("source_up", source="gpu") is None
    node.log("NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.")
    scrape = agent.tick().scrape
    assert (scrape.value("gpu_last_xid"), scrape.value("source_up", source="gpu")) == (79, 0)


@pytest.mark.parametrize("processes", [2, 3])
def test_a_process_list_in_another_layout_is_reported(node, nvml, said, processes):
    nvml.upgrade("535.54.03")
    gpu = nvml.add_gpu()
    for number in range(processes):
        serve(node, f"pod-{number}", gpu, GIB)
    scrape = Stepper(node, gpu=nvml).scrape
    assert (scrape.by("pod", HELD), scrape.value(REST)) == ({}, processes * GIB)
    assert "another layout" in said()[0]


def test_a_driver_upgrade_is_told_from_other_failures(node, nvml):
    nvml.add_gpu()
    for code, is_mismatch in ((codes.DRIVER_NOT_LOADED, False), (codes.VERSION_MISMATCH, True)):
        nvml.fail(code, "nvmlInitWithFlags")
        nvml.poll()
        record = Stepper(node, gpu=nvml).published.records.of(GpuRecord)
        assert record.has_version_mismatch is is_mismatch


def test_the_answer_keeps_the_form_that_captures_hold():
    stored = (
        b'{"problem":"p","has_library":false,"has_version_mismatch":true,"driver":"590","devices":'
        b'[{"uuid":"MIG-1","model":"H100","bus":"0000:1a:00","parent_uuid":"GPU-1","instance":2,'
        b'"used":3,"total":4,"reserved":5,"utilization":0.5,"processes":{"6":7}}],'
        b'"faults":["f"],"xids":[["GPU-1",79]]}'
    )
    assert msgspec.json.encode(msgspec.json.decode(stored, type=NvmlAnswer)) == stored
    bare = msgspec.json.decode(b'{"devices":[{"uuid":"GPU-1"}]}', type=NvmlAnswer)
    assert (bare.has_library, bare.problem, bare.devices[0].used) == (True, "", None)


def test_without_the_log_no_xid_is_not_zero(node, nvml):
    gpu = nvml.add_gpu()
    agent = Stepper(node, gpu=nvml, kernel_log=False)
    assert agent.scrape.value("gpu_xid_errors_total") is None
    gpu.raise_xid_in_next_poll(119, 120)
    assert polled(agent, nvml).value("gpu_xid_errors_total") == 2


def test_an_incident_has_the_vram_from_before_the_kill(node, nvml):
    gpu = nvml.add_gpu(utilization=90)
    victim = serve(node, "victim", gpu, 20 * GIB)
    (pid,) = gpu.processes
    serve(node, "neighbour", gpu, 5 * GIB)
    plain = node.add_pod("plain")["server"]
    agent = Stepper(node, gpu=nvml)
    gpu.set(utilization=3)
    gpu.run(pid, 21 * GIB)
    polled(agent, nvml)
    agent.tick(2)
    for container in (victim, plain):
        container.kill(at=agent.now.wall + 0.5)
    gpu.set(utilization=50)
    gpu.run(pid, GIB)  # It is on its way out.
    nvml.poll()
    assert {each["pod"]: each["gpus"] for each in agent.tick(2).incidents} == {
        "victim": [{"gpu_uuid": gpu.uuid, "memory_bytes": 21 * GIB, "utilization_ratio": 0.03}],
        "plain": [],
    }


def test_an_incident_leaves_out_a_reading_from_long_ago(node, nvml):
    victim = serve(node, "victim", nvml.add_gpu(), GIB)
    agent = Stepper(node, gpu=nvml)
    nvml.fail(codes.DRIVER_NOT_LOADED)
    polled(agent, nvml)
    agent.tick(20)
    victim.kill(at=agent.now.wall + 0.5)
    assert agent.tick(2).incidents[0]["gpus"] == []


@without_own_nvml
class TestWithoutTheLibrary:
    @pytest.fixture
    def nvml(self, tmp_path):
        return StandIn(tmp_path / "nvml", installed=False)

    @pytest.mark.parametrize(
        ("vendor", "kind", "up"),
        [
            ("0x10de", "0x030200", 0),
            ("0x10de", "0x030000", 0),
            ("0x10de", "0x060400", None),  # A bridge of NVIDIA's.
            ("0x1a03", "0x030000", None),  # The management controller's VGA.
        ],
    )
    def test_only_an_nvidia_display_device_is_a_gpu(self, node, nvml, said, vendor, kind, up):
        write(node.root / "sys/bus/pci/devices/0000:3b:00.0/vendor", f"{vendor}\n")
        write(node.root / "sys/bus/pci/devices/0000:3b:00.0/class", f"{kind}\n")
        agent = Stepper(node, gpu=nvml)
        node.add_pod("web")
        assert polled(agent, nvml).value("source_up", source="gpu") == up
        assert agent.published.records.of(GpuRecord).is_present == (up == 0)
        (line,) = said()
        assert ("libnvidia-ml.so.1" if up == 0 else "no NVIDIA GPU") in line

    def test_a_pod_that_requests_a_gpu_makes_it_a_fault(self, node, nvml):
        agent = Stepper(node, gpu=nvml)
        assert 'source="gpu"' not in agent.scrape.text
        node.add_pod("vllm", server=SERVER)
        assert agent.tick(2).scrape.value("source_up", source="gpu") == 0
