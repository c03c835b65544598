"""Which source `top` and `oom` read, and what they say of a wrong one."""

import json
import os
import ssl
import subprocess
import sys
from contextlib import contextmanager
from http import HTTPStatus

import pytest
from click.testing import CliRunner

from swaplens.api.server import Address, Response, Server
from swaplens.cli import COMMANDS, oom, origin
from tests.support.agent import serving
from tests.support.fake_node import FakeNode
from tests.support.programs import eventually, free_port, require
from tests.support.terminal import refusal, shown

both_commands = pytest.mark.parametrize("command", ["top", "oom"])


@contextmanager
def answering(answer_for):
    with Server(Address("127.0.0.1", 0), lambda path, _: answer_for(path)) as server:
        server.start()
        yield f"http://127.0.0.1:{server.server_address[1]}"


def test_the_command_line_beats_the_environment_of_the_agents_pod(node, tmp_path, recording):
    node.add_pod("of-the-agent")
    other = FakeNode(tmp_path / "other")
    other.add_pod("of-the-root")
    with serving(tmp_path / "agent", *node.flags) as agent:
        env = os.environ | {"SWAPLENS_URL": agent.url, "SWAPLENS_HOST_ROOT": str(other.root)}
        assert "of-the-agent" in shown("top", env=env)
        assert "of-the-root" in shown("top", "--host-root", other.root, env=env)
        assert "of-the-root" in shown("top", "--pods-file", other.pods_file, env=env)
        assert "thrashing" in shown("top", "--recording", recording, env=env)
        assert "standard input" in shown("oom", "--from", "-", input="", env=env)
        env["SWAPLENS_RECORDING"] = str(recording)
        assert "of-the-agent" in shown("top", "--url", agent.url.removeprefix("http://"), env=env)


def test_with_no_source_it_tries_the_default_agent_then_the_node(node, tmp_path, monkeypatch):
    def run(*flags):
        done = CliRunner().invoke(oom.command, flags, default_map={"host_root": node.root})
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    monkeypatch.setattr(oom, "hide_log", lambda: None)
    with serving(tmp_path / "agent", *node.flags) as agent:
        monkeypatch.setattr(origin, "DEFAULT_ADDRESS", agent.url.removeprefix("http://"))
        assert f"according to the agent at {agent.url}" in run()
    assert "no agent answers at" in run()
    assert f"reading the node at {node.root}" in run("-o", "json")


def test_two_sources_are_refused(node, recording):
    assert "--recording or --host-root" in refusal("top", "--recording", recording, *node.flags)
    assert "--from or --recording" in refusal("oom", "--from", "-", "--recording", recording)


@pytest.mark.parametrize("command", ["top", "oom", "doctor"])
@pytest.mark.parametrize("flag", ["--host-root", "--recording"])
def test_a_wrong_path_is_named(tmp_path, command, flag):
    assert str(tmp_path / "absent") in refusal(command, flag, tmp_path / "absent")


@both_commands
def test_a_wrong_url_is_named(command):
    url = f"http://127.0.0.1:{free_port()}"
    assert refusal(command, "--url", url) == f"Error: cannot reach {url}: Connection refused"
    assert "--url takes an agent's URL" in refusal(command, "--url", "127.0.0.1:port")
    assert "secret" not in refusal(command, "--url", url.replace("//", "//me:secret@"))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Response(b"<html>"), "is not a swaplens agent"),
        (Response(b"", status=HTTPStatus.NOT_FOUND), "answered 404"),
        (Response(b"\x1b[2Jstuck", status=HTTPStatus.SERVICE_UNAVAILABLE), "ready: \\x1b[2Jstuck"),
        (Response(b'{"format": 2}'), "format 2"),
        (Response(b" " * (33 << 20)), "over 32 MiB"),
    ],
    ids=["html", "absent", "stuck", "newer", "huge"],
)
def test_a_wrong_answer_is_named(answer, cause):
    with answering(lambda path: answer) as url:
        line = refusal("top", "--url", url)
    assert cause in line
    assert url in line


def test_a_stuck_agent_still_gives_its_kills():
    kills = Response(json.dumps([{"kind": "oom_incident", "id": "a-1", "pod": "vllm"}]).encode())
    stuck = Response(b"stuck", status=HTTPStatus.SERVICE_UNAVAILABLE)
    with answering(lambda path: kills if path == "/api/v1/oom" else stuck) as url:
        assert shown("oom", "vllm", "--url", url).startswith("OOM kill in vllm")


def test_tls_is_verified_unless_told_otherwise(node, tmp_path):
    node.add_pod("vllm")
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    make = [require("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(make, check=True, capture_output=True)
    tls = ("--tls-cert", certificate, "--tls-key", key)
    with serving(tmp_path / "agent", *node.flags, *tls, wait=False) as agent:
        url = agent.url = agent.url.replace("http:", "https:")
        trust = ssl.create_default_context(cafile=certificate)
        eventually(lambda: agent.get("/readyz", context=trust))
        assert "--ca-file, or --insecure" in refusal("top", "--url", url)
        assert "vllm" in shown("top", "--url", url, "--ca-file", certificate)
        assert "vllm" in shown("top", "--url", url, env=os.environ | {"SWAPLENS_INSECURE": "true"})
        assert str(key) in refusal("top", "--url", url, "--ca-file", key)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_and_a_version(command):
    assert f"swaplens {command}" in shown(command, "--help").partition("Examples:")[2]
    assert shown(command, "--version").startswith("swaplens ")


def test_the_agent_loads_no_view():
    check = "import sys, swaplens.cli.serve; sys.exit('rich' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("command", ["why", "top", "oom", "doctor"])
def test_a_command_that_asks_an_agent_loads_no_sampler(node, tmp_path, command):
    flags = ["--once"] * (command == "top")
    with serving(tmp_path, *node.flags) as agent:
        words = ["-X", "importtime", "-m", "swaplens", command, "--url", agent.url, *flags]
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    assert "swaplens.client.agent_api" in done.stderr
    assert "swaplens.sampling.sampler" not in done.stderr
