"""What a process costs."""

import re
import time
from pathlib import Path


def cpu_seconds(pid):
    """Of all its threads, also those that ended, to the nanosecond: see clock_getcpuclockid(3)."""
    return time.clock_gettime((~pid << 3) | 2)


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
