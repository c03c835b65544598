"""A running node's files: held open, read with pread, and watched with inotify."""

import errno
import mmap
import os
import resource
import select
from collections.abc import Callable, Sequence
from pathlib import Path

from swaplens.errors import SwaplensError
from swaplens.host.interface import Changes, LogChunk, Value
from swaplens.host.log_device import LogDevice
from swaplens.host.log_tails import log_tails
from swaplens.host.notifier import Notifier

_ABSENT = (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.ENOTDIR, errno.ESRCH)
_SMALL_READ = 64
# Each held cgroup file pins a page of kernel memory for its text.
_MAX_HELD = 16384
_SPARE_DESCRIPTORS = 320  # For clients, the store and the API.


def _descriptor_budget() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_HELD + _SPARE_DESCRIPTORS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed - _SPARE_DESCRIPTORS


def _is_text(name: str) -> bool:
    """A name that is not UTF-8 can be neither a label nor JSON."""
    return name.isascii() or name.encode(errors="replace").decode() == name


class LiveHost:
    """With `follow` off, for a single sample, it holds and watches nothing."""

    page_size = mmap.PAGESIZE

    def __init__(self, root: Path, follow: bool = True) -> None:
        if not any(os.path.isdir(root / name) for name in ("proc", "sys")):
            cause = "holds neither proc nor sys" if os.path.isdir(root) else "is not a folder"
            raise SwaplensError(f"host root {root} {cause}")
        self._root = os.path.join(root, "")
        # On a disk, noting each read's time would double its cost.
        self._flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOATIME
        self._held: dict[str, int] = {}
        self._held_by_folder: dict[str, list[str]] = {}  # Sets would take four times the room.
        self._budget = _descriptor_budget() if follow else 0
        self._notifier = Notifier(self._root, enabled=follow)
        self._log = LogDevice(self._root + "dev/kmsg")

    def read(self, path: str) -> bytes | None:
        try:
            with open(self._root + path, "rb", buffering=0) as file:
                return file.readall()
        except OSError as error:
            if error.errno in _ABSENT:
                return None
            raise

    def read_held(
        self, paths: Sequence[str], size: int, on_error: Callable[[str, OSError], None]
    ) -> list[bytes | None]:
        held, pread = self._held, os.pread
        contents: list[bytes | None] = []
        for path in paths:
            try:
                contents.append(pread(held[path], size, 0))
            except (KeyError, OSError):
                try:
                    contents.append(self._open_and_read(path, size))
                except OSError as error:
                    contents.append(None)
                    if error.errno not in _ABSENT:
                        on_error(path, error)
        return contents

    def _open_and_read(self, path: str, size: int) -> bytes:
        self._close(path)
        try:
            descriptor = os.open(self._root + path, self._flags)
        except PermissionError:
            self._flags &= ~os.O_NOATIME  # Only a file's owner may ask for that.
            descriptor = os.open(self._root + path, self._flags)
        try:
            content = os.pread(descriptor, size, 0)
            if self._may_hold(path, descriptor, size):
                self._held[path] = descriptor
                siblings = self._held_by_folder.setdefault(path.rpartition("/")[0], [])
                if path not in siblings:
                    siblings.append(path)
            return content
        finally:
            if path not in self._held:
                os.close(descriptor)

    def _may_hold(self, path: str, descriptor: int, size: int) -> bool:
        # The last quarter is kept for the small files that are read every second.
        if len(self._held) >= (self._budget if size <= _SMALL_READ else self._budget * 3 // 4):
            return False
        # Only the kernel's own files say when they are gone. A plain one needs a watch for that.
        return (
            self._notifier.watches(path.rpartition("/")[0]) or not os.fstatvfs(descriptor).f_blocks
        )

    def _close(self, path: str) -> None:
        if (descriptor := self._held.pop(path, None)) is not None:
            os.close(descriptor)

    def tails(self, folder: str, count: int, size: int) -> list[bytes]:
        return log_tails(Path(self._root), folder, count=count, size=size)

    def names(self, folder: str) -> list[str] | None:
        try:
            return list(filter(_is_text, os.listdir(self._root + folder)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def subfolders(self, folder: str) -> dict[str, int] | None:
        try:
            if os.stat(self._root + folder).st_nlink == 2:
                return {}  # No subfolders, so spare the walk over some 80 files.
            with os.scandir(self._root + folder) as entries:
                folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
            return {entry.name: entry.inode() for entry in folders if _is_text(entry.name)}
        except (FileNotFoundError, NotADirectoryError):
            return None

    def stamp(self, folder: str) -> tuple[int, int] | None:
        try:
            status = os.stat(self._root + folder)
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

    def watch(self, folder: str) -> bool:
        return self._notifier.watch(folder)

    def arm(self, path: str) -> bool:
        return self._notifier.arm(path)

    def forget(self, folder: str) -> None:
        self._notifier.forget(folder)
        for path in self._held_by_folder.pop(folder, ()):
            self._close(path)

    def changes(self) -> Changes:
        changes, replaced = self._notifier.drain()
        for path in list(self._held) if changes.lost else replaced:
            self._close(path)
        return changes

    def read_log(self) -> LogChunk:
        chunk = self._log.read()
        if not chunk.is_device:
            self.arm("dev/kmsg")
        return chunk

    def observe(
        self, name: str, kind: type[Value], read: Callable[[], Value | None] | None
    ) -> Value | None:
        return read() if read else None

    def wait(self, seconds: float) -> None:
        """Sleep until something may have changed, at most this long."""
        poller = select.poll()
        for descriptor in (self._notifier.descriptor, self._log.pollable):
            if descriptor is not None:
                poller.register(descriptor, select.POLLIN)
        poller.poll(max(seconds, 0) * 1000)

    def close(self) -> None:
        for folder in list(self._held_by_folder):
            self.forget(folder)
        self._notifier.close()
        self._log.close()
