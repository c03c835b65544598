"""Builds the stand-in libnvidia-ml and says what it answers.

    nvml = StandIn(tmp_path / "nvml")
    gpu = nvml.add_gpu(utilization=80)
    gpu.run(start_process(pod["server"]), 20 * GIB)
    with serving(tmp_path / "agent", *node.flags, env=nvml.env): ...

A sampler in the test's own process takes `Stepper(node, gpu=nvml)`, and sees a change after
`nvml.poll()`.
"""

import functools
import os
import shutil
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from swaplens.gpu.nvml import Nvml, Pace
from tests.support.fake_node import GIB, MIB, write
from tests.support.programs import require

NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED, NO_FUNCTION, LOST, UNKNOWN = 3, 4, 9, 13, 15, 999
VERSION_MISMATCH = 18
HANG, CRASH = -1, -2
NO_FIGURE = 2**64 - 1  # As a process's size.
LIBRARY = "libnvidia-ml.so.1"

without_own_nvml = pytest.mark.skipif(
    bool(shutil.which("nvidia-smi")), reason="this machine's own NVML would load"
)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@functools.cache
def compiled():
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(__file__).with_name("nvml_standin.c"), Path(folder, LIBRARY)
        flags = ["-shared", "-fPIC", "-Wall", "-Werror"]
        subprocess.run([require("cc"), *flags, "-o", output, source], check=True)
        return output.read_bytes()


def start_process(container, proc=True, procs=True, below=""):
    """Give a `FakeContainer` a process, in proc and in cgroup.procs, and return its PID."""
    node, cgroup = container.pod.node, container.cgroup
    pid = node.next_pid = node.next_pid + 1
    if proc:
        # As read from a container with a cgroup namespace of its own.
        path = "/../../" + "/".join(cgroup.path.split("/")[-2:])
        write(node.root / f"proc/{pid}/cgroup", f"0::{path}{below}\n")
    if procs:
        listing = Path(f"{cgroup.folder}{below}/cgroup.procs")
        write(listing, f"{listing.read_text() if listing.exists() else ''}{pid}\n")
    return pid


class _Part:
    def fail(self, code, function="*"):
        self.failures[function] = code
        self.save()

    def mend(self):
        self.failures.clear()
        self.save()

    def failure_lines(self):
        return [f"fail {function} {code}" for function, code in self.failures.items()]


class FakeGpu(_Part):
    """`used` is `idle` plus its processes, unless it is set."""

    def __init__(self, nvml, parent, instance, total, reserved, idle, utilization, model):
        self.nvml, self.save, self.index = nvml, nvml.save, len(nvml.devices)
        self.uuid = f"{'MIG' if parent else 'GPU'}-{uuid.UUID(int=self.index + 1)}"
        self.parent, self.instance, self.bus = parent, instance, 0x1A + self.index
        self.total, self.reserved, self.idle, self.used = total, reserved, idle, None
        self.utilization, self.model = utilization, model
        self.processes, self.failures = {}, {}
        nvml.devices.append(self)
        self.save()

    def set(self, **values):
        vars(self).update(values)
        self.save()

    def run(self, pid, size, kinds=("Compute",)):
        """`kinds` are the lists that show the process: Compute, Graphics or MPSCompute."""
        self.set(processes=self.processes | {pid: (size, kinds)})

    def end(self, pid):
        del self.processes[pid]
        self.save()

    def add_mig(self, instance, total=10 * GIB, idle=9 * MIB):
        return FakeGpu(self.nvml, self, instance, total, 0, idle, 0, f"{self.model} MIG 1g.10gb")

    def xid_line(self, number):
        """What the driver writes to the kernel log."""
        return f"NVRM: Xid (PCI:0000:{self.bus:02x}:00): {number}, pid=7, name=python3, Ch 00000008"

    def raise_xid_in_next_poll(self, *numbers):
        self.nvml.replace("events", [f"{self.index} {number}" for number in numbers])

    def _held(self):
        sizes = (size for size, _ in self.processes.values() if size != NO_FIGURE)
        parts = (device._held() for device in self.nvml.devices if device.parent is self)
        return self.idle + sum(sizes) + sum(parts)

    def lines(self):
        parent = self.parent.index if self.parent else -1
        used = self._held() if self.used is None else self.used
        place = f"{self.uuid} {parent} {self.instance} {self.bus}"
        yield f"device {place} {self.total} {self.reserved} {used} {self.utilization} {self.model}"
        for pid, (size, kinds) in self.processes.items():
            yield from (f"process {kind} {pid} {size}" for kind in kinds)
        yield from self.failure_lines()


class StandIn(_Part):
    def __init__(self, folder, installed=True):
        self.folder, self.driver, self.devices, self.failures = folder, "590.48.01", [], {}
        self.variables = {"LD_LIBRARY_PATH": str(folder), "NVML_STANDIN": str(folder)}
        self._answer = None
        write(folder / "journal", "")
        self.save()
        if installed:
            self.install()

    @property
    def env(self):
        return os.environ | self.variables

    def install(self):
        (self.folder / "draft").write_bytes(compiled())
        (self.folder / "draft").replace(self.folder / LIBRARY)

    def add_gpu(
        self, total=80 * GIB, reserved=512 * MIB, idle=0, utilization=0, model="NVIDIA H100 PCIe"
    ):
        return FakeGpu(self, None, 0, total, reserved, idle, utilization, model)

    def upgrade(self, driver):
        self.driver = driver
        self.save()

    def save(self):
        devices = (line for device in self.devices for line in device.lines())
        self.replace("state", [f"driver {self.driver}", *self.failure_lines(), *devices])

    def replace(self, name, lines):
        (self.folder / "draft").write_text("".join(f"{line}\n" for line in lines))
        (self.folder / "draft").replace(self.folder / name)

    def calls(self, name):
        """The PID of each caller of "init" or "shutdown", in order."""
        lines = (self.folder / "journal").read_text().splitlines()
        return [int(line.split()[1]) for line in lines if line.startswith(name)]

    @contextmanager
    def supervised(self, **pace):
        """The agent's own source, polling this library."""
        source = Nvml(Pace(**pace))
        thread = threading.Thread(target=source.run, daemon=True)
        with mock.patch.dict(os.environ, self.variables):
            thread.start()
            try:
                assert source.tried.wait(30)
                yield source
            finally:
                source.stop()
                thread.join()

    def poll(self):
        """Ask the library once, through the agent's child and the real binding."""
        with self.supervised() as source:
            self._answer = source.nvml_answer()
        return self._answer

    def nvml_answer(self):
        return self._answer or self.poll()

    def expect_gpu(self, is_expected):
        """Only `poll` asks again."""
