"""What reading 8 GPUs costs the agent and its NVML child, with the stand-in library.

Run as `python -m benchmarks.gpu`. The agents run side by side, and nothing scrapes them.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.processes import cpu_seconds
from tests.support import nvml as codes
from tests.support.agent import serving
from tests.support.fake_node import GIB, MIB, FakeNode
from tests.support.nvml import StandIn, start_process
from tests.support.programs import eventually


def resident(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    sizes = {w[0]: int(w[1]) / 1024 for w in map(str.split, lines) if w[-1] == "kB"}
    return f"{sizes['VmRSS:']:.1f} MiB resident, {sizes['RssAnon:']:.1f} of it anonymous"


def measure(pids, seconds):
    before = {label: cpu_seconds(pid) for label, pid in pids.items()}
    time.sleep(seconds)
    for label, pid in pids.items():
        used = (cpu_seconds(pid) - before[label]) * 15_000 / seconds
        print(f"{label}: {used:.1f} ms of CPU in 15 s, {resident(pid)}")


def hang(agent, nvml):
    """Hang the driver just after a poll, which is the worst moment."""
    polls = len(nvml.calls("shutdown"))
    eventually(lambda: len(nvml.calls("shutdown")) > polls)
    nvml.fail(codes.HANG, "nvmlInitWithFlags")
    began = time.monotonic()
    eventually(lambda: not agent.scrape.series("gpu_memory_used_bytes"), 60, 0.2)
    print(f"hung driver: VRAM series gone after {time.monotonic() - began:.1f} s")
    polls = len(nvml.calls("init"))
    eventually(lambda: len(nvml.calls("init")) > polls)
    began = time.monotonic()
    agent.process.terminate()
    agent.process.wait()
    print(f"hung driver: exit {time.monotonic() - began:.2f} s after SIGTERM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--processes", type=int, default=4, help="on each GPU, a pod each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        node, nvml = FakeNode(folder / "root"), StandIn(folder / "nvml")
        for index in range(8):
            gpu = nvml.add_gpu(idle=8 * MIB)
            for share in range(options.processes):
                gpu.run(start_process(node.add_pod(f"vllm-{index}-{share}")["server"]), GIB)
        on = stack.enter_context(serving(folder / "on", *node.flags, env=nvml.env))
        off = stack.enter_context(serving(folder / "off", *node.flags, "--no-gpu"))
        bare = stack.enter_context(serving(folder / "bare", *node.flags))
        for agent, held in ((on, 8 * options.processes * GIB), (off, 0), (bare, 0)):
            assert agent.scrape.total("container_gpu_memory_bytes") == held
        pids = {
            "agent with --no-gpu": off.process.pid,
            "agent on a node without a GPU": bare.process.pid,
            "agent with 8 GPUs": on.process.pid,
            "its child": nvml.calls("init")[-1],
        }
        measure(pids, options.seconds)
        hang(on, nvml)


if __name__ == "__main__":
    main()
