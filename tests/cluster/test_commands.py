"""`kubectl swaplens`, with no more rights than the chart gives."""

import json
import os
import subprocess
import sys
from http import HTTPStatus

import pytest

from swaplens.api.server import Address, Response, Server
from tests.support.cluster import PLUGIN, kubectl_swaplens
from tests.support.programs import swaplens
from tests.support.terminal import in_terminal, line_of

PATIENT = "--request-timeout=2m"


def answer(*arguments, status=0):
    done = kubectl_swaplens(*arguments, PATIENT)
    assert done.returncode == status, done.stderr
    return done


def json_of(*arguments, status=0):
    return json.loads(answer(*arguments, "-o", "json", status=status).stdout)


def test_top_ranks_the_whole_cluster(both):
    top = json_of("top")
    assert (top["complete"], top["gaps"]) == (True, [])
    assert [(row["node"], row["pod"]) for row in top["containers"]] == [
        ("hurt", "vllm-0"),
        ("calm", "web"),
    ]
    table = answer("top", "--rows=1").stdout
    assert line_of(table, "inference/vllm-0").startswith("hurt ")
    assert "The first 1 of 2 rows" in table
    assert "shop/web" not in table


@pytest.mark.parametrize(
    ("flags", "pods"),
    [(["-n", "shop"], ["web"]), (["-An", "shop"], ["vllm-0", "web"]), (["--node=calm"], ["web"])],
)
def test_flags_narrow_it_as_in_kubectl(both, flags, pods):
    assert [row["pod"] for row in json_of("top", *flags)["containers"]] == pods


def test_top_of_one_pod_asks_only_its_node(both):
    both.add_pod("shop/web", "calm")
    both.settle()
    assert [row["pod"] for row in json_of("top", "web")["containers"]] == ["web"]
    assert both.kubelet.forwards == ["agent-calm"]


def test_plain_swaplens_asks_the_cluster_only_when_told_to_on_the_command_line(both, node):
    assert "2 nodes" in swaplens("top", "--cluster", "--context=test", PATIENT).stdout
    node.add_pod("local")
    variables = {"SWAPLENS_CLUSTER": "1", "SWAPLENS_CONTEXT": "test"}
    assert "local" in swaplens("top", *node.flags, env=os.environ | variables).stdout
    assert "local" in kubectl_swaplens("top", *node.flags).stdout
    assert "give one source" in swaplens("top", "--cluster", "--url=localhost:1").stderr


@pytest.mark.parametrize("command", ["top", "oom", "doctor"])
def test_a_partial_answer_never_looks_complete(both, command):
    both.add_node("bare")
    both.settle()
    partial = json_of(command, status=4)
    assert partial["complete"] is False
    assert partial["gaps"] == [
        {"node": "bare", "cause": "no_agent", "message": "no agent runs there"}
    ]
    done = answer(command, status=4)
    assert "2 of 3 nodes" in done.stdout
    assert "bare: no agent runs there" in done.stderr


def test_with_no_answer_at_all_it_fails(both):
    done = answer("top", "--node=typo", status=1)
    assert done.stderr == "Error: no agent answered: typo: the cluster has no such node\n"


def test_top_stays_live_and_shows_a_node_that_drops_out(both, tmp_path):
    with in_terminal(tmp_path, "top", PATIENT, program=PLUGIN, columns=100) as terminal:
        assert "shop/web" in terminal.screen("2 nodes")
        both.kubelet.ports.pop(("swaplens", "agent-calm", 10410))
        both.kubelet.hang_up()
        screen = terminal.screen("1 of 2 nodes")
        assert "Missing: calm: cannot reach its agent" in screen
        assert "shop/web" not in screen
        terminal("send-keys", "q")
        terminal.screen("exit 0 icanon")


def test_oom_finds_the_kill_of_a_pod_that_is_gone(both):
    assert [(kill["node"], kill["pod"]) for kill in json_of("oom")] == [("hurt", "vllm-0")]
    assert json_of("oom", "inference/vllm-0") == json_of("oom")
    assert "did you mean vllm-0?" in answer("oom", "vllm-1", status=1).stderr


def test_oom_asks_only_the_node_of_a_pod(both):
    both.add_pod("inference/vllm-0", "hurt")
    both.settle()
    assert "According to the node hurt." in answer("oom", "inference/vllm-0").stdout
    assert both.kubelet.forwards == ["agent-hurt"]


def test_doctor_groups_equal_findings(both):
    nodes = {(c["check"], c["status"]): c["nodes"] for c in json_of("doctor")}
    assert nodes["cgroups", "ok"] == ["calm", "hurt"]
    assert (nodes["swap size", "warn"], nodes["swap size", "ok"]) == (["calm"], ["hurt"])
    assert nodes["safe to swap", "warn"] == ["calm"]
    assert "2 nodes: v2, with the memory controller" in answer("doctor").stdout


def test_doctor_names_an_agent_of_the_first_release(both):
    def first_release(path, takes_gzip):
        if path == "/":
            return Response(b"swaplens\n/metrics\n/api/v1/oom\n/api/v1/pods\n/api/v1/top\n")
        return Response(b"not found\n", status=HTTPStatus.NOT_FOUND)

    with Server(Address("127.0.0.1", 0), first_release) as server:
        server.start()
        both.add_agent("old", server.server_address[1])
        both.settle()
        (gap,) = json_of("doctor", status=4)["gaps"]
    assert (gap["node"], gap["cause"]) == ("old", "older_agent")


def test_the_usage_text_names_kubectl():
    assert kubectl_swaplens("top", "--help").stdout.startswith("Usage: kubectl swaplens top ")


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["doc"], ["doctor", ":4"]),
        (["top", "--con"], ["--context", ":4"]),
        (["top", "--sort", "th"], ["thrash", ":4"]),
        (["top", "--kubeconfig", ""], [":0"]),
    ],
)
def test_completion_for_kubectl(words, offered):
    program = [sys.executable, "-c", "from swaplens.cli.plugin import complete; complete()"]
    lines = subprocess.check_output([*program, *words], text=True).splitlines()
    assert [line.partition("\t")[0] for line in lines] == offered


def test_completion_for_a_shell():
    asked = {"_KUBECTL_SWAPLENS_COMPLETE": "bash_complete", "COMP_CWORD": "1"}
    env = os.environ | asked | {"COMP_WORDS": "kubectl-swaplens doc"}
    assert kubectl_swaplens(env=env).stdout == "plain,doctor\n"
