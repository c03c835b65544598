"""Asking agents through a real API server."""

import threading

import pytest

from swaplens.client.agent_api import AgentPages
from swaplens.client.cluster import fleet as fleet_module
from swaplens.client.cluster.fan_out import fan_out, width
from swaplens.client.cluster.fleet import Fleet, FleetSettings
from swaplens.errors import SwaplensError
from swaplens.kube.client import KubeClient
from tests.support.cluster import HUNG

PATIENT = 120


def fleet_of(cluster, user="agent", timeout=PATIENT, **settings):
    cluster.settle()
    return Fleet(
        KubeClient(cluster.api.kubeconfig(user)), FleetSettings(timeout=timeout, **settings)
    )


def name_of(agent):
    return agent.top().node.name


def causes(answers):
    return {gap.node: gap.cause for gap in answers.gaps}


def test_it_reads_several_pages_over_one_forward_with_and_without_tls(both):
    answers = fleet_of(both).ask(lambda agent: (name_of(agent), [p.name for p in agent.pods()]))
    assert answers.by_node == {"calm": ("calm", ["web"]), "hurt": ("hurt", ["vllm-0"])}
    assert answers.is_complete
    assert sorted(both.kubelet.forwards) == ["agent-calm", "agent-hurt"]


def test_each_node_that_gives_no_answer_is_named_with_its_cause(both):
    both.add_node("bare")
    both.add_node("windows", {"kubernetes.io/os": "windows"})
    both.add_agent("looping", None, waiting="CrashLoopBackOff")
    both.add_agent("deaf", None)
    answers = fleet_of(both).ask(name_of)
    assert answers.coverage == "2 of 5 nodes"
    assert [(gap.node, gap.cause, gap.message) for gap in answers.gaps] == [
        ("bare", "no_agent", "no agent runs there"),
        ("deaf", "agent_down", "cannot reach its agent: nothing listens on its port"),
        ("looping", "agent_down", "its agent is down (CrashLoopBackOff)"),
    ]


def test_a_page_that_an_agent_lacks_marks_it_as_older(both):
    answers = fleet_of(both).ask(lambda agent: agent.page("later", dict))
    assert causes(answers) == {"calm": "older_agent", "hurt": "older_agent"}


def test_a_hung_node_times_out(cluster):
    cluster.add_agent("stuck", HUNG)
    (gap,) = fleet_of(cluster, timeout=0.5).ask(name_of).gaps
    assert (gap.node, gap.cause, gap.message) == ("stuck", "timeout", "no answer in 0.5 s")


def test_nodes_that_hang_all_wait_at_the_same_time():
    everyone = threading.Barrier(60, timeout=PATIENT)
    arrivals = dict(fan_out(lambda _: everyone.wait(), range(60), 512))
    assert sorted(arrivals.values()) == list(range(60))


def test_a_slow_link_is_not_taken_for_hung_nodes():
    ages = [3.0] * 40
    assert width(ages, [6.0] * 48) < width(ages, [1.5] * 48) == width([], [0.2] * 48)
    assert width(ages, [0.2] * 48) == width([], [0.2] * 48) + 2 * len(ages)


def test_agents_are_found_in_any_namespace_and_a_missing_right_is_named(cluster, agents):
    cluster.add_agent("calm", agents["calm"], namespace="tools")
    assert fleet_of(cluster, "admin").ask(name_of).by_node == {"calm": "calm"}
    (gap,) = fleet_of(cluster).ask(name_of).gaps
    assert gap.cause == "forbidden"
    assert "pods/portforward in tools" in gap.message
    with pytest.raises(SwaplensError, match="you may not list pods in all namespaces"):
        fleet_of(cluster, "rotated").ask(name_of)


def test_the_namespaced_role_alone_gives_answers_that_are_marked_partial(both):
    bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/swaplens/rolebindings"
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "swaplens-operator"}
    subjects = [{"kind": "User", "name": "rotated"}]
    binding = {"metadata": {"name": "by-hand"}, "roleRef": role, "subjects": subjects}
    both.api.call("POST", bindings, binding)
    try:
        both.add_pod("shop/web", "calm")
        fleet = fleet_of(both, "rotated")
        answers = fleet.ask_about(fleet.locate("shop/web", None), name_of, has_news=bool)
    finally:
        both.api.call("DELETE", f"{bindings}/by-hand")
    assert list(answers.by_node) == ["calm", "hurt"]
    assert causes(answers) == {None: "forbidden"}


def test_a_pod_that_only_carries_the_label_is_not_believed(both, agents):
    both.add_agent("other", agents["calm"], namespace="tenant")
    with pytest.raises(SwaplensError, match=r"\(swaplens, tenant\): choose with --agent-namespace"):
        fleet_of(both).ask(name_of)
    assert causes(fleet_of(both, agent_namespace="swaplens").ask(name_of)) == {"other": "no_agent"}


def owned_by(kind, name, **labels):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": True}
    return {"ownerReferences": [owner], "labels": labels}


@pytest.mark.parametrize(
    ("name", "has_news", "asked"),
    [
        ("shop/web-5d-x", False, ["calm"]),
        ("web-5d-x", False, ["calm"]),
        ("shop/db-0", True, ["calm"]),
        ("shop/db-0", False, ["calm", "hurt"]),  # An earlier db-0 may have been evicted.
        ("shop/web", True, ["calm", "hurt"]),
        ("shop/gone", True, ["calm", "hurt"]),
        ("shop/a,b=c", True, ["calm", "hurt"]),
    ],
)
def test_only_the_nodes_that_may_know_of_a_pod_are_asked(both, name, has_news, asked):
    replica = owned_by("ReplicaSet", "web-5d", **{"pod-template-hash": "5d"})
    both.add_pod("shop/web-5d-x", "calm", metadata=replica)
    both.add_pod("shop/db-0", "calm", metadata=owned_by("StatefulSet", "db"))
    fleet = fleet_of(both)
    answers = fleet.ask_about(fleet.locate(name, None), name_of, has_news=lambda _: has_news)
    assert list(answers.by_node) == asked
    assert sorted(both.kubelet.forwards) == [f"agent-{node}" for node in asked]
    assert fleet.locate("web", "shop")[:3] == (("calm",), "shop", False)


@pytest.mark.parametrize(("has_news", "heard"), [(False, ["calm", "hurt"]), (True, ["calm"])])
def test_the_other_nodes_do_not_wait_for_a_pods_slow_node(both, monkeypatch, has_news, heard):
    monkeypatch.setattr(fleet_module, "_HEAD_START", 0)
    both.add_pod("shop/db-0", "calm", metadata=owned_by("StatefulSet", "db"))
    together, fleet = threading.Barrier(2, timeout=PATIENT), fleet_of(both)
    where = fleet.locate("shop/db-0", None)
    answers = fleet.ask_about(where, lambda _: together.wait(), has_news=lambda _: has_news)
    assert list(answers.by_node) == heard


def test_following_keeps_its_forwards_and_picks_up_a_node_that_returns(both, agents, monkeypatch):
    monkeypatch.setattr(fleet_module, "_LEAST_PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(fleet_module, "_RELIST_SECONDS", 0)
    both.add_agent("late", None)
    rounds = fleet_of(both).follow(AgentPages.top)
    assert causes(next(rounds)) == {"late": "agent_down"}
    both.kubelet.ports["swaplens", "agent-late", 10410] = agents["calm"]
    whole = next(a for a, _ in zip(rounds, range(1000), strict=False) if a.is_complete)
    assert sorted(whole.by_node) == ["calm", "hurt", "late"]
    assert both.kubelet.forwards.count("agent-hurt") == 1
