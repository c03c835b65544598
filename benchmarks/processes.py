"""What a process costs."""

import re
import time
from pathlib import Path


def cpu_seconds(pid):
    """Of all its threads, also those that ended, to the nanosecond: see clock_getcpuclockid(3)."""
    return time.clock_gettime((~pid << 3) | 2)


def resident_mib(pid, key="VmRSS"):
    """VmHWM is the most so far."""
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024
