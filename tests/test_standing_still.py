"""What keeps the agent going on a node that is short of memory, and what it says if it stops."""

import re
import resource
import signal
import subprocess
import sys
import threading
import time
from unittest.mock import Mock

import pytest

from swaplens.background import Errand
from swaplens.host import stalls
from swaplens.host.process import lock_in_memory
from tests.support.agent import serving
from tests.support.programs import eventually

# Locks, then loads a library and maps more than the limit. Prints whether each is locked.
LOCKER = """
import ctypes, mmap, re, resource, sys
from swaplens.host.process import lock_in_memory
limit = int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
if sys.argv[2] == "plain":
    ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)())
refusal = lock_in_memory()
assert resource.getrlimit(resource.RLIMIT_MEMLOCK) == (limit, limit)
import psutil
untouched = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE)
assert psutil.Process().memory_info().rss < 200 << 20
flags = re.search(r"_psutil_linux.*?VmFlags:(.*?)\\n", open("/proc/self/smaps").read(), re.S)[1]
print(bool(refusal), "lo" in flags.split())
"""
CAP_IPC_LOCK = 14
MCL_CURRENT, MCL_FUTURE, MCL_ONFAULT = 1, 2, 4  # <sys/mman.h>


def locked(limit, rights):
    command = [sys.executable, "-c", LOCKER, str(limit), rights]
    return subprocess.check_output(command, text=True).split()


def is_exempt():
    with open("/proc/self/status") as status, open("/proc/self/uid_map") as users:
        effective = next(line for line in status if line.startswith("CapEff")).split()[1]
        return int(effective, 16) >> CAP_IPC_LOCK & 1 and users.read().split()[2] == "4294967295"


def test_a_library_that_is_loaded_later_is_locked_where_no_limit_applies():
    assert locked(0, "as_run") == (["False", "True"] if is_exempt() else ["True", "False"])


def test_under_a_limit_no_later_allocation_fails():
    _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    limit = 512 << 20 if hard == resource.RLIM_INFINITY else min(hard, 512 << 20)
    assert locked(limit, "plain")[1] == "False"


@pytest.mark.parametrize(
    ("limit", "is_privileged", "later"),
    [(1 << 30, False, 0), (1 << 30, True, MCL_FUTURE), (resource.RLIM_INFINITY, False, MCL_FUTURE)],
)
def test_later_mappings_are_locked_only_where_no_limit_can_refuse_them(
    monkeypatch, limit, is_privileged, later
):
    limits, granted = {resource.RLIMIT_MEMLOCK: (limit, limit)}, []

    def mlockall(flags):
        """As in mlockall(2), for a process that fits any limit but 0."""
        if not is_privileged and limits[resource.RLIMIT_MEMLOCK][0] == 0:
            return -1
        granted.append(flags)
        return 0

    with monkeypatch.context() as patch:
        patch.setattr("ctypes.CDLL", Mock(return_value=Mock(mlockall=mlockall)))
        patch.setattr(resource, "getrlimit", limits.__getitem__)
        patch.setattr(resource, "setrlimit", limits.__setitem__)
        assert lock_in_memory() == ""
    assert granted == [MCL_CURRENT | MCL_ONFAULT | later]
    assert limits == {resource.RLIMIT_MEMLOCK: (limit, limit)}


def test_an_errand_that_blocks_is_left_to_finish():
    disk = threading.Event()
    errand = Errand(lambda: disk.wait() and "listed", patience=0.01)
    assert not errand.is_done
    disk.set()
    eventually(lambda: errand.is_done)
    assert errand.result() == "listed"


@pytest.mark.parametrize("patience", [None, 60])
def test_an_errands_error_is_its_callers(patience):
    with pytest.raises(ZeroDivisionError):
        Errand(lambda: 1 / 0, patience=patience).result()


@pytest.mark.parametrize(("queued", "waited"), [(32.5, "30.5 s"), (None, "an unknown time")])
def test_a_gap_is_told_once_with_what_the_time_went_to(monkeypatch, queued, waited):
    now, spent = [100.0], {"cpu": 7.0, "queued": 2.0, "disk_faults": 50}
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(stalls, "_spent", lambda: stalls._Spent(now[0], **spent))
    watch = stalls.StallWatch()
    for _ in range(3):
        now[0] += 4
        assert not watch.step()
    now[0] += 2
    assert not watch.step()
    now[0] += 41
    spent.update(cpu=10.0, queued=queued, disk_faults=950)
    assert watch.step() == (
        "no reading for 41 s. In the last 43 s the agent ran for 3.0 s and read 900 of its own"
        f" pages from disk, and its sampler waited {waited} for a core"
    )
    assert not watch.step()
    now[0] += 5
    assert watch.step().startswith("no reading for 5 s")


def test_log_folders_on_a_disk_that_hangs_delay_only_names(node, watch, monkeypatch):
    first = node.add_pod("first")["server"]
    agent = watch(node, pods_file=False, disk_patience=0.01)
    eventually(lambda: agent.tick().scrape.series("container_swap_usage_bytes", pod="first"))
    disk, names, listers = threading.Event(), agent.host.names, []
    sampler = threading.current_thread()

    def hanging(folder):
        if folder.startswith("var/log"):
            listers.append(threading.current_thread())
            if threading.current_thread() is not sampler:
                disk.wait()
        return names(folder)

    monkeypatch.setattr(agent.host, "names", hanging)
    node.add_pod("second")
    first.cgroup.set(swap=4096)
    try:
        eventually(lambda: agent.tick() and listers)
        scrape = agent.tick(3).scrape
        assert sampler not in listers
        assert scrape.by("pod", "container_swap_usage_bytes") == {"first": 4096}
        assert set(scrape.by("source", "source_up").values()) == {1}
    finally:
        disk.set()
    eventually(lambda: agent.tick().scrape.series("container_swap_usage_bytes", pod="second"))


def test_the_agent_locks_itself_or_says_why_not_and_logs_a_gap(node, tmp_path):
    with serving(tmp_path, *node.flags) as agent:
        with open(f"/proc/{agent.process.pid}/status") as status:
            is_locked = re.search(r"VmLck:\s+[1-9]", status.read())
        assert is_locked or (not is_exempt() and eventually(lambda: "cannot lock" in agent.stderr))
        agent.process.send_signal(signal.SIGSTOP)
        time.sleep(stalls.STALL_SECONDS + 0.5)
        agent.process.send_signal(signal.SIGCONT)
        eventually(lambda: re.search(r"no reading for \d+ s\. .* for a core", agent.stderr))
