import json
import runpy
import shlex
import signal
import subprocess

import pytest

from swaplens.sampling.replay import Replay, in_real_time
from tests.support.agent import serving
from tests.support.programs import REPOSITORY, eventually, free_port
from tests.support.terminal import line_of, record, refusal, shown


def test_the_bundled_recording_has_rates_and_a_kill_at_once_and_its_hints_work(tmp_path):
    with serving(tmp_path, command="demo") as demo:
        scrape = demo.scrape
        assert scrape.total("container_oom_kills_total")
        assert scrape.total("container_thrash_bytes_per_second")
        assert "This is a recording" in eventually(lambda: demo.stdout)
        hints = [line for line in demo.stdout.splitlines() if "-m swaplens" in line and "#" in line]
        listed, explained, top = (
            subprocess.check_output(shlex.split(hint, comments=True), text=True) for hint in hints
        )
        assert "RECORDING" in top
        assert "(a recording)" in " ".join(listed.split())
        assert "kubectl set resources deployment/indexer -n batch" in explained
        eventually(lambda: demo.scrape.text != scrape.text)
        demo.process.send_signal(signal.SIGINT)
        assert (demo.process.wait(30), demo.stderr) == (0, "")


def test_it_starts_at_the_first_kill_with_ages_on_its_own_clock(tmp_path, recording):
    with serving(tmp_path, "--recording", recording, command="demo") as demo:
        assert line_of(shown("oom", "--url", demo.url), "crashing").split()[1] == "s"


def test_a_short_recording_without_a_kill_plays_in_a_loop(tmp_path, node):
    path = record(node, range(2), tmp_path / "short.tar.gz")
    with serving(tmp_path / "demo", "--recording", path, command="demo") as demo:
        times = [0]

        def has_started_over():
            times.append(json.loads(demo.get("/api/v1/top"))["time"])
            return times[-1] < times[-2]

        eventually(has_started_over)


def test_playback_keeps_the_recordings_pace(recording, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[-1])
    monkeypatch.setattr("time.sleep", lambda seconds: clock.append(clock[-1] + seconds))
    played = list(in_real_time(Replay(recording).run()))
    start = played[0].snapshot.time
    assert [each.at for each in played] == pytest.approx(
        [each.snapshot.time - start for each in played], abs=0.001
    )


def test_a_wrong_recording_is_named(tmp_path):
    flags = ("--listen", f"127.0.0.1:{free_port()}", "--recording", tmp_path / "absent")
    assert str(tmp_path / "absent") in refusal("demo", *flags)


def test_the_picture_of_top_is_up_to_date():
    drawn = runpy.run_path(REPOSITORY / "docs/top_picture.py")["picture"]()
    is_current = drawn == (REPOSITORY / "docs/top.svg").read_text(encoding="utf-8")
    assert is_current, "run `python docs/top_picture.py`"
