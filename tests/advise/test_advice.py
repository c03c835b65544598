import json
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from swaplens.advise.checks import check_spec
from swaplens.advise.history.usage import ContainerHistory, KillsSeen, Run, Usage
from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.patch import patch
from swaplens.advise.report import report
from swaplens.advise.sizing.advice import Policy, advise
from swaplens.advise.sizing.evidence import check_usage
from swaplens.advise.spec import GIB, MIB, Node, Resource
from tests.support.specs import container, pod

NODE = Node(64 * GIB, 16 * GIB)
DAY = 86400


def parsed(manifest):
    (workload,) = read_inventory(
        [Manifest("test", "Pod", json.loads(json.dumps(manifest)))]
    ).workloads
    return workload


def sized(p95, peak, node=NODE, profile="balanced", spec=None, **usage):
    """Sizes are MiB."""
    workload = parsed(pod(spec or container("8Gi", "16Gi")))
    seen = Usage(p95=p95 * MIB, peak=peak * MIB, **{"observed": 2 * DAY} | usage)
    return advise(workload, workload.containers[0], seen, node, Policy(profile))


def mebibytes(advice):
    return advice.request_bytes / MIB, advice.limit_bytes / MIB


def test_a_steady_container_gets_30_percent():
    assert mebibytes(sized(1000, 1100)) == (1000, 1300)


def test_a_burst_takes_half_of_the_entitlement():
    advice = sized(1000, 1500)  # The request earns 250.
    assert (mebibytes(advice), advice.instead) == ((1000, 1375), None)
    assert mebibytes(sized(1000, 1900, Node(64 * GIB, 64 * GIB))) == (1000, 1400)


def test_without_swap_the_limit_holds_the_peak():
    assert mebibytes(sized(1000, 2000, Node(64 * GIB, 0))) == (1000, 2100)


def test_a_large_burst_raises_the_limit_or_the_node_swap():
    advice = sized(1024, 2048, Node(64 * GIB, 32 * GIB))
    assert mebibytes(advice) == (1024, 2048 - 256)
    # Twice the 512 above a limit of 1536 is the whole request, and so swap as large as RAM.
    assert advice.instead.limit_bytes == 1536 * MIB
    assert 0 <= advice.instead.node_swap_bytes - 64 * GIB <= MIB


def test_the_limit_holds_the_start_up_peak():
    assert mebibytes(sized(1000, 4000, Node(GIB * 8, GIB * 64), startup_peak=4000 * MIB))[1] == 4000


def test_a_kill_plans_above_the_ceiling_that_was_hit():
    assert sized(100, 120, kills=KillsSeen(1, 704 * MIB)).planned_peak_bytes == 1056 * MIB
    assert sized(100, 120, kills=KillsSeen(1, by_node=True)).planned_peak_bytes == 180 * MIB


def test_memory_that_could_not_swap_stays_under_the_limit():
    advice = sized(
        1000, 1000, Node(8 * GIB, 64 * GIB), kills=KillsSeen(1, 2000 * MIB, swap_unused=True)
    )
    assert mebibytes(advice) == (1000, 3600)


def test_profiles():
    assert mebibytes(sized(1000, 1500, profile="latency")) == (1800, 1800)
    assert mebibytes(sized(1000, 1100, profile="training")) == (1000, 2000)
    assert mebibytes(sized(1000, 3000, profile="training")) == (1000, 3600)


def test_a_limit_is_not_lowered_on_thin_evidence():
    assert mebibytes(sized(1000, 1000, observed=600)) == (1000, 16384)
    server = container("8Gi", "16Gi", limits={"nvidia.com/gpu": 1})
    assert mebibytes(sized(1000, 1000, spec=server)) == (1000, 16384)
    assert mebibytes(sized(1000, 1000, spec=server, startup_peak=1000 * MIB)) == (1000, 1300)


def sizes(most=64 * GIB):
    return st.integers(0, most) | st.integers(0, most // MIB).map(MIB.__mul__)


@st.composite
def usages(draw):
    p95, startup, peak = sorted(draw(st.tuples(sizes(), sizes(), sizes())))
    kills = st.builds(
        KillsSeen, st.integers(1, 9), st.none() | sizes(), st.booleans(), st.booleans()
    )
    return Usage(
        observed=draw(st.sampled_from([60, 2 * DAY])),
        p95=p95,
        peak=max(peak, 1),
        startup_peak=draw(st.sampled_from([None, startup])),
        kills=draw(st.just(KillsSeen()) | kills),
    )


@st.composite
def pods(draw):
    request, limit = sorted(draw(st.tuples(sizes(), sizes())))
    flags = [
        f"--{flag}={draw(st.integers(0, 30))}" for flag in ("cpu-offload-gb", "kv-offloading-size")
    ]
    spec = container(
        draw(st.sampled_from([None, request, limit])),
        draw(st.sampled_from([None, limit])),
        limits=draw(st.sampled_from([{}, {"cpu": 1}])),
        args=draw(st.sampled_from([[], flags])),
    )
    shared = {"memory": limit + MIB, "cpu": 1}
    pod_level = [{"limits": shared}, {"limits": shared, "requests": shared}]
    extras = [{}, {}, {"priority": 2_000_000_000}, *({"resources": r} for r in pod_level)]
    return pod(spec, **draw(st.sampled_from(extras)))


def merged(manifest, change):
    """As a strategic merge does it, for lists of one."""
    if isinstance(change, dict):
        return manifest | {key: merged(manifest.get(key, {}), change[key]) for key in change}
    return [merged(manifest[0], change[0])] if isinstance(change, list) else change


@settings(max_examples=400)
@given(
    manifest=pods(),
    usage=usages(),
    node=st.builds(Node, st.integers(256 * GIB, 2048 * GIB), sizes(4096 * GIB), st.booleans()),
    profile=st.sampled_from(["balanced", "latency", "training"]),
)
def test_advice_is_valid_covers_the_peak_and_raises_no_finding(manifest, usage, node, profile):
    before = parsed(manifest)
    run = Run(
        workload=before.key, container="app", revision="", qos=before.qos, first_seen=0, last_seen=0
    )
    outcome = report(
        before, node, {"app": ContainerHistory(run, usage, None)}, Policy(profile), None
    )
    advice = outcome.containers[0].advice

    after = parsed(merged(manifest, patch(outcome).body or {}))  # Refuses what is not valid.
    (spec,) = after.containers
    request, limit = spec.memory.request, spec.memory.limit
    assert spec.memory == advice.memory
    assert usage.p95 <= request <= limit <= (after.pod_memory.limit or limit)
    assert (after.pod_memory.request or request) >= request
    assert (request == limit) == (profile == "latency")

    earned = after.entitlement(spec.memory, node).bytes
    assert earned == advice.swap_entitlement_bytes
    assert 2 * (usage.peak - limit) <= earned
    assert limit >= (usage.startup_peak or 0)
    if usage.kills.count:
        assert limit + earned > max(usage.peak, usage.kills.ceiling or 0)

    assert check_spec(after, spec, node) == []
    assert list(check_usage(replace(usage, kills=KillsSeen()), limit, earned)) == []

    if instead := advice.instead:
        more = after.entitlement(Resource(request), Node(node.memory, instead.node_swap_bytes))
        assert request * Fraction(13, 10) <= instead.limit_bytes < limit
        assert 2 * (advice.planned_peak_bytes - instead.limit_bytes) <= more.bytes
