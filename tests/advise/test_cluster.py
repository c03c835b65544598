"""`swaplens advise` and its patches against a real API server."""

import itertools
import subprocess
import time

import pytest

from swaplens.advise.manifests import cluster
from tests.support.api_server import ApiServer
from tests.support.history import GIB, HOUR, MIB, Node, Run, backfill, serving
from tests.support.programs import require
from tests.support.specs import (
    NODE,
    advised,
    codes,
    container,
    controller,
    owned,
    pod,
    refusal,
    run,
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        nodes = {
            "gpu": {"swap": {"capacity": 32 * GIB}},
            "cpu": {"swap": {"capacity": 16 * GIB}},
            "none": {"kubeletVersion": "v1.33.0"},
            "old": {"kubeletVersion": "v1.32.9-eks-1"},
        }
        for name, info in nodes.items():
            status = {"capacity": {"memory": "67108864Ki"}, "nodeInfo": info}
            metadata = {"name": name, "labels": {"pool": name}}
            server.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})
        yield server


@pytest.fixture
def namespace(server, request):
    name = f"test-{abs(hash(request.node.name))}"
    server.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    return name


@pytest.fixture
def create(server, namespace):
    def create(item):
        root = "/api" if item["apiVersion"] == "v1" else "/apis"
        path = f"{root}/{item['apiVersion']}/namespaces/{namespace}/{item['kind'].lower()}s"
        return server.call("POST", path, item)

    return create


@pytest.fixture
def flags(server, namespace):
    return "--kubeconfig", server.kubeconfig(), "-n", namespace


def test_each_workload_is_sized_for_its_own_node(create, flags, monkeypatch):
    monkeypatch.setattr(cluster, "PAGE_LENGTH", 2)
    spec = container("1Gi", "2Gi")
    for suffix in "abc":
        create(
            owned(pod(spec, nodeName="gpu"), "ReplicaSet", "web-1", suffix, pod_template_hash="1")
        )
    create(pod(spec, name="on-old", nodeName="old"))
    create(pod(spec, name="on-none", nodeName="none"))
    create(pod(spec, name="pending", nodeSelector={"pool": "cpu"}))
    create(pod(spec, name="critical", nodeName="gpu", priorityClassName="system-node-critical"))
    rows = advised(*flags)
    assert {r["workload"]: r["no_swap_reason"] or r["swap_entitlement_bytes"] for r in rows} == {
        "web": 512 * MIB,
        "pending": 256 * MIB,
        "on-old": "unknown",
        "on-none": "node_has_no_swap",
        "critical": "critical_pod",
    }
    assert {r["workload"]: codes(r) for r in rows if codes(r)} == {"on-old": ["node_swap_unknown"]}
    assert [r["replicas"] for r in rows if r["workload"] == "web"] == [3]
    (what_if,) = advised(*flags, "--workload", "on-old", "--node-swap", "64Gi")
    assert what_if["swap_entitlement_bytes"] == GIB


def test_a_manifest_is_read_as_the_api_server_defaults_it(create):
    containers = [
        container(),
        container(0, 0),
        container("1Gi"),
        container(limit="1Gi"),
        container(limit="1Gi", limits={"cpu": "0.5"}),
        container("1024Mi", "1Gi", requests={"cpu": "500m"}, limits={"cpu": 0.5}),
        container("1Gi", "1Gi", requests={"cpu": "100m"}, limits={"cpu": 0.5}),
    ]
    whole = {"memory": "1Gi", "cpu": "500m"}
    extras = [
        {},
        {"initContainers": [container(name="init")]},
        {"resources": {"limits": whole}},
        {"resources": {"limits": {"cpu": 1}}},
        {"resources": {"limits": {"memory": "2Gi"}}},
        {"resources": {"requests": whole}},
        {"resources": {"limits": whole, "requests": whole}},
    ]
    cases = enumerate(itertools.product(containers, extras))
    written = [pod(spec, name=f"pod-{index}", **extra) for index, (spec, extra) in cases]
    stored = [create(manifest) for manifest in written]
    assert {item["status"]["qosClass"] for item in stored} == {
        "BestEffort",
        "Burstable",
        "Guaranteed",
    }
    for ours, theirs in zip(
        advised(*NODE, given=written), advised(*NODE, given=stored), strict=True
    ):
        assert ours | {"namespace": ""} == theirs | {"namespace": ""}


