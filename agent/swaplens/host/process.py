"""The agent's own memory: its code stays in RAM, and its heap stays small."""

import os

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # See mallopt(3).


def keep_heap_small() -> None:
    """Call it before any thread starts.

    glibc gives each thread a heap of its own, and once it has freed a large block, such as a
    page of incidents, it keeps later ones of that size instead of handing them back.
    """
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)


def lock_in_memory() -> str:
    """Keep the pages in use from being evicted. Returns why that is not allowed, if it is not.

    A node that runs out of memory drops the code of every process and reads it back at a crawl,
    and a thread that waits for a page keeps the GIL. A page is locked only once it is touched, so
    this takes no more memory.
    """
    import ctypes
    import resource

    mlockall = ctypes.CDLL(None, use_errno=True).mlockall
    # Later mappings are locked only where no limit applies, since one past it would be refused.
    # Under a limit of 0, the call succeeds only for a process that is exempt.
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if soft != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, hard))
    is_refused = mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, hard))
    if is_refused and mlockall(_MCL_CURRENT | _MCL_ONFAULT):
        return os.strerror(ctypes.get_errno())
    return ""
