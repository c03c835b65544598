"""Capturing a host as the sampler reads it, and playing it back."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from swaplens.errors import MalformedCaptureError
from swaplens.host.archive import Frame
from swaplens.host.interface import Changes, Host, LogChunk, Value
from swaplens.model.readings import Moment

_MOUNTS = re.compile(rb"^(?:/dev/|\S+ \S+ cgroup2? ).*\n", re.MULTILINE)
# Only these lines are kept: a mount table names servers and secrets' volumes.
_KEPT_LINES = {
    "proc/1/mounts": _MOUNTS,
    "proc/mounts": _MOUNTS,
    "proc/stat": re.compile(rb"^btime .*\n", re.MULTILINE),
}


class CapturingHost:
    """Passes everything through to a live host, and notes what differs from the last time."""

    def __init__(self, host: Host, *, keep_of_log: Callable[[bytes], bytes]) -> None:
        """`keep_of_log` picks, from whole log records, those that a capture may hold."""
        self.page_size = host.page_size
        self.watch, self.arm, self.changes = host.watch, host.arm, host.changes
        self.forget, self.tails = host.forget, host.tails
        self._host = host
        self._keep_of_log = keep_of_log
        self._frame = Frame(0, 0)
        self._seen: dict[tuple[str, str], Any] = {}
        self._unfinished_record = b""

    def take_frame(self, now: Moment, is_tick: bool) -> Frame:
        frame, self._frame = self._frame, Frame(0, 0)
        frame.time, frame.steady, frame.is_tick = now.wall, now.steady, is_tick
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
        self._frame.log += self._keep_of_log(lines + end).decode(errors="replace")
        self._frame.log_is_device = chunk.is_device
        return chunk

    def observe(
        self, name: str, kind: type[Value], read: Callable[[], Value | None] | None
    ) -> Value | None:
        value = self._host.observe(name, kind, read)
        if value is not self._seen.get(("observed", name)):
            self._seen["observed", name] = value
            self._frame.observed[name] = msgspec.Raw(msgspec.json.encode(value))
        return value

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
    """A host that shows the frames it is given."""

    def __init__(self, page_size: int) -> None:
        self.page_size = page_size
        self._decoded: dict[str, Any] = {}
        self._state = Frame(0, 0)

    def show(self, frame: Frame) -> None:
        state = self._state
        state.files |= frame.files
        state.names |= frame.names
        state.subfolders |= frame.subfolders
        state.stamps |= frame.stamps
        state.log += frame.log
        state.log_is_device, state.log_error = frame.log_is_device, frame.log_error
        state.observed |= frame.observed
        for name in frame.observed:
            self._decoded.pop(name, None)

    def observe(
        self, name: str, kind: type[Value], read: Callable[[], Value | None] | None
    ) -> Value | None:
        if name not in self._decoded and name in self._state.observed:
            try:
                self._decoded[name] = msgspec.json.decode(
                    self._state.observed[name], type=kind | None
                )
            except (ValueError, RecursionError) as error:
                raise MalformedCaptureError(
                    f"the capture's {name} is malformed: {error}"
                ) from error
        return self._decoded.get(name)

    def read(self, path: str) -> bytes | None:
        text = self._state.files.get(path)
        return None if text is None else text.encode()

    def read_held(
        self, paths: Sequence[str], size: int, on_error: Callable[[str, OSError], None]
    ) -> list[bytes | None]:
        return list(map(self.read, paths))

    def tails(self, folder: str, count: int, size: int) -> list[bytes]:
        return []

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
