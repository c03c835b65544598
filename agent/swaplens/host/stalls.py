"""Says what held up a loop, so that a gap in the readings has a known cause."""

import time
from contextlib import suppress
from typing import NamedTuple

STALL_SECONDS = 5.0
_RENEW_SECONDS = 10.0  # The counters cost too much to read in each step.


class _Spent(NamedTuple):
    at: float
    cpu: float
    queued: float | None
    disk_faults: int


class StallWatch:
    """Make it and call it on the loop's own thread."""

    def __init__(self) -> None:
        self._spent = _spent()
        self._last_step = self._spent.at

    def step(self) -> str:
        """What the time since the last step went to, if that was long."""
        now, before = time.monotonic(), self._spent
        gap, self._last_step = now - self._last_step, now
        if gap >= STALL_SECONDS or now - before.at >= _RENEW_SECONDS:
            self._spent = _spent()
        if gap < STALL_SECONDS:
            return ""
        after = self._spent
        queued = "an unknown time"
        if after.queued is not None and before.queued is not None:
            queued = f"{after.queued - before.queued:.1f} s"
        return (
            f"no reading for {gap:.0f} s. In the last {now - before.at:.0f} s the agent ran for"
            f" {after.cpu - before.cpu:.1f} s and read {after.disk_faults - before.disk_faults}"
            f" of its own pages from disk, and its sampler waited {queued} for a core"
        )


def _spent() -> _Spent:
    import resource  # Here, as Windows lacks it.

    queued = None
    # Nanoseconds run, nanoseconds in a run queue, and turns: "1534000 53400 12\n".
    # Documentation/scheduler/sched-stats.rst
    with suppress(OSError), open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
        _, nanoseconds, _ = file.read().split()
        queued = int(nanoseconds) / 1e9
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
    return _Spent(time.monotonic(), time.process_time(), queued, faults)
