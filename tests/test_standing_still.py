"""What keeps the agent going on a node that is short of memory, and what it says if it stops."""

import re
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest

from swaplens.background import Errand
from swaplens.host import stalls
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


def test_a_gap_is_told_once_with_what_the_time_went_to(monkeypatch):
    now, cpu = [100.0], [7.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "process_time", lambda: cpu[0])
    watch = stalls.StallWatch()
    for _ in range(12):
        now[0] += 1
        assert not watch.step()
    now[0] += 41
    cpu[0] += 3
    assert watch.step().startswith("no reading for 41 s. In the last 43 s the agent ran for 3.0 s")
    assert not watch.step()


def test_log_folders_on_a_disk_that_hangs_delay_only_names(node, watch, monkeypatch):
    first = node.add_pod("first")["server"]
    agent = watch(node, pods_file=False, disk_patience=0.01)
    eventually(lambda: agent.tick().scrape.series("container_swap_usage_bytes", pod="first"))
    disk, names = threading.Event(), agent.host.names

    def hanging(folder):
        assert not folder.startswith("var/log") or disk.wait(60)
        return names(folder)

    monkeypatch.setattr(agent.host, "names", hanging)
    node.add_pod("second")
    first.cgroup.set(swap=4096)
    assert agent.tick(3).scrape.by("pod", "container_swap_usage_bytes") == {"first": 4096}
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
