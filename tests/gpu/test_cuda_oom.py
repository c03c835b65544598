"""From a container's last lines to a `cuda_oom` incident."""

import gzip
import json

import pytest
from msgspec import structs

from swaplens.api.incidents import incident_page
from swaplens.gpu.allocation_errors import find_error
from swaplens.gpu.cuda_oom import TAIL_BYTES, CudaOoms
from swaplens.model.identity.pods import Termination
from tests.support.agent import Stepper, store_in
from tests.support.fake_node import GIB, MIB, rfc3339, write
from tests.support.nvml import StandIn, start_process
from tests.support.programs import eventually, swaplens

TORCH = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 512.00 MiB. GPU 0 has a total"
    " capacity of 79.25 GiB of which 20.50 MiB is free. Process 7 has 9.00 GiB memory in use."
)
SIZES = {
    TORCH: ("PyTorch", 512 * MIB, 20.5 * MIB, 79.25 * GIB),
    "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB (GPU 0; 15.75 GiB total capacity;"
    " 14.00 GiB already allocated; 0 bytes free; 14.50 GiB reserved in total by PyTorch)": (
        *("PyTorch", 2 * GIB, 0, 15.75 * GIB),
    ),
    "torch.OutOfMemoryError: CUDA out of memory": ("PyTorch", None, None, None),
    "ValueError: Free memory on device cuda:0 (19.5/22.25 GiB) on startup is less than desired GPU"
    " memory utilization (0.9, 20.0 GiB).": ("vLLM", 20 * GIB, 19.5 * GIB, 22.25 * GIB),
    "ValueError: To serve at least one request with the model's max seq len (131072), (16.00 GiB KV"
    " cache is needed, which is larger than the available KV cache memory (3.50 GiB).": (
        *("vLLM", 16 * GIB, 3.5 * GIB, None),
    ),
    "ValueError: No available memory for the cache blocks.": ("vLLM", None, None, None),
    "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 4096.00 MiB on device 0: cudaMalloc"
    " failed: out of memory": ("llama.cpp", 4 * GIB, None, None),
    "RuntimeError: CUDA error: out of memory": ("CUDA", None, None, None),
}
END = Termination("id", "Error", exit_code=1, time=1000, started=100)


def logged(at, *lines):
    return "".join(f"{rfc3339(at)[:-1]}.000123456Z stderr F {line}\n" for line in lines)


@pytest.mark.parametrize("line", SIZES)
def test_the_sizes_in_each_librarys_error(line):
    error = find_error([logged(999, "Traceback:", line, "Bye").encode()], END)
    assert (error.library, error.requested, error.free, error.total) == SIZES[line]


@pytest.mark.parametrize(
    ("log", "end", "is_cause"),
    [
        (logged(500, TORCH), {}, False),  # It lived on.
        (logged(990, TORCH), {"started": 995}, False),  # Of the run before.
        (logged(1010, TORCH), {}, False),  # Of the run after.
        (logged(999, TORCH), {"exit_code": 0}, False),
        (logged(999, TORCH), {"exit_code": 143}, False),
        (logged(999, TORCH, "vllm.v1.engine.exceptions.EngineDeadError"), {"exit_code": 0}, True),
        (logged(999, "DefaultCPUAllocator: not enough memory"), {}, False),
    ],
)
def test_only_the_error_that_ended_the_run_counts(log, end, is_cause):
    assert bool(find_error([log.encode()], structs.replace(END, **end))) == is_cause


def fail(container, *lines):
    log = logged(container.pod.node.clock() + 1, *lines)
    write(container.pod.logs / f"{container.name}/{container.runs - 1}.log", log)
    container.end("Error", exit_code=1, at=container.pod.node.clock() + 1)


def incidents(agent):
    eventually(lambda: not agent.tick(step=0.01).published.records.of(CudaOoms).is_reading)
    return incident_page(agent.published, None).incidents


