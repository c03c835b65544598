"""Keeps the agent's own code in RAM."""

import os

_MCL_CURRENT, _MCL_ONFAULT = 1, 4


def lock_in_memory() -> str:
    """Keep the pages in use from being evicted. Returns why that is not allowed, if it is not.

    A node that runs out of memory drops the code of every process and reads it back at a crawl.
    Only what is mapped now and then touched is locked, so this takes no more memory.
    """
    import ctypes

    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        return os.strerror(ctypes.get_errno())
    return ""
