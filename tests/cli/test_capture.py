import gzip
import io
import json
import signal
import tarfile
from contextlib import closing
from unittest.mock import Mock

import pytest

from swaplens.collector import Step
from swaplens.errors import SwaplensError
from swaplens.host.archive import MAX_FRAME_SIZE, read_archive
from swaplens.host.live import LiveHost
from swaplens.model.readings import Moment
from swaplens.sampling.capture import capture as record
from swaplens.sampling.collectors import Inputs
from tests.support.agent import Scrape
from tests.support.fake_node import KIB, MIB, write
from tests.support.programs import SWAPLENS, eventually, running, swaplens

MANIFEST = ("manifest.json", b'{"format": 1}')


def replay(archive):
    return Scrape(swaplens("metrics", "--recording", archive, check=True).stdout)


def pack(path, *members):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def test_a_capture_replays_what_happened_and_holds_no_secret(node, tmp_path):
    victim, archive = node.add_pod("web")["server"], tmp_path / "node.tar.gz"
    node.log("audit: secret-log-line")
    write(node.root / "proc/mounts", "//secret-server/share /mnt cifs rw 0 0\n")
    with running([*SWAPLENS, "capture", "--duration=4s", "-o", archive, *node.flags]) as capture:
        eventually(archive.exists)
        victim.kill(swap=1024 * MIB)
        victim.end()
        victim.start()
        victim.cgroup.set(swap=5 * MIB)
        assert capture.wait(60) == 0
    scrape = replay(archive)
    assert scrape.value("container_swap_usage_bytes") == 5 * MIB
    assert scrape.value("container_oom_kills_total") == 1
    assert scrape.value("container_last_oom_timestamp_seconds", swap="exhausted")
    unpacked = gzip.decompress(archive.read_bytes())
    assert b"python3 invoked oom-killer" in unpacked
    assert b"secret" not in unpacked


def test_ctrl_c_ends_it_with_a_whole_archive(node, tmp_path):
    node.add_pod("web")
    archive = tmp_path / "node.tar.gz"
    with running(
        [*SWAPLENS, "capture", "--duration=59m30s", "-o", archive, *node.flags]
    ) as capture:
        eventually(archive.exists)
        capture.send_signal(signal.SIGINT)
        assert capture.wait(60) == 0
    assert replay(archive).value("container_memory_usage_bytes") == MIB


def test_it_overwrites_nothing(node):
    before = node.pods_file.read_bytes()
    done = swaplens("capture", "--duration=0", "-o", node.pods_file, *node.flags)
    assert (done.returncode, node.pods_file.read_bytes()) == (1, before)


def test_no_name_in_an_archive_reaches_the_file_system(tmp_path):
    frame = json.dumps({"time": 1, "steady": 1, "files": {"../../a": "x"}}).encode()
    (folder := tmp_path / "deep/er").mkdir(parents=True)
    archive = pack(folder / "a.tar.gz", MANIFEST, ("../b", frame), (f"{tmp_path}/c", frame))
    swaplens("metrics", "--recording", archive, check=True, cwd=folder)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [archive]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("frame0/proc/meminfo", b"")], "not a swaplens capture"),
        ([("manifest.json", b'{"format": 3}')], "format 3"),
        ([MANIFEST], "no frame"),
        ([MANIFEST, ("frames/0.json", b"[]")], "frames/0.json is malformed"),
        ([MANIFEST, ("frames/0.json", MAX_FRAME_SIZE + 1)], "over 64 MiB"),
        ([MANIFEST, ("x" * (1 << 17), b"")], "cannot read"),
    ],
)
def test_a_bad_archive_is_refused_in_one_line(tmp_path, members, cause):
    archive = pack(tmp_path / "a.tar.gz", *((name, bytes(content)) for name, content in members))
    done = swaplens("metrics", "--recording", archive)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, str(archive) in line) == (1, True, True)


def test_an_archive_that_is_cut_short_is_refused(node, tmp_path):
    archive = tmp_path / "node.tar.gz"
    swaplens("capture", "--duration=0", "-o", archive, *node.flags, check=True)
    archive.write_bytes(archive.read_bytes()[:-20])
    done = swaplens("metrics", "--recording", archive)
    assert (done.returncode, done.stdout) == (1, "")


def test_recording_ends_before_the_archive_is_too_large_to_read(node, tmp_path, monkeypatch):
    monkeypatch.setattr("swaplens.host.archive.MAX_FRAME_SIZE", 32 * KIB)
    monkeypatch.setattr("swaplens.host.archive.MAX_TOTAL_SIZE", 128 * KIB)
    # In a tar, a frame takes at least 1 KiB.
    steps = [Step(Moment(node.clock() + second, second), True) for second in range(200)]
    monkeypatch.setattr("swaplens.sampling.capture.live_steps", lambda *_: steps)
    archive = tmp_path / "node.tar.gz"
    with closing(LiveHost(node.root)) as host, archive.open("wb") as file:
        record(Mock(inputs=Inputs(host)), file, goes_on=lambda _: True, read_more=Mock())
    assert 64 * KIB < len(gzip.decompress(archive.read_bytes())) <= 128 * KIB
    assert 1 < len(list(read_archive(archive)[1])) < 128


def test_an_archive_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("swaplens.host.archive.MAX_TOTAL_SIZE", 100 * KIB)
    frame = ("frames/0.json", b'{"time": 1, "steady": 1}'.ljust(40 * KIB))
    _, frames = read_archive(pack(tmp_path / "two.tar.gz", MANIFEST, frame, frame))
    assert len(list(frames)) == 2
    _, frames = read_archive(pack(tmp_path / "three.tar.gz", MANIFEST, frame, frame, frame))
    with pytest.raises(SwaplensError, match="unpacks to over"):
        list(frames)
