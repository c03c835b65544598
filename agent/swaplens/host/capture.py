"""Recording a host as the sampler reads it, and playing it back."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from swaplens.gpu.nvml import GpuSource
from swaplens.gpu.owners import parse_xid
from swaplens.health import Health
from swaplens.host.archive import Frame
from swaplens.host.interface import Changes, Host, LogChunk
from swaplens.kernel.log import parse_records
from swaplens.kernel.oom_records import is_part_of_report
from swaplens.kube.pod_schema import ApiPod
from swaplens.kube.pods import PodSource
from swaplens.model.gpu import Answer
from swaplens.model.readings import Moment

Value = TypeVar("Value")

_MOUNTS = re.compile(rb"^(?:/dev/|\S+ \S+ cgroup2? ).*\n", re.MULTILINE)
# Only these lines are kept: a mount table names servers and secrets' volumes.
_KEPT_LINES = {
    "proc/1/mounts": _MOUNTS,
    "proc/mounts": _MOUNTS,
    "proc/stat": re.compile(rb"^btime .*\n", re.MULTILINE),
}


class RecordingHost:
    """Passes everything through to a live host, and notes what differs from the last time."""

    def __init__(self, host: Host, pods: PodSource | None, gpu: GpuSource | None = None) -> None:
        self.page_size = host.page_size
        self.watch, self.arm, self.changes = host.watch, host.arm, host.changes
        self.forget = host.forget
        self._host = host
        self._pods = pods
        self._gpu = gpu
        self._frame = Frame(0, 0)
        self._seen: dict[tuple[str, str], Any] = {}
        self._unfinished_record = b""

    def take_frame(self, now: Moment, is_tick: bool) -> Frame:
        frame, self._frame = self._frame, Frame(0, 0)
        frame.time, frame.steady, frame.is_tick = now.wall, now.steady, is_tick
        if self._pods:
            status = self._pods.health.status
            frame.pods_error = status.problem if status and not status.up else ""
            if (pods := self._pods.pods()) is not self._seen.get(("pods", "")):
                frame.pods = self._seen["pods", ""] = pods
        return frame

    def read(self, path: str) -> bytes | None:
        return self._note_file(path, self._host.read(path))

    def read_held(
        self, paths: Sequence[str], size: int, on_error: Callable[[str, OSError], None]
    ) -> list[bytes | None]:
        return list(map(self._note_file, paths, self._host.read_held(paths, size, on_error)))

    def names(self, folder: str) -> list[str] | None:
        return self._note("names", folder, self._host.names(folder))

    def subfolders(self, folder: str) -> dict[str, int] | None:
        return self._note("subfolders", folder, self._host.subfolders(folder))

    def stamp(self, folder: str) -> tuple[int, int] | None:
        return self._note("stamps", folder, self._host.stamp(folder))

    def read_log(self) -> LogChunk:
        try:
            chunk = self._host.read_log()
        except OSError as error:
            self._frame.log_error = error.strerror or ""
            raise
        lines, end, self._unfinished_record = (self._unfinished_record + chunk.records).rpartition(
            b"\n"
        )
        kept = (
            r.raw
            for r in parse_records(lines + end)
            if r.continues or is_part_of_report(r.text) or parse_xid(r.text)
        )
        self._frame.log += b"".join(kept).decode(errors="replace")
        self._frame.log_is_device = chunk.is_device
        return chunk

    def nvml_answer(self) -> Answer | None:
        answer = self._gpu.nvml_answer() if self._gpu else None
        if answer is not self._seen.get(("nvml", "")):
            self._frame.nvml = self._seen["nvml", ""] = answer
        return answer

    def expect_gpu(self, is_expected: bool) -> None:
        if self._gpu:
            self._gpu.expect_gpu(is_expected)

    def _note_file(self, path: str, content: bytes | None) -> bytes | None:
        kept = content
        if content and path in _KEPT_LINES:
            kept = b"".join(_KEPT_LINES[path].findall(content))
        self._note("files", path, None if kept is None else kept.decode(errors="replace"))
        return content

    def _note(self, table: str, path: str, value: Value) -> Value:
        if self._seen.get((table, path)) != value:
            self._seen[table, path] = getattr(self._frame, table)[path] = value
        return value


class ReplayedHost:
    """A host, with its pods and GPUs, that shows the frames it is given."""

    def __init__(self, page_size: int) -> None:
        self.page_size = page_size
        self.health = Health("pods")
        self._state = Frame(0, 0)

    def show(self, frame: Frame) -> None:
        state = self._state
        state.files |= frame.files
        state.names |= frame.names
        state.subfolders |= frame.subfolders
        state.stamps |= frame.stamps
        state.log += frame.log
        state.log_is_device, state.log_error = frame.log_is_device, frame.log_error
        state.pods = state.pods if frame.pods is None else frame.pods
        state.nvml = frame.nvml or state.nvml
        if frame.pods_error:
            self.health.failed(frame.pods_error)
        else:
            self.health.worked(frame.time)

    def pods(self) -> Sequence[ApiPod]:
        return self._state.pods or ()

    def nvml_answer(self) -> Answer | None:
        return self._state.nvml

    def expect_gpu(self, is_expected: bool) -> None:
        """Nothing is tried again."""

    def read(self, path: str) -> bytes | None:
        text = self._state.files.get(path)
        return None if text is None else text.encode()

    def read_held(
        self, paths: Sequence[str], size: int, on_error: Callable[[str, OSError], None]
    ) -> list[bytes | None]:
        return list(map(self.read, paths))

    def names(self, folder: str) -> list[str] | None:
        return self._state.names.get(folder)

    def subfolders(self, folder: str) -> dict[str, int] | None:
        return self._state.subfolders.get(folder)

    def stamp(self, folder: str) -> tuple[int, int] | None:
        return self._state.stamps.get(folder)

    def watch(self, folder: str) -> bool:
        return False

    def arm(self, path: str) -> bool:
        return False

    def forget(self, folder: str) -> None:
        """Nothing is held."""

    def changes(self) -> Changes:
        return Changes(set(), set())

    def read_log(self) -> LogChunk:
        state = self._state
        if state.log_error:
            raise OSError(0, state.log_error)
        records, state.log = state.log, ""
        return LogChunk(records.encode(), is_device=state.log_is_device)
