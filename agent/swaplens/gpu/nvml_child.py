"""The only process that loads NVML. It prints a `model.gpu.NvmlAnswer` in JSON for each poll.

It runs as a script, with the seconds between polls as its argument, and imports nothing of the
agent's, to stay small. It ends on SIGTERM, and when standard input closes, as it does if the agent
is killed.
"""

import ctypes
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

LIBRARY = "libnvidia-ml.so.1"
GRACE_SECONDS = 0.5  # For a poll in progress to release the driver.

_NOT_SUPPORTED, _NO_PERMISSION, _NOT_FOUND, _TIMEOUT = 3, 4, 6, 10
_NO_FUNCTION, _OTHER_DRIVER, _OTHER_VERSION = 13, 18, 25
# What a healthy device says of a figure that it does not have or keeps to itself.
_ABSENT = (_NOT_SUPPORTED, _NO_PERMISSION, _NOT_FOUND, _TIMEOUT, _NO_FUNCTION)
_MAX_EVENTS = 256
_MAX_PID = 1 << 22

_MISREAD = (
    "its process list has another layout than the binding's, as on drivers 535.43 to 535.86,"
    " so its VRAM is tied to no container; upgrade the driver"
)

Record = dict[str, Any]


class Poll:
    """One visit to the driver, which is released afterwards so that it can be changed."""

    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self._faults: list[str] = []
        self._place = "the driver"

    def run(self) -> Record:
        nvml = self._nvml
        try:
            nvml.nvmlInit()
        except nvml.NVMLError as error:
            problem = f"NVML does not start: {error}"
            return {"problem": problem, "has_version_mismatch": error.value == _OTHER_DRIVER}
        try:
            driver = self._ask(nvml.nvmlSystemGetDriverVersion) or ""
            events = self._ask(nvml.nvmlEventSetCreate)
            count = self._ask(nvml.nvmlDeviceGetCount) or 0
            devices = [device for index in range(count) for device in self._gpu(index, events)]
            xids = self._drain(events) if events else []
        finally:
            self._ask(nvml.nvmlShutdown)
        return {"driver": driver, "devices": devices, "faults": self._faults, "xids": xids}

    def _ask(self, call: Callable[..., Any], *arguments: Any, older: Any = None) -> Any:
        """The call's result, or None. `older` stands in for a call that the driver predates."""
        try:
            return call(*arguments)
        except self._nvml.NVMLError as error:
            if older and error.value in (_NO_FUNCTION, _OTHER_VERSION):
                return self._ask(older, arguments[0])
            if error.value not in _ABSENT:
                self._note_fault(str(error))
            return None

    def _note_fault(self, what: str) -> None:
        if (fault := f"{self._place}: {what}") not in self._faults:
            self._faults.append(fault)

    def _gpu(self, index: int, events: Any) -> Iterator[Record]:
        """A GPU, then its MIG devices."""
        nvml, self._place = self._nvml, f"GPU {index}"
        handle = self._ask(nvml.nvmlDeviceGetHandleByIndex, index)
        if not (handle and (gpu := self._device(handle))):
            return
        if events:
            self._ask(
                nvml.nvmlDeviceRegisterEvents, handle, nvml.nvmlEventTypeXidCriticalError, events
            )
        if pci := self._ask(nvml.nvmlDeviceGetPciInfo, handle):
            gpu["bus"] = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}"
        if rates := self._ask(nvml.nvmlDeviceGetUtilizationRates, handle):
            gpu["utilization"] = rates.gpu / 100
        parts = list(self._mig_devices(handle, gpu["uuid"]))
        if not parts:
            gpu["processes"] = self._processes(handle)
        yield gpu
        yield from parts

    def _mig_devices(self, parent: Any, parent_uuid: str) -> Iterator[Record]:
        nvml = self._nvml
        is_on, _pending = self._ask(nvml.nvmlDeviceGetMigMode, parent) or (0, 0)
        slots = self._ask(nvml.nvmlDeviceGetMaxMigDeviceCount, parent) if is_on else 0
        for slot in range(slots or 0):
            handle = self._ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, parent, slot)
            if handle and (device := self._device(handle)):
                yield device | {
                    "parent_uuid": parent_uuid,
                    "instance": self._ask(nvml.nvmlDeviceGetGpuInstanceId, handle),
                    "processes": self._processes(handle),
                }

    def _device(self, handle: Any) -> Record | None:
        nvml = self._nvml
        if not (uuid := self._ask(nvml.nvmlDeviceGetUUID, handle)):
            return None
        device = {"uuid": uuid, "model": self._ask(nvml.nvmlDeviceGetName, handle) or ""}
        read = nvml.nvmlDeviceGetMemoryInfo
        if memory := self._ask(read, handle, nvml.nvmlMemory_v2, older=read):
            reserved = getattr(memory, "reserved", None)
            device |= {"used": memory.used, "total": memory.total, "reserved": reserved}
        return device

    def _processes(self, handle: Any) -> dict[int, int]:
        """Bytes by PID. A process that is in several lists has its whole size in each."""
        sizes: dict[int, int] = {}
        for kind in ("Compute", "Graphics", "MPSCompute"):
            name = f"nvmlDeviceGet{kind}RunningProcesses"
            call, older = getattr(self._nvml, f"{name}_v3"), getattr(self._nvml, f"{name}_v2", None)
            for process in self._ask(call, handle, older=older) or ():
                if _is_misread(process):
                    self._note_fault(_MISREAD)
                    return {}
                if process.pid and process.usedGpuMemory is not None:
                    sizes[process.pid] = max(process.usedGpuMemory, sizes.get(process.pid, 0))
        return sizes

    def _drain(self, events: Any) -> list[tuple[str, int]]:
        """The Xid errors raised during this poll, by UUID."""
        nvml, self._place = self._nvml, "the driver"
        xids = []
        for _ in range(_MAX_EVENTS):
            if not (event := self._ask(nvml.nvmlEventSetWait_v2, events, 0)):
                break
            if uuid := self._ask(nvml.nvmlDeviceGetUUID, event.device):
                xids.append((uuid, event.eventData))
        self._ask(nvml.nvmlEventSetFree, events)
        return xids


def _is_misread(process: Any) -> bool:
    """Where entries have another size, fields shift: no PID, or a PID where the size belongs."""
    has_pid_for_size = not process.pid and 0 < (process.usedGpuMemory or 0) <= _MAX_PID
    return has_pid_for_size or process.pid > _MAX_PID


def _answer() -> Record:
    try:
        ctypes.CDLL(LIBRARY)  # Unlike the binding, the loader says why it cannot.
    except OSError as error:
        return {"problem": f"NVML does not load: {error}", "has_library": False}
    try:
        import pynvml

        return Poll(pynvml).run()
    except Exception as error:
        return {"problem": f"NVML's binding failed: {error!r}"}


def _keep_answering(output: TextIO, pause: float, stop: threading.Event) -> None:
    while not stop.is_set():
        print(json.dumps(_answer()), file=output, flush=True)
        stop.wait(pause)


def main() -> None:
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the library prints is no answer.
    stop = threading.Event()
    # A call into the driver may never return, so the main thread makes none and stays free to exit.
    poller = threading.Thread(target=_keep_answering, args=(output, float(sys.argv[1]), stop))
    try:
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            poller.start()
            sys.stdin.buffer.read()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stop.set()
        poller.join(GRACE_SECONDS)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
