"""The standard process_ metrics."""

import mmap
import os
import time
from collections.abc import Iterable

from prometheus_client import Metric, ProcessCollector


class OwnProcess(ProcessCollector):
    """Asks the library once, and from then on renews only the values that move.

    The library lists the descriptors each time, and with thousands that takes longer than all
    the rest of a scrape.
    """

    _families: Iterable[Metric] | None = None

    def collect(self) -> Iterable[Metric]:
        if self._families is None:
            self._families = super().collect()
        values = _moving_values() if self._families else {}  # None without a /proc.
        for family in self._families:
            family.samples = [s._replace(value=values.get(s.name, s.value)) for s in family.samples]
        return self._families


def _moving_values() -> dict[str, float]:
    # In pages: 61234 10480 3011 1 0 14210 0
    with open("/proc/self/statm", "rb", buffering=0) as file:
        virtual, resident, *_ = file.read().split()
    return {
        "process_virtual_memory_bytes": int(virtual) * mmap.PAGESIZE,
        "process_resident_memory_bytes": int(resident) * mmap.PAGESIZE,
        "process_cpu_seconds_total": time.process_time(),
        # Since Linux 6.2, the folder's size is the count.
        "process_open_fds": os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd")),
    }
