"""LimitRanges, claims and autoscalers that lie beside a workload."""

import pytest

from tests.support.history import MIB
from tests.support.specs import NODE, advised, container, controller, found, pod, read, run


def related(kind, namespace="default", **spec):
    return {"kind": kind, "metadata": {"name": "x", "namespace": namespace}, "spec": spec}


def limit_range(namespace="default", **amounts):
    item = {field: {"memory": amount} for field, amount in amounts.items()}
    return related("LimitRange", namespace, limits=[{"type": "Container", **item}])


def test_a_limit_range_applies_in_its_namespace_wherever_it_lies():
    web = controller("Deployment", pod(container()))
    given = [web, limit_range(default="512Mi", defaultRequest="256Mi")]
    (row,) = advised(*NODE, given=given)
    assert (row["qos"], row["swap_entitlement_bytes"], row["findings"]) == (
        "Burstable",
        64 * MIB,
        [],
    )
    assert found(web, limit_range("other", default="1Gi")) == [("no_memory_limit", "warning")]


@pytest.mark.parametrize(
    "bounds",
    [
        {"default": "512Mi"},
        {"min": "2Gi", "max": "4Gi"},
        {"default": "2Gi", "maxLimitRequestRatio": "1.5"},
    ],
)
def test_a_limit_range_that_refuses_the_pod(bounds):
    assert found(limit_range(**bounds), pod(container("1Gi"))) == [("limit_range_refuses", "error")]


def test_a_container_must_be_within_every_limit_range():
    ranges = limit_range(min="64Mi", max="8Gi"), limit_range(min="128Mi", maxLimitRequestRatio=4)
    (app,) = read(*ranges, pod(container("100Mi", "200Mi"))).workloads[0].containers
    assert [app.allowed.least_request(n * MIB) / MIB for n in (200, 1001)] == [128, 251]
    assert found(*ranges, pod(container("100Mi", "200Mi"))) == [("limit_range_refuses", "error")]
    assert found(*ranges, pod(container("128Mi", "512Mi"))) == []


@pytest.mark.parametrize("of", ["Container", "Pod"])
@pytest.mark.parametrize(("most", "patched"), [("1200Mi", False), ("1300Mi", True)])
def test_a_patch_stays_within_the_range(of, most, patched):
    bounds = related("LimitRange", limits=[{"type": of, "max": {"memory": most}}])
    tight = controller("Deployment", pod(container("1000Mi", "1100Mi")))
    text = run(*NODE, "-o", "patch", given=[bounds, tight]).stdout
    assert ("memory: 1300Mi" in text, "would refuse it" in text) == (patched, not patched)


def test_a_maximum_for_pods_refuses_one_with_no_limit():
    bounds = related("LimitRange", limits=[{"type": "Pod", "max": {"memory": "2Gi"}}])
    assert ("limit_range_refuses", "error") in found(bounds, pod(container("1Gi")))


GPUS = {"deviceClassName": "gpu.nvidia.com", "count": 2}


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"exactly": GPUS}, ["gpu_cpu_limit", "gpu_no_shm"]),
        (GPUS, ["gpu_cpu_limit", "gpu_no_shm"]),
        ({"firstAvailable": [{"deviceClassName": "mig.nvidia.com"}]}, ["gpu_cpu_limit"]),
        ({"exactly": {"deviceClassName": "dranet"}}, []),
        (None, ["gpu_cpu_limit", "claim_unknown"]),
    ],
)
def test_claimed_gpus_count(request_, expected):
    spec = container(limit="1Gi", limits={"cpu": 1})
    spec["resources"]["claims"] = [{"name": "gpu"}]
    claim = {"devices": {"requests": [{"name": "r", **(request_ or {})}]}}
    for field, source in (
        ("resourceClaimName", related("ResourceClaim", **claim)),
        ("resourceClaimTemplateName", related("ResourceClaimTemplate", spec=claim)),
    ):
        user = pod(spec, resourceClaims=[{"name": "gpu", field: "x" if request_ else "absent"}])
        assert [code for code, _ in found(user, source)] == expected


SWAPS = container("1Gi", "2Gi")
RESTARTS = {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]}


@pytest.mark.parametrize(
    ("spec", "mode", "policy", "warns"),
    [
        (SWAPS, None, {}, True),
        (SWAPS, "InPlaceOrRecreate", {}, True),
        (SWAPS | RESTARTS, "InPlaceOrRecreate", {}, False),
        (SWAPS | RESTARTS, "Recreate", {}, True),
        (SWAPS, "Off", {}, False),
        (SWAPS, "Initial", {}, False),
        (SWAPS, "InPlace", {}, False),
        (SWAPS, "Auto", {"containerName": "*", "controlledResources": ["cpu"]}, False),
        (SWAPS, "Auto", {"containerName": "app", "mode": "Off"}, False),
        (SWAPS, "Auto", {"containerName": "other", "mode": "Off"}, True),
        (container("1Gi", "1Gi"), "InPlaceOrRecreate", {}, False),
    ],
)
def test_an_autoscaler_that_recreates_a_swapping_pod(spec, mode, policy, warns):
    autoscaler = related(
        "VerticalPodAutoscaler",
        targetRef={"kind": "Deployment", "name": "web"},
        updatePolicy={"updateMode": mode},
        resourcePolicy={"containerPolicies": [policy]},
    )
    expected = [("autoscaler_recreates_pod", "warning")] * warns
    assert found(controller("Deployment", pod(spec)), autoscaler) == expected
    assert found(controller("StatefulSet", pod(spec)), autoscaler) == []
