"""The agent's own use of the node."""

import os
import time
from pathlib import Path

STARTED = time.time()
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")


def cpu_seconds() -> float:
    return time.process_time()


def resident_bytes() -> int | None:
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * PAGE_SIZE
    except OSError:
        return None


def open_descriptors() -> int | None:
    """The count that Linux 6.2 gives as the folder's size. Listing it would double a scrape."""
    try:
        return os.stat("/proc/self/fd").st_size or None
    except OSError:
        return None
