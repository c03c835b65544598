"""inotify, in terms of paths under a root."""

import errno
import logging
from contextlib import suppress

from inotify_simple import INotify, flags

from swaplens.host.interface import Changes

log = logging.getLogger("swaplens")

_FOLDER = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR
# A cgroup at its limit signals 100 times a second. One shot leaves the pace to the reader.
_FILE = flags.MODIFY | flags.ONESHOT
_IS_FOLDER, _IGNORED, _OVERFLOW = int(flags.ISDIR), int(flags.IGNORED), int(flags.Q_OVERFLOW)


class Notifier:
    """Where inotify is not to be had, it watches nothing and the callers look for themselves."""

    def __init__(self, root: str, enabled: bool) -> None:
        self._root = root
        self._paths: dict[int, str] = {}
        self._folders: dict[str, int] = {}
        self._files: dict[str, dict[str, int]] = {}  # By folder, then by path.
        self._warned = False
        self._inotify = None
        try:
            self._inotify = INotify(nonblocking=True) if enabled else None
        except OSError as error:
            self._warn(error)
        self.descriptor: int | None = self._inotify.fileno() if self._inotify else None

    def watches(self, folder: str) -> bool:
        return folder in self._folders

    def watch(self, folder: str) -> bool:
        return self._add(self._folders, folder, _FOLDER)

    def arm(self, path: str) -> bool:
        return self._add(self._files.setdefault(path.rpartition("/")[0], {}), path, _FILE)

    def forget(self, folder: str) -> None:
        for watch in (self._folders.pop(folder, None), *self._files.pop(folder, {}).values()):
            self._remove(watch)

    def drain(self) -> tuple[Changes, set[str]]:
        """What changed, and the files that were made, removed or replaced."""
        folders, files, replaced, lost = set(), set(), set(), False
        for watch, mask, _, name in self._inotify.read(timeout=0) if self._inotify else ():
            lost = lost or bool(mask & _OVERFLOW)
            if (path := self._paths.get(watch)) is None:
                continue
            if path not in self._folders:
                files.add(path)
                self._disarm(path)
            elif mask & _IGNORED:
                self._remove(self._folders.pop(path))
                folders.add(path)
            elif mask & _IS_FOLDER:
                folders.update((path, f"{path}/{name}"))
            else:
                replaced.add(f"{path}/{name}")
        files.update(path for path in replaced if self._disarm(path))
        if lost:
            for folder in [*self._folders, *self._files]:
                self.forget(folder)
        return Changes(folders, files, lost), replaced

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def _add(self, watches: dict[str, int], path: str, mask: int) -> bool:
        if path not in watches and self._inotify:
            try:
                watches[path] = self._inotify.add_watch(self._root + path, mask)
                self._paths[watches[path]] = path
            except OSError as error:
                if error.errno == errno.ENOSPC:
                    self._warn(error)
        return path in watches

    def _disarm(self, path: str) -> bool:
        watch = self._files.get(path.rpartition("/")[0], {}).pop(path, None)
        self._remove(watch)
        return watch is not None

    def _remove(self, watch: int | None) -> None:
        if self._inotify and watch is not None and self._paths.pop(watch, None) is not None:
            with suppress(OSError):  # The kernel has already dropped a spent or deleted watch.
                self._inotify.rm_watch(watch)

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "inotify is not available (%s), so cgroups are scanned every second; raise"
                " fs.inotify.max_user_instances and max_user_watches to save CPU",
                error.strerror,
            )
