"""The real process over a host root that changes."""

import json
import os
import re
import resource
import signal
import urllib.error
from pathlib import Path

import pytest

from tests.support.agent import Scrape, serving
from tests.support.fake_node import MIB
from tests.support.programs import eventually, swaplens


def test_it_follows_the_node_and_tells_of_a_kill_everywhere(node, tmp_path):
    with serving(tmp_path, *node.flags) as agent:
        victim = node.add_pod("web")["server"]
        victim.cgroup.set(swap=3 * MIB)
        eventually(lambda: agent.scrape.value("container_swap_usage_bytes") == 3 * MIB)
        victim.kill(name="\x1b[2J\x9b\x7f")
        victim.end()
        eventually(lambda: agent.incidents[0]["witnesses"] == ["kernel_log", "pod_status"])
        assert agent.scrape.value("container_oom_kills_total") == 1
        (line,) = eventually(lambda: agent.stdout.splitlines())
        assert line.isprintable()
        assert json.loads(line) | {"witnesses": None} == agent.incidents[0] | {"witnesses": None}
        assert "secret" not in agent.stdout + agent.stderr + agent.get("/api/v1/pods")


def test_it_is_ready_only_with_the_earlier_kills_and_agrees_with_one_sample(node, tmp_path):
    node.add_pod("web")["server"].kill(log=None)
    with serving(tmp_path, *node.flags) as agent:
        served = agent.scrape
    printed = Scrape(swaplens("metrics", *node.flags, check=True).stdout)
    assert served.value("container_oom_kills_total") == 1
    of_pods = ("swaplens_container", "swaplens_pod")
    assert [s for s in printed.samples if s.name.startswith(of_pods)] == [
        s for s in served.samples if s.name.startswith(of_pods) and "thrash" not in s.name
    ]


def test_flags_come_from_the_environment_too(node):
    node.add_pod("web")
    settings = {"SWAPLENS_HOST_ROOT": str(node.root), "SWAPLENS_KERNEL_LOG": "false"}
    scrape = Scrape(swaplens("metrics", env=os.environ | settings).stdout)
    assert scrape.by("source", "source_up") == {"cgroups": 1, "node": 1}
    assert scrape.value("container_memory_usage_bytes", pod="web") == MIB


def test_a_stuck_sampler_fails_its_health_and_sigterm_still_ends_it(node, tmp_path):
    with serving(tmp_path, *node.flags, "--state-dir", tmp_path) as agent:
        os.mkfifo(node.root / "stuck")
        (node.root / "stuck").replace(node.root / "proc/meminfo")  # Opening it blocks.

        def status(path):
            try:
                return agent.get(path) and 200
            except urllib.error.HTTPError as error:
                return error.code

        eventually(lambda: status("/healthz") == 503, 60, 0.5)
        assert (status("/metrics"), status("/readyz"), status("/api/v1/oom")) == (503, 503, 200)
        agent.process.send_signal(signal.SIGTERM)
        assert agent.process.wait(30) == 0
        assert "Traceback" not in agent.stderr


def test_its_code_is_locked_in_ram_or_it_says_why_not(node, tmp_path):
    with serving(tmp_path, *node.flags) as agent:
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
        is_locked = int(re.search(r"VmLck:\s+(\d+)", status)[1]) > 0
        assert is_locked != ("cannot lock" in agent.stderr)


def test_it_keeps_within_a_small_descriptor_limit(node, tmp_path):
    for number in range(80):
        node.add_pod(f"pod-{number}")

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))

    with serving(tmp_path, *node.flags, preexec_fn=limit) as agent:
        for pod in node.pods:
            pod["server"].cgroup.set(swap=MIB)
        eventually(lambda: agent.scrape.total("container_swap_usage_bytes") == 80 * MIB)
        assert len(agent.scrape.series("container_memory_anon_bytes")) == 80
        assert agent.scrape.total("source_errors_total") == 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["metrics", "--host-root", "/no/such/root"], "/no/such/root"),
        (["metrics", "--pods-file", "/no/pods.json"], "/no/pods.json"),
        (["metrics", "--recording", "/no/capture"], "/no/capture"),
        (["metrics", "--kubeconfig", "/no/config", "--node-name", "a"], "/no/config"),
        (["metrics", "--kubeconfig", "/no/config"], "--node-name"),
        (["serve", "--listen", "nonsense"], "nonsense"),
        (["serve", "--listen", "127.0.0.1:0", "--host-root", "/no/such/root"], "/no/such/root"),
        (["serve", "--tls-cert", "/no/crt", "--tls-key", "/no/key"], "/no/crt"),
        (["capture", "--duration", "2h"], "2h"),
        (["capture", "--output", "/no/folder/a.tar.gz"], "/no/folder"),
    ],
)
def test_a_wrong_argument_gets_one_line_that_names_it(node, arguments, named):
    settings = {"SWAPLENS_HOST_ROOT": str(node.root)}
    if arguments[0] == "capture":
        settings["SWAPLENS_PODS_FILE"] = str(node.pods_file)
    done = swaplens(*arguments, env=os.environ | settings)
    assert done.returncode != 0
    (line,) = done.stderr.splitlines()
    assert named in line


def test_a_port_that_is_taken(node, tmp_path):
    with serving(tmp_path, *node.flags) as agent:
        done = swaplens("serve", "--listen", agent.url.removeprefix("http://"), *node.flags)
    assert (done.returncode, "Address already in use" in done.stderr) == (1, True)
