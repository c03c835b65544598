"""No sink loses an incident in silence, and none that is stuck stops the agent."""

import fcntl
import json
import os
import sys
from contextlib import suppress

import pytest

from swaplens.health import Vitals
from swaplens.model.journal import Entry, Kept, News, pack
from swaplens.store import output, sinks
from tests.support.agent import serving
from tests.support.programs import eventually


def news(number):
    text = json.dumps({"id": number, "padding": "x" * 5000}).encode()
    return News(Entry(str(number), "oom_kill", "web", 0, 0, pack(text)), None)


@pytest.fixture
def full_pipe():
    """Its ends, and how many bytes it holds."""
    reader, writer = os.pipe()
    size = os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    yield reader, writer, size
    for end in (reader, writer):
        with suppress(OSError):
            os.close(end)


def test_a_blocked_output_is_down_counts_what_it_loses_and_recovers(full_pipe, monkeypatch):
    reader, writer, size = full_pipe
    health = Vitals().sink("stdout")
    with open(writer, "w", closefd=False) as stdout, open(reader, "rb", closefd=False) as pipe:
        monkeypatch.setattr(sys, "stdout", stdout)
        monkeypatch.setattr(output, "MAX_WAITING_BYTES", 18_000)
        monkeypatch.setattr(output, "BLOCKED_SECONDS", 0)
        journal = sinks.Sinks(output.LineWriter(health), None, None)
        journal.record("kills", Kept((), None), list(map(news, range(5))))
        assert health.status.errors == 2
        journal.recall("kills")
        assert not health.is_up
        pipe.read(size)
        assert [json.loads(pipe.readline())["id"] for _ in range(3)] == [0, 1, 2]
        eventually(lambda: health.is_up)


def test_an_error_in_a_sink_ends_no_thread_and_loses_no_incident(tmp_path, monkeypatch):
    class Faulty:
        is_mended = False

        def fileno(self):
            if not self.is_mended:
                raise RuntimeError("a bug")
            return file.fileno()

    health, stdout = Vitals().sink("stdout"), Faulty()
    monkeypatch.setattr(sinks, "RESTART_SECONDS", 0.01)
    with open(tmp_path / "out", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        journal = sinks.Sinks(output.LineWriter(health), None, None)
        journal.record("kills", Kept((), None), [news(7)])
        eventually(lambda: health.status and "a bug" in health.status.problem)
        stdout.is_mended = True
        eventually(lambda: health.is_up)
    assert json.loads((tmp_path / "out").read_text())["id"] == 7


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: os.close(1), "Bad file descriptor"),
        (lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 1), "No space left"),
    ],
    ids=["closed", "full"],
)
def test_an_output_that_takes_nothing_is_reported(node, tmp_path, spoil, cause):
    node.add_pod("web")["server"].kill()
    with serving(tmp_path, *node.flags, preexec_fn=spoil) as agent:
        eventually(lambda: agent.scrape.value("sink_up", sink="stdout") == 0)
        eventually(lambda: cause in agent.stderr)
        assert len(agent.incidents) == 1
        agent.process.terminate()
        assert agent.process.wait(30) == 0
        assert "Traceback" not in agent.stderr


@pytest.mark.parametrize("how", ["blocked", "closed"])
def test_useless_outputs_stop_neither_sampling_nor_sigterm(node, tmp_path, full_pipe, how):
    def spoil():
        for descriptor in (1, 2):
            os.dup2(full_pipe[1], descriptor) if how == "blocked" else os.close(descriptor)

    victim = node.add_pod("web")["server"]
    with serving(tmp_path, *node.flags, preexec_fn=spoil) as agent:
        node.pods_file.write_text("{")  # So that the sampler has something to log.
        eventually(lambda: agent.scrape.value("source_up", source="pods") == 0)
        victim.kill()
        eventually(lambda: agent.scrape.value("container_oom_kills_total") == 1)
        agent.process.terminate()
        assert agent.process.wait(30) == 0
