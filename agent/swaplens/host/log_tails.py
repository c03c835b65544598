"""Reads the ends of a container's logs, also where the runtime keeps them behind links."""

import errno
import os
import re
from contextlib import suppress
from heapq import nlargest
from pathlib import Path

# /var/lib/docker/containers/ID/ID-json.log
_NAMED_FOR_A_CONTAINER = re.compile(r".*/[0-9a-f]{64}[^/]*(/[^/]+)?\.log")


def log_tails(root: Path, folder: str, *, count: int, size: int) -> list[bytes]:
    """As `Host.tails`. Raises OSError also for a link that it cannot, or must not, follow."""
    tails = []
    # The kubelet removes the logs of old runs at any time.
    with suppress(FileNotFoundError):
        logs = [log for log in (root / folder).iterdir() if _is_plain_log(log)]
        for log in nlargest(count, logs, key=lambda log: log.lstat().st_mtime_ns):
            if (path := _target(root, log) if log.is_symlink() else log).is_file():
                with path.open("rb", buffering=0) as file:
                    start = max(file.seek(0, os.SEEK_END) - size, 0)
                    tails.append(os.pread(file.fileno(), size, start))
    return tails


def _is_plain_log(path: Path) -> bool:
    return ".log" in path.name and path.suffix not in (".gz", ".tmp")


def _target(root: Path, link: Path) -> Path:
    """A link's absolute path is the host's, so here it starts at `root`."""
    named = link.readlink()
    path = root / named.relative_to(named.anchor) if named.anchor else link.parent / named
    path = Path(os.path.realpath(path))
    if not (path.is_relative_to(root.resolve()) and _NAMED_FOR_A_CONTAINER.fullmatch(str(path))):
        raise OSError(errno.EPERM, f"{link.name} links to something other than a container's log")
    # A run's own folder goes with its container, but the one above that stays.
    if not path.parent.parent.is_dir():
        problem = f"{link.name} links into {named.parent.parent}, which is not mounted under {root}"
        raise OSError(errno.ENXIO, problem)
    return path
