"""`why` across a cluster. Each printed command is run, as an administrator, on the API server."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from swaplens.api.schema.incidents import IncidentPage
from swaplens.api.schema.pods import ServedPod
from swaplens.model.incidents.schema import Culprit, EvictionDetails, clock_time, from_kill
from swaplens.model.oom.incident import Incident
from tests.support.cluster import kubectl_swaplens
from tests.support.programs import require
from tests.support.why import GIB, MIB, NOW, agent_with, incident, listed, pages, said, why

DEPLOYMENTS = "/apis/apps/v1/namespaces/ai/deployments"


@pytest.fixture
def serve(cluster):
    with ExitStack() as stack:

        def add(node, *incidents, **more):
            cluster.add_agent(node, stack.enter_context(agent_with(pages(*incidents, **more))))
            cluster.settle()

        cluster.add_namespace("ai")
        yield add
    cluster.api.call("DELETE", DEPLOYMENTS)


def sized(request=None, limit=None, name="main", **more):
    amounts = {"requests": request, "limits": limit}
    resources = {field: {"memory": amount} for field, amount in amounts.items() if amount}
    return {"name": name, "image": "x", "resources": resources, **more}


def deploy(cluster, name, spec, *, pod=None, phase="Running"):
    """A Deployment, and its pod NAME-h-1 on the node `a`, with the spec `pod` if that differs."""
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    cluster.api.call("POST", DEPLOYMENTS, {"metadata": {"name": name}, "spec": body})
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-h", "uid": "1"}
    metadata = {"name": f"{name}-h-1", "labels": {"pod-template-hash": "h"}}
    metadata["ownerReferences"] = [owner | {"controller": True}]
    if phase:
        pods, spec = "/api/v1/namespaces/ai/pods", (pod or spec) | {"nodeName": "a"}
        cluster.api.call("POST", pods, {"metadata": metadata, "spec": spec})
        running = [{"name": each["name"], "state": {"running": {}}, "resources": each["resources"]}
                   for each in spec["containers"]]  # fmt: skip
        status = {"phase": phase, "containerStatuses": running}
        cluster.api.call("PATCH", f"{pods}/{name}-h-1/status", {"status": status})


def thrash(name):
    owner = {"workload_kind": "Deployment", "workload": name}
    return incident("swap_thrash", f"ai/{name}-h-1", suggested_limit_bytes=2 * GIB, **owner)


def paste(cluster, name):
    """Runs the comments and commands on the screen, and returns how many commands there were."""
    screen = why(f"ai/{name}-h-1", "--cluster").stdout.splitlines()
    script = [line for line in screen if line.startswith(("# ", "kubectl "))]
    path = f"{Path(require('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"
    folder = cluster.api.folder
    env = {"KUBECONFIG": str(cluster.api.kubeconfig()), "PATH": path, "HOME": str(folder)}
    done = subprocess.run(["sh", "-ec", "\n".join(script)], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return sum(line.startswith("kubectl") for line in script)


def memory(cluster, name, *, of_pod=False):
    """The request and limit of `main`."""
    if of_pod:
        spec = cluster.api.call("GET", f"/api/v1/namespaces/ai/pods/{name}-h-1")["spec"]
    else:
        spec = cluster.api.call("GET", f"{DEPLOYMENTS}/{name}")["spec"]["template"]["spec"]
    (main,) = (
        c for c in spec["containers"] + spec.get("initContainers", []) if c["name"] == "main"
    )
    return tuple(main["resources"].get(field, {}).get("memory") for field in ("requests", "limits"))


def test_a_pasted_fix_raises_the_limit_and_never_lowers_one(cluster, serve):
    small, other = sized("512Mi", "1Gi"), sized("64Mi", name="other")
    fixed = {"name": "main", "image": "x", "resources": {"limits": {"memory": "1Gi", "cpu": 1}}}
    sidecar = {"initContainers": [small | {"restartPolicy": "Always"}], "containers": [other]}
    plain = {"containers": [small]}
    deploy(cluster, "plain", plain)
    deploy(cluster, "fixed", {"containers": [fixed]})
    deploy(cluster, "sidecar", sidecar)
    deploy(cluster, "init", {"initContainers": [small], "containers": [other]})
    deploy(cluster, "ended", plain, phase="Failed")
    deploy(cluster, "gone", plain, phase=None)
    deploy(cluster, "raised", {"containers": [sized("512Mi", "8Gi")]}, pod=plain)
    deploy(cluster, "resized", plain, pod={"containers": [sized("512Mi", "3Gi")]})
    deploy(cluster, "injected", {"containers": [other]}, pod={"containers": [other, small]})
    was, mended = ("512Mi", "1Gi"), ("512Mi", "2Gi")
    expected = {  # The pod, and its template.
        "plain": (mended, mended),
        "fixed": (("2Gi", "2Gi"), ("2Gi", "2Gi")),
        "sidecar": (mended, mended),
        "init": (was, mended),
        "ended": (was, mended),
        "gone": (None, mended),
        "raised": (mended, ("512Mi", "8Gi")),
        "resized": (("512Mi", "3Gi"), ("512Mi", "3Gi")),
        "injected": (mended, None),
    }
    serve("a", *map(thrash, expected))
    for name, (pod, template) in expected.items():
        assert paste(cluster, name), name
        assert pod is None or memory(cluster, name, of_pod=True) == pod, name
        assert template is None or memory(cluster, name) == template, name
    cluster.settle()
    assert paste(cluster, "plain") == 0


def test_a_kill_gets_half_as_much_again_as_it_had_reached(cluster, serve):
    deploy(cluster, "killed", {"containers": [sized("512Mi", "1Gi")]})
    kill = Incident("k", namespace="ai", pod="killed-h-1", container="main", boundary="container",
                    limit_bytes=GIB, swap_used_bytes=GIB, workload_kind="Deployment",
                    workload="killed")  # fmt: skip
    serve("a", from_kill(kill))
    assert paste(cluster, "killed") == 2
    assert memory(cluster, "killed") == memory(cluster, "killed", of_pod=True) == ("512Mi", "3Gi")


@pytest.mark.parametrize(
    ("cause", "limit", "phase", "request_after"),
    [("node_pressure", None, "Running", "3Gi"), ("eviction", "3200Mi", None, "2880Mi")],
)
def test_where_the_node_ran_short_the_fix_is_on_the_culprit(
    cluster, serve, cause, limit, phase, request_after
):
    deploy(cluster, "victim", {"containers": [sized("512Mi", "1Gi")]})
    deploy(cluster, "hog", {"containers": [sized("64Mi", limit)]}, phase=phase)
    hog = Culprit("ai", "hog-h-1", usage_bytes=3 * GIB, request_bytes=64 * MIB,
                  workload_kind="Deployment", workload="hog")  # fmt: skip
    serve("a", incident(cause, "ai/victim-h-1", culprits=(hog,)))
    assert paste(cluster, "victim") == 1
    assert memory(cluster, "hog") == (request_after, limit)
    assert memory(cluster, "victim") == memory(cluster, "victim", of_pod=True) == ("512Mi", "1Gi")


def test_an_evicted_pod_gets_its_own_request_and_no_command_undoes_another(cluster, serve):
    for name in ("victim", "hog"):
        deploy(cluster, name, {"containers": [sized("64Mi")]})
    hogs = tuple(
        Culprit(
            "ai",
            f"hog-h-{n}",
            usage_bytes=(4 - n) * GIB,
            workload_kind="Deployment",
            workload="hog",
        )
        for n in (1, 2)
    )
    told = EvictionDetails(usage_bytes={"main": 200 * MIB})
    serve("a", incident("eviction", "ai/victim-h-1", culprits=hogs, eviction=told))
    assert paste(cluster, "victim") == 2
    assert (memory(cluster, "hog"), memory(cluster, "victim")) == (("3Gi", None), ("220Mi", None))


def test_a_pod_is_asked_of_its_node_alone_and_a_workload_of_all(cluster, serve):
    deploy(cluster, "vllm", {"containers": [sized("512Mi", "1Gi")]})
    serve("a", thrash("vllm"))
    serve("b", incident("eviction", "ai/vllm-h-0", workload="vllm"))
    done = kubectl_swaplens("why", "ai/vllm-h-1", "--context", "test")
    assert done.stdout.count("\nkubectl --context=test ") == 2, done.stderr
    assert cluster.kubelet.forwards == ["agent-a"]
    assert [each["node"] for each in listed("ai/vllm-h-0", "--cluster")] == ["b"]
    assert {each["node"] for each in listed("ai/vllm", "--cluster")} == {"a", "b"}


def test_the_cluster_is_ranked_and_a_partial_answer_shows_it(cluster, serve):
    serve("a", thrash("slow"))
    serve("b", incident("eviction", "ai/evicted"))
    text = said("--cluster")
    assert text.index("ai/evicted") < text.index("ai/slow") < text.index("according to 2 nodes")
    assert "2 of their agents watched all that time" in said("--cluster", "--at", "1h")
    cluster.add_agent("down", None)
    cluster.settle()
    assert listed("--cluster", status=4)["complete"] is False
    quiet = " ".join(why("ai/unknown", "--cluster", status=4).stdout.split())
    assert ("This answer is partial" in quiet, "saw nothing" in quiet) == (True, False)


def test_an_old_incident_on_a_pods_node_hides_no_later_one_elsewhere(cluster, serve):
    """A pod keeps its name from node to node, and is back where it once was."""
    cluster.add_pod("ai/db-0", "a")
    back = ServedPod("u", "ai", "db-0", api_uid="u", created=NOW - 60)
    serve("a", incident("throttled", "ai/db-0", -9000, -8000), pods=[back])
    serve("b", incident("eviction", "ai/db-0", -90, -90))
    assert "Eviction of ai/db-0" in said("ai/db-0", "--cluster")


def test_a_quiet_pod_that_is_old_is_asked_of_its_node_alone_and_that_is_said(cluster, serve):
    cluster.add_pod("ai/db-0", "a")
    serve("a", pods=[ServedPod("u", "ai", "db-0", api_uid="u", created=NOW - 2 * 86400)])
    serve("b", incident("eviction", "ai/db-0", -3 * 86400, -3 * 86400))
    patient = ("ai/db-0", "--cluster", "--request-timeout", "600s")
    assert "no other node was asked" in said(*patient)
    assert "no other node was asked" not in said(*patient, "--since", "1h")
    assert set(cluster.kubelet.forwards) == {"agent-a"}
    assert "Eviction of ai/db-0" in said(*patient, "--since", "30d")


def test_a_cluster_with_too_many_incidents_sends_the_latest_and_says_so(serve, monkeypatch):
    for node in "ab":
        kills = (incident("oom_kill", f"ai/{node}", -n, -n, workload="w") for n in range(1, 21))
        serve(node, incident("eviction", f"ai/{node}", -99, -99, workload="w"), *kills)
    assert len(listed("ai/w", "--cluster")) == 42
    assert "left out" not in said("ai/w", "--cluster")
    monkeypatch.setattr("swaplens.client.why.fetching._SHARED", 3)
    causes = [each["cause"] for each in listed("ai/w", "--cluster")]
    assert (len(causes), causes.count("eviction")) == (5 + 5 + 3, 2)
    assert "a, b: Older incidents left out" in said("ai/w", "--cluster")


def test_a_node_that_can_have_no_agent_is_named_and_a_gap_only_for_its_own_pods(cluster, serve):
    cluster.add_node("fargate", {"eks.amazonaws.com/compute-type": "fargate"})
    cluster.add_node("virtual", {"type": "virtual-kubelet"})
    cluster.add_node("windows", {"kubernetes.io/os": "windows"})
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "1"}
    metadata = {"ownerReferences": [owner | {"controller": True}]}
    cluster.add_pod("ai/db-0", "fargate", metadata=metadata)
    serve("a")
    assert "left out fargate, virtual, windows: no agent can run there" in said("--cluster")
    for name in ("ai/db", "ai/db-0"):
        (gap,) = listed(name, "--cluster", status=4)["gaps"]
        assert (gap["node"], "no agent can run" in gap["message"]) == ("fargate", True)
    cluster.add_node("linux", {"kubernetes.io/os": "linux"})
    cluster.settle()
    assert "linux: no agent runs there" in said("--cluster", status=4)


def test_a_stuck_agent_makes_the_list_partial(cluster, serve):
    stale = IncidentPage(clock_time(NOW - 3600))
    with agent_with({"incidents": stale, "pods": 503, "top": 503}) as port:
        cluster.add_agent("stuck", port)
        serve("a")
        assert "stuck: its agent may lack the latest incidents" in said("--cluster", status=4)
