"""What `oom --from` makes of long, odd and pasted logs."""

import json
import tarfile
from datetime import UTC, datetime

import pytest

from swaplens.client import incident_log
from swaplens.client.incident_log import read_log
from swaplens.errors import SwaplensError
from swaplens.kernel.log import parse_records
from swaplens.kernel.oom_records import ReportAssembler
from tests.support.programs import REPOSITORY


def line(id, **fields):
    return json.dumps({"kind": "oom_incident", "id": id, **fields}) + "\n"


def test_only_the_last_incidents_are_kept_unless_an_earlier_one_is_named(monkeypatch):
    monkeypatch.setattr(incident_log, "MAX_INCIDENTS", 2)
    lines = [line("a", pod="early"), *(line(id, pod="loop") for id in "bcd")]
    incidents, caveat = read_log(lines, "log")
    assert ([each.id for each in incidents], "first 2 incidents" in caveat) == (["c", "d"], True)
    (early,), caveat = read_log(lines, "log", about=["early", None])
    assert (early.id, caveat) == ("a", "")


def test_only_as_many_incidents_are_kept_as_fit_the_size(monkeypatch):
    monkeypatch.setattr(incident_log, "MAX_SIZE", 2500)
    incidents, caveat = read_log([line(id, advice="x" * 1000) for id in "abcde"], "log")
    assert ([each.id for each in incidents], "first 3 incidents" in caveat) == (["d", "e"], True)


def test_odd_lines_are_counted_and_the_rest_is_read():
    odd = ['{"kind":"oom_incident","count":3}\n', line("newer", format=99), "\ufffd,\n"]
    incidents, caveat = read_log([line("a"), *odd, line("b")], "log")
    assert ([each.id for each in incidents], "left out 2 lines" in caveat) == (["a", "b"], True)


def test_dockers_pieces_are_joined():
    whole = line("a", advice="x" * 20000)
    pieces = [("stdout", whole[:16384]), ("stderr", "between\n"), ("stdout", whole[16384:])]
    lines = [json.dumps({"log": text, "stream": stream}) for stream, text in pieces]
    assert [len(each.advice) for each in read_log(lines, "log").incidents] == [20000]


@pytest.fixture(scope="module")
def records():
    """What a real kernel logged."""
    with tarfile.open(REPOSITORY / "fixtures/linux-7.3-systemd.tar.gz") as archive:
        log = "".join(json.load(archive.extractfile(each)).get("log", "") for each in archive)
    return list(parse_records(log.encode()))


def at(record):
    return datetime.fromtimestamp(1_700_000_000 + record.uptime, UTC)


@pytest.mark.parametrize(
    "prefix",
    [
        lambda record: f"[{record.uptime:12.6f}] ",
        lambda record: f"[{at(record).ctime()}] ",
        lambda record: f"{at(record):%b %d %H:%M:%S} node-a kernel: ",
        lambda record: f"{at(record):%Y-%m-%dT%H:%M:%S%z} node-a kernel: [{record.uptime:.6f}] ",
        None,
    ],
    ids=["dmesg", "dmesg-T", "journal", "iso", "kmsg"],
)
def test_a_pasted_log_gives_the_kills_that_the_device_does(records, prefix):
    assembler = ReportAssembler(4096)
    for record in records:
        assembler.add(record.sequence, record.uptime, record.text, record.continues)
    expected = [(report.victim.pid, report.processes) for report in assembler.take()]
    text = "".join(f"{prefix(r)}{r.text}\r\n" if prefix else r.raw.decode() for r in records)
    incidents, _ = read_log(text.splitlines(keepends=True), "log")
    assert expected
    assert [(each.victim.pid, each.processes) for each in incidents] == expected
    assert any(each.pod_uid for each in incidents)


def test_no_kills_is_said_only_of_a_log():
    for quiet in (
        "[    0.000000] Linux version 6.12",
        "2027-01-02 03:04:05,678 INFO gpu: no",
        "[]",
    ):
        assert read_log([quiet], "log").incidents == []
    with pytest.raises(SwaplensError, match=r"pods\.json is not an agent's log"):
        read_log(['{"items": []}'], "pods.json")