@pytest.mark.parametrize(
    "amounts", [{"default": "2Gi", "defaultRequest": "1Gi"}, {"max": "3Gi"}, {"min": "1Gi"}]
)
def test_a_limit_range_is_applied_as_the_api_server_does(create, namespace, amounts):
    item = {field: {"memory": amount} for field, amount in amounts.items()}
    limit_range = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "range"}}
    limit_range["spec"] = {"limits": [{"type": "Container", **item}]}
    create(limit_range)
    specs = [container(), container("1500Mi", name="b"), container(limit="1500Mi", name="c")]
    written = pod(*specs, initContainers=[container(name="init")])
    ours = advised(*NODE, "-n", namespace, given=[written, limit_range])
    assert ours == advised(*NODE, given=create(written))


def test_claims_and_autoscalers_are_listed(server, create, flags, namespace):
    kind, group = "VerticalPodAutoscaler", "autoscaling.k8s.io"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    definition = {
        "metadata": {
            "name": f"{kind.lower()}s.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        },
    }
    server.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait = [require("kubectl"), *flags[:2], "wait", "--for=condition=established", "crd", "--all"]
    subprocess.run([*wait, "--cache-dir="], check=True, capture_output=True)
    named = {"metadata": {"name": "x"}}
    target = {"targetRef": {"kind": "StatefulSet", "name": "web"}}
    create({"apiVersion": f"{group}/v1", "kind": kind, "spec": target} | named)
    request = {"name": "r", "exactly": {"deviceClassName": "gpu.nvidia.com", "count": 2}}
    claim = {"kind": "ResourceClaim", "spec": {"devices": {"requests": [request]}}}
    create({"apiVersion": "resource.k8s.io/v1"} | claim | named)
    spec = container("1Gi", "2Gi")
    spec["resources"]["claims"] = [{"name": "c"}]
    user = pod(spec, nodeName="gpu", resourceClaims=[{"name": "c", "resourceClaimName": "x"}])
    create(owned(user, "StatefulSet", "web"))
    assert codes(advised(*flags)[0]) == ["gpu_no_shm", "autoscaler_recreates_pod"]


def test_a_limit_range_that_would_refuse_the_next_pod(create, flags):
    create(pod(container("100Mi", "200Mi"), nodeName="gpu"))
    limits = [{"type": "Container", "min": {"memory": "128Mi"}}]
    named = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "x"}}
    create(named | {"spec": {"limits": limits}})
    assert codes(advised(*flags)[0]) == ["limit_range_refuses"]


def test_the_ledger_reads_the_strategy(create, flags, namespace):
    template = pod(container("30Gi", "60Gi"), nodeName="gpu")
    create(owned(template, "ReplicaSet", "web-1", pod_template_hash="1"))
    assert codes(advised(*flags, "--reserve", "1Gi")[0]) == ["rollout_does_not_fit"]
    create(controller("Deployment", template, namespace, strategy={"type": "Recreate"}))
    assert codes(advised(*flags, "--reserve", "1Gi")[0]) == []


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "CronJob"])
def test_kubectl_applies_the_patch(server, create, flags, namespace, tmp_path, kind):
    template = pod(
        container("100Mi", "200Mi", requests={"cpu": "1"}),
        initContainers=[container(name="logs", restartPolicy="Always")],
        resources={"limits": {"memory": "300Mi"}},
    )
    create(controller(kind, template, namespace))
    template["spec"]["containers"].append(container(name="injected"))
    now = int(time.time())
    owner = {"Deployment": ("ReplicaSet", "web-1"), "CronJob": ("Job", f"web-{now // 60}")}
    create(owned(template, *owner.get(kind, (kind, "web")), pod_template_hash="1"))
    runs = [
        Run("web", demand * MIB, namespace=namespace, kind=kind, container=name)
        for name, demand in (("app", 1000), ("logs", 20), ("injected", 50))
    ]
    backfill(tmp_path, [s for owner in (Node(), *runs) for s in owner.series()], now, 2 * HOUR, 60)
    with serving(tmp_path) as address:
        patch = run(*flags, "--prometheus", f"http://{address}", "-o", "patch").stdout
    (tmp_path / "FILE").write_text(patch)

    _, *as_printed = patch.splitlines()[0].removeprefix("# ").split()
    command = [require("kubectl"), *as_printed, *flags[:2], f"--cache-dir={tmp_path}", "-o", "json"]
    patched = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert patched.returncode == 0, patched.stderr
    rows = advised(*NODE, given=patched.stdout)
    assert [
        (r["container"], r["request_bytes"], r["limit_bytes"], r["findings"]) for r in rows
    ] == [
        ("logs", 20 * MIB, 26 * MIB, []),
        ("app", 1000 * MIB, 1300 * MIB, []),
    ]
    assert '"cpu": "1"' in patched.stdout


def test_refusals(server, flags):
    assert "answered 403" in refusal("--kubeconfig", server.kubeconfig("agent"))
    assert "the cluster: no pod or workload in namespace" in refusal(*flags)
    assert "Invalid kube-config" in refusal()