def test_without_a_gpu_the_holders_are_unknown_and_a_restart_adds_nothing(node, tmp_path):
    server = node.add_pod("vllm")["server"]
    agent = Stepper(node, store=store_in(tmp_path))
    fail(server, TORCH)
    (incident,) = incidents(agent)
    assert (incident.cause, incident.subject) == ("cuda_oom", "default/vllm/server")
    assert (incident.cuda.requested_bytes, incident.cuda.holders) == (512 * MIB, ())
    assert "Who held the GPU's memory is unknown" in incident.advice
    server.start()
    assert incidents(Stepper(node, store=store_in(tmp_path))) == (incident,)


@pytest.mark.parametrize("is_mounted", [True, False])
def test_dockers_linked_log_is_read_or_said_to_be_unseen(node, is_mounted):
    server, ended = node.add_pod("vllm")["server"], node.clock() + 1
    target = f"var/lib/docker/containers/{'ab' * 32}/{'ab' * 32}-json.log"
    if is_mounted:
        line = {"log": f"{TORCH}\n", "stream": "stderr", "time": rfc3339(ended)}
        write(node.root / target, json.dumps(line, separators=(",", ":")) + "\n")
    (link := server.pod.logs / "server/0.log").unlink(missing_ok=True)
    link.symlink_to(f"/{target}")
    server.end("Error", exit_code=1, at=ended)
    agent = Stepper(node)
    assert [each.cuda.requested_bytes for each in incidents(agent)] == [512 * MIB] * is_mounted
    node.add_pod("later")["server"].end("Error", exit_code=1)
    incidents(agent)  # A search that succeeds does not make up for the one that failed.
    assert ("cuda_oom" not in agent.tick(step=10).page["unseen"]) == is_mounted


def test_a_neighbour_that_held_less_than_was_lacking_is_no_culprit(node, tmp_path):
    nvml = StandIn(tmp_path / "nvml")
    monitor, server = (node.add_pod(name)["server"] for name in ("monitor", "vllm"))
    for gpu in (nvml.add_gpu(), nvml.add_gpu()):  # What it holds of two GPUs does not add up.
        gpu.run(start_process(monitor), 300 * MIB)
        gpu.run(start_process(server), 70 * GIB)
    agent = Stepper(node, gpu=nvml).tick(3)
    fail(server, TORCH)
    (incident,) = incidents(agent)
    assert (incident.culprits, incident.culprits_sought) == ((), True)
    assert "monitor" not in incident.advice


def test_the_holders_are_those_of_its_own_gpu(node, tmp_path):
    nvml = StandIn(tmp_path / "nvml")
    shared, other = nvml.add_gpu(), nvml.add_gpu()
    servers = {name: node.add_pod(name)["server"] for name in ("vllm", "notebook", "elsewhere")}
    for gpu, server, held in zip(
        (shared, shared, other), servers.values(), (9, 60, 70), strict=True
    ):
        gpu.run(start_process(server), held * GIB)
    servers["notebook"].cgroup.set(usage=2 * GIB)
    agent = Stepper(node, gpu=nvml).tick(3)
    fail(servers["vllm"], TORCH)
    (incident,) = incidents(agent)
    held = [(each.pod, each.memory_bytes) for each in incident.cuda.holders if each.pod]
    assert held == [("notebook", 60 * GIB), ("vllm", 9 * GIB)]
    named = [(each.pod, each.vram_bytes, each.usage_bytes) for each in incident.culprits]
    assert named == [("notebook", 60 * GIB, 2 * GIB)]
    assert incident.advice.startswith("default/notebook held 60 GiB of the same GPU")


def test_only_the_tail_is_read(node):
    fail(node.add_pod("chatty")["server"], TORCH, "x" * TAIL_BYTES)
    assert incidents(Stepper(node)) == ()


def test_a_capture_has_the_sizes_and_no_text(node, tmp_path):
    fail(node.add_pod("vllm")["server"], "hunter2", f"{TORCH} hunter2")
    swaplens("capture", *node.flags, "--duration", "3s", "-o", tmp_path / "capture")
    content = gzip.decompress((tmp_path / "capture").read_bytes())
    assert f'"requested":{512 * MIB}'.encode() in content
    assert not [text for text in (b"hunter2", b"Tried to") if text in content]
