"""The real commands on a node with the stand-in library, and on a real GPU where there is one."""

import ctypes
import os
import shutil
import signal
import subprocess
import tarfile
import uuid

import pytest

from tests.support import nvml as codes
from tests.support.agent import Scrape, serving
from tests.support.fake_node import GIB, MIB, FakeNode, write
from tests.support.nvml import StandIn, is_running, start_process, without_own_nvml
from tests.support.programs import eventually, swaplens

HELD = "container_gpu_memory_bytes"


@pytest.fixture
def node(tmp_path):
    node = FakeNode(tmp_path / "root")
    node.add_pod("vllm")
    return node


@pytest.fixture
def nvml(tmp_path, node):
    nvml = StandIn(tmp_path / "nvml")
    nvml.add_gpu(utilization=75).run(start_process(node.pods[0]["server"]), 20 * GIB)
    return nvml


def metrics(*flags, **options):
    done = swaplens("metrics", *flags, **options)
    assert done.returncode == 0, done.stderr
    return Scrape(done.stdout)


def test_metrics_includes_gpus_and_leaves_no_child(node, nvml):
    assert metrics(*node.flags, env=nvml.env).by("pod", HELD) == {"vllm": 20 * GIB}
    assert not is_running(nvml.calls("init")[0])


def test_metrics_gives_up_on_a_hung_driver(node, nvml):
    nvml.fail(codes.HANG, "nvmlInitWithFlags")
    scrape = metrics(*node.flags, env=nvml.env)
    assert scrape.value("source_up", source="gpu") == 0
    assert scrape.value("container_memory_usage_bytes", pod="vllm") == MIB
    assert not any(map(is_running, nvml.calls("init")))


def test_no_gpu_leaves_nvml_alone(node, nvml):
    assert 'source="gpu"' not in metrics(*node.flags, "--no-gpu", env=nvml.env).text
    assert not nvml.calls("init")


@without_own_nvml
def test_a_node_without_a_gpu_logs_one_line(node):
    done = swaplens("metrics", *node.flags)
    (line,) = done.stderr.splitlines()
    assert line.startswith("swaplens: gpu: this node has no NVIDIA GPU")
    assert "libnvidia-ml.so.1: cannot open" in line
    assert 'source="gpu"' not in done.stdout


@pytest.mark.parametrize("is_hung", [False, True])
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_child_ends_with_the_agent(tmp_path, node, nvml, ending, is_hung):
    if is_hung:
        nvml.fail(codes.HANG, "nvmlDeviceGetUUID")
    with serving(tmp_path / "agent", *node.flags, env=nvml.env) as agent:
        (child,) = set(eventually(lambda: nvml.calls("init")))
        assert agent.scrape.value("container_memory_usage_bytes", pod="vllm") == MIB
        agent.process.send_signal(ending)
        assert agent.process.wait(30) == (0 if ending == signal.SIGTERM else -ending)
        eventually(lambda: not is_running(child))


def test_a_recording_replays_without_the_library_or_the_node(tmp_path, node, nvml):
    (gpu,), archive = nvml.devices, tmp_path / "node.tar.gz"
    gpu.run(start_process(node.add_pod("crun")["server"], proc=False, below="/container"), GIB)
    node.log(gpu.xid_line(31), "NVRM: something else")
    done = swaplens("capture", *node.flags, "--duration", "1s", "-o", archive, env=nvml.env)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(node.root)

    scrape = metrics("--recording", archive)
    assert scrape.by("pod", HELD, gpu_uuid=gpu.uuid) == {"vllm": 20 * GIB, "crun": GIB}
    assert scrape.value("gpu_utilization_ratio") == 0.75
    assert (scrape.value("gpu_xid_errors_total"), scrape.value("gpu_last_xid")) == (1, 31)
    assert scrape.value("source_up", source="gpu") == 1
    with tarfile.open(archive) as tar:
        content = b"".join(tar.extractfile(entry).read() for entry in tar)
    assert content.count(b'"nvml":') == len(nvml.calls("init"))
    assert b"something else" not in content


def nvidia_smi(query, gpu_uuid):
    command = ["nvidia-smi", f"--id={gpu_uuid}", query, "--format=csv,noheader,nounits"]
    lines = subprocess.check_output(command, text=True, timeout=60).splitlines()
    return [line.split(", ") for line in lines]


@pytest.fixture
def cuda():
    """Calls into CUDA's driver, with a context on the first GPU."""
    if not shutil.which("nvidia-smi"):
        pytest.skip("this needs an NVIDIA GPU")
    library = ctypes.CDLL("libcuda.so.1")

    def call(name, *arguments):
        assert getattr(library, name)(*arguments) == 0, name

    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    yield call
    call("cuDevicePrimaryCtxRelease_v2", 0)


def test_a_real_gpu_agrees_with_an_allocation_and_nvidia_smi(node, cuda):
    """Needs a whole GPU on which nothing else allocates meanwhile."""
    raw = ctypes.create_string_buffer(16)
    cuda("cuDeviceGetUuid", raw, 0)
    gpu_uuid = f"GPU-{uuid.UUID(bytes=raw.raw)}"
    write(node.pods[0]["server"].cgroup.folder / "cgroup.procs", f"{os.getpid()}\n")
    before = metrics(*node.flags)
    cuda("cuMemAlloc_v2", ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(GIB))
    after = metrics(*node.flags)

    def about(mebibytes):
        return pytest.approx(int(mebibytes) * MIB, abs=4 * MIB)

    def growth(name):
        return after.value(name, gpu_uuid=gpu_uuid) - before.value(name, gpu_uuid=gpu_uuid)

    ((used, total),) = nvidia_smi("--query-gpu=memory.used,memory.total", gpu_uuid)
    assert after.value("gpu_memory_used_bytes", gpu_uuid=gpu_uuid) == about(used)
    assert after.value("gpu_memory_total_bytes", gpu_uuid=gpu_uuid) == about(total)
    assert growth("gpu_memory_used_bytes") == about(1024)

    processes = dict(nvidia_smi("--query-compute-apps=pid,used_memory", gpu_uuid))
    if str(os.getpid()) not in processes:
        pytest.skip("the device's figures agree, but the driver does not show this PID namespace")
    assert after.value(HELD, pod="vllm", gpu_uuid=gpu_uuid) == about(processes[str(os.getpid())])
    assert growth(HELD) == about(1024)
