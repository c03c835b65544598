"""The agent's own use of the node."""

import os
import time
from pathlib import Path

STARTED = time.time()
PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_MCL_CURRENT, _MCL_ONFAULT = 1, 4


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


def lock_in_memory() -> str:
    """Keep the pages in use from being evicted. Returns why that is not allowed, if it is not.

    A node that runs out of memory drops the code of every process and reads it back at a crawl.
    Only what is mapped now and then touched is locked, so this takes no more memory.
    """
    import ctypes

    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        return os.strerror(ctypes.get_errno())
    return ""
