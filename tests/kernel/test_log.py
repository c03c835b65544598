"""From /dev/kmsg's records to one report for each decision."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swaplens.health import Vitals
from swaplens.host.interface import LogChunk
from swaplens.kernel.log import KernelLog
from tests.support.oom_log import oom_records

POD = SimpleNamespace(path="/kubepods/podA", limit=64 << 20)
VICTIM = SimpleNamespace(path="/kubepods/podA/" + "a" * 64)
OTHER = SimpleNamespace(path="/kubepods/podB/" + "b" * 64)
BOOTED = 1000


class Device:
    page_size = 4096

    def __init__(self):
        self.chunks, self.sequence = [], 0
        self.log = KernelLog(Vitals().source("kernel_log"), self, lambda: BOOTED)

    def read_log(self):
        return self.chunks.pop(0) if self.chunks else LogChunk(b"", is_device=True)

    def add(self, messages, flag="-", uptime=5):
        records = ""
        for message in messages:
            self.sequence += 1
            records += (
                f"3,{self.sequence},{uptime * 10**6},{flag},caller=T1;{message}\n KEY=value\n"
            )
        self.chunks.append(LogChunk(records.encode(), is_device=True))
        return self

    def read(self, now=2000):
        return self.log.read(now)


def group(victim=VICTIM, pids=(7, 7, 8), limited=False, **details):
    return oom_records(victim, POD, list(pids), True, limited, **details)


def single(pid, limited=False, **details):
    return oom_records(VICTIM, POD, [pid], False, limited, **details)


def outline(reports):
    return [(report.path, report.victim.pid, report.counted) for report in reports]


def test_a_whole_report():
    (report,) = Device().add(group(swap=8192, shmem=5)).read()
    assert (report.path, report.domain, report.time) == (VICTIM.path, POD.path, BOOTED + 5)
    assert (report.as_group, report.counted, report.processes) == (True, 3, 2)
    assert (report.domain_limit, report.domain_swap, report.victim_swap) == (64 << 20, 8192, 8192)
    assert (report.stat.shmem, report.victim.anon) == (5, 23180 * 1024)


def test_rate_limited_decisions_after_a_group_kill():
    messages = group() + group(OTHER, (20, 20), limited=True) + single(30) + single(31, True)
    assert outline(Device().add(messages).read()) == [
        (VICTIM.path, 7, 3),
        (OTHER.path, 20, 2),
        (VICTIM.path, 30, 1),
        (None, 31, 1),
    ]


def test_a_later_kill_is_no_member_of_an_earlier_group():
    device = Device().add(group()).add(single(40, limited=True), uptime=9)
    assert outline(device.read()) == [(VICTIM.path, 7, 3), (None, 40, 1)]


def test_a_summary_that_comes_in_two_records():
    *before, summary, killed = single(7)
    cut = summary.index(",task_memcg=")
    device = Device().add([*before, summary[:cut]]).add([summary[cut:]], flag="c").add([killed])
    assert outline(device.read()) == [(VICTIM.path, 7, 1)]


def test_a_summary_without_its_tail_names_only_the_pod():
    *before, summary, killed = single(7)
    cut = summary[: summary.index(",task=") - 10]
    assert outline(Device().add([*before, cut, killed]).read()) == [(POD.path, 7, 1)]


def test_a_victim_that_was_already_exiting_lends_its_cgroup_to_no_other():
    messages = single(7)[:-1] + single(8, limited=True)
    assert outline(Device().add(messages).read()) == [(None, 8, 1)]


def test_memory_stat_in_one_record_as_older_kernels_print_it():
    messages = [m for m in single(7) if not m.startswith(("file", "shmem"))]
    messages = [r"anon 9\x0afile 8\x0ashmem 7\x0a" if m.startswith("anon") else m for m in messages]
    (report,) = Device().add(messages).read()
    assert (report.stat.anon, report.stat.file, report.stat.shmem) == (9, 8, 7)


def test_escapes_in_a_unit_name():
    unit = SimpleNamespace(path=r"/system.slice/a\x5cx2db.service")
    assert Device().add(group(unit)).read()[0].path == r"/system.slice/a\x2db.service"


def test_overwritten_records_join_no_two_reports():
    device = Device().add(single(7)[:-2])
    device.chunks.append(LogChunk(b"", overrun=True))
    (report,) = device.add(single(8, limited=True)).read()
    assert report.domain_limit is None


@pytest.mark.parametrize("uptime", [5, 5000])
def test_a_record_read_live_is_timed_by_the_wall_clock_whatever_the_drift(uptime):
    device = Device()
    device.read(now=2000)
    assert 2000 <= device.add(single(7), uptime=uptime).read(now=2001)[0].time <= 2001


@given(st.lists(st.one_of(st.sampled_from(group() + single(9)), st.text()), max_size=30), st.data())
def test_any_order_and_any_cut_counts_no_more_than_the_kills_logged(messages, data):
    cut = [m[: data.draw(st.sampled_from([None, None, 30, 120]))] for m in messages]
    reports = Device().add(cut).read()
    assert sum(report.counted for report in reports) == sum("file-rss:5780kB" in m for m in cut)


@given(st.text(max_size=15))
def test_no_process_name_changes_the_count_or_the_cgroup(name):
    escaped = "".join(f"\\x{byte:02x}" for byte in name.encode())
    assert outline(Device().add(group(name=escaped)).read()) == [(VICTIM.path, 7, 3)]
