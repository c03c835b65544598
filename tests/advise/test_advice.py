import json
import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swaplens.advise.checks import check_spec
from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import KillsSeen, Paging, Usage
from swaplens.advise.manifests.files import Manifest
from swaplens.advise.manifests.workloads import read_inventory
from swaplens.advise.patch import patch
from swaplens.advise.report import report
from swaplens.advise.sizing.advice import advise
from swaplens.advise.sizing.evidence import check_usage
from swaplens.advise.sizing.policy import Policy
from swaplens.advise.spec import GIB, MIB, Node, Resource
from tests.support.specs import container, pod, read

TIGHT = container("1000Mi", "1300Mi")
NODE = Node(64 * GIB, 16 * GIB)
DAY = 86400


def parsed(manifest):
    (workload,) = read_inventory(
        [Manifest("test", "Pod", json.loads(json.dumps(manifest)))]
    ).workloads
    return workload


def used(p95, peak, **usage):
    usual = {"observed": 2 * DAY, "need_max": peak * MIB, "steady_peak": peak * MIB}
    return Usage(p95=p95 * MIB, peak=peak * MIB, **usual | usage)


def sized(p95, peak, node=NODE, profile="balanced", spec=None, before=(), **usage):
    """Sizes are MiB. Unless `spec` says otherwise, it has a request of 8Gi and a limit of 16Gi."""
    workload = parsed(pod(spec or container("8Gi", "16Gi")))
    seen = ContainerHistory(used(p95, peak, **usage), witnesses=before)
    return advise(workload, workload.containers[0], seen, node, Policy(profile))


def mebibytes(advice):
    return advice.request_bytes / MIB, advice.limit_bytes / MIB


def test_a_steady_container_gets_30_percent():
    assert mebibytes(sized(1000, 1100)) == (1000, 1300)


def test_a_bad_rollout_is_mended_from_the_revision_that_was_well():
    bad = {"spec": container("128Mi", "256Mi"), "kills": KillsSeen(4, 288 * MIB), "observed": 1200}
    assert mebibytes(sized(200, 200, before=(used(3000, 3000),), **bad)) == (3000, 3900)


def test_buffers_that_history_has_not_seen_come_on_top():
    spec = container("48Gi", "60Gi", args=["--kv-offloading-size", "30"])
    request, limit = mebibytes(sized(10240, 10240, spec=spec))
    assert request == 40960 < limit


def reported(*objects):
    """Of a container that needs 40 MiB."""
    (workload,) = read(*objects).workloads
    history = {"app": ContainerHistory(used(40, 40))}
    return report(workload, NODE, history, Policy(), None).containers[-1]


@pytest.mark.parametrize("of", ["Container", "Pod"])
def test_the_advice_is_within_the_limit_range_or_says_so(of):
    def ranged(**bounds):
        limits = [{"type": of, **{k: {"memory": v} for k, v in bounds.items()}}]
        return {"kind": "LimitRange", "metadata": {"name": "x"}, "spec": {"limits": limits}}

    row = reported(pod(container("1Gi", "2Gi")), ranged(min="200Mi"))
    assert (mebibytes(row.advice), row.findings) == ((200, 260), [])
    row = reported(pod(container("20Mi", "50Mi")), ranged(max="50Mi"))
    assert [finding.code for finding in row.findings] == ["limit_range_refuses"]


def test_what_an_init_container_leaves_in_memory_is_kept_room_for():
    mounts = {"volumeMounts": [{"name": "model", "mountPath": "/model"}]}
    loaded = pod(
        container("2000Mi", "4000Mi", **mounts),
        initContainers=[container(limit="960Mi", name="fetch", **mounts)],
        volumes=[{"name": "model", "emptyDir": {"medium": "Memory"}}],
    )
    assert mebibytes(reported(loaded).advice) == (1000, 1300)


def test_a_burst_takes_half_of_the_entitlement():
    advice = sized(1000, 1500, spec=TIGHT)  # The request earns 250.
    assert (mebibytes(advice), advice.instead) == ((1000, 1375), None)
    assert mebibytes(sized(1000, 1900, Node(64 * GIB, 64 * GIB), spec=TIGHT)) == (1000, 1400)


def test_without_swap_the_limit_holds_the_peak():
    assert mebibytes(sized(1000, 2000, Node(64 * GIB, 0), spec=TIGHT)) == (1000, 2100)
    unusable = Node(64 * GIB, 64 * GIB, swappiness=0)
    assert mebibytes(sized(1000, 2000, unusable, spec=TIGHT)) == (1000, 2100)


def test_a_large_burst_raises_the_limit_or_the_node_swap():
    advice = sized(1024, 2048, Node(64 * GIB, 32 * GIB), spec=TIGHT)
    assert mebibytes(advice) == (1024, 2048 - 256)
    # Twice the 512 above a limit of 1536 is the whole request, and so swap as large as RAM.
    assert advice.instead.limit_bytes == 1536 * MIB
    assert 0 <= advice.instead.node_swap_bytes - 64 * GIB <= MIB
    assert sized(1024, 2100, Node(64 * GIB, 32 * GIB), spec=TIGHT).instead is None


def test_the_limit_holds_the_start_up_peak():
    advice = sized(1000, 4000, Node(GIB * 8, GIB * 64), spec=TIGHT, startup_peak=4000 * MIB)
    assert mebibytes(advice) == (1000, 4000)


def test_a_kill_plans_above_the_ceiling_that_was_hit():
    assert sized(100, 120, kills=KillsSeen(1, 704 * MIB)).planned_peak_bytes == 1056 * MIB
    assert sized(100, 120, kills=KillsSeen(1, by_node=True)).planned_peak_bytes == 180 * MIB


def test_memory_that_could_not_swap_stays_under_the_limit():
    advice = sized(
        1000,
        1000,
        Node(8 * GIB, 64 * GIB),
        spec=TIGHT,
        kills=KillsSeen(1, 2000 * MIB, swap_unused=True),
    )
    assert mebibytes(advice) == (1000, 3600)


def test_profiles():
    assert mebibytes(sized(1000, 1500, profile="latency")) == (1800, 1800)
    assert mebibytes(sized(1000, 1100, profile="training")) == (1000, 2000)
    assert mebibytes(sized(1000, 3000, profile="training")) == (1000, 3600)


TROUBLE = [
    {"kills": KillsSeen(1, by_node=True)},
    {"evictions": 1},
    {"refaults": Paging(2 * MIB)},
    {"swap_ins": Paging(2 * MIB, stalled=True)},
]


@pytest.mark.parametrize(
    "doubt", [{"observed": 600}, {"settled": False}, {"need_max": None}, *TROUBLE]
)
def test_nothing_is_lowered_in_doubt_or_after_trouble(doubt):
    assert mebibytes(sized(1000, 1000, **doubt)) == (8192, 16384)
    assert sized(1000, 1000, spec=container("8Gi"), **doubt).memory == Resource(8 * GIB, None)
    fixed = container("8Gi", "8Gi", limits={"cpu": 1})
    assert mebibytes(sized(1000, 1000, spec=fixed, **doubt)) == (8192, 8192)


def test_mapped_weights_are_in_the_request_and_locked_ones_count_once():
    assert mebibytes(sized(35, 35, mapped=150 * MIB, need_max=185 * MIB)) == (185, 241)
    assert mebibytes(sized(173, 173, mapped=150 * MIB, need_max=185 * MIB)) == (185, 241)


def test_a_start_before_the_window_holds_the_limit_up_but_never_raises_it():
    assert mebibytes(sized(84, 84, need_max=400 * MIB)) == (84, 440)
    working = container("48Mi", "297Mi")
    assert mebibytes(sized(44, 44, Node(4 * GIB, 0), spec=working, need_max=297 * MIB)) == (44, 297)


def test_the_limit_makes_up_for_swap_that_a_lower_request_loses():
    # It started with 200 of its 250 in swap. The new request is entitled to 25.
    assert mebibytes(sized(100, 100, spec=TIGHT, need_max=1500 * MIB)) == (100, 1475)


def test_page_cache_stays_in_the_limit_unless_it_fed_a_gpu():
    assert mebibytes(sized(100, 100, resident=1000 * MIB)) == (100, 1100)
    server = container("8Gi", "16Gi", limits={"nvidia.com/gpu": 1})
    assert mebibytes(sized(100, 100, spec=server, resident=1000 * MIB)) == (100, 130)


def test_the_limit_keeps_room_for_a_cache_that_is_yet_to_fill():
    server = container("8Gi", "16Gi", command=["llama-server", "--cache-ram", "900"])
    assert mebibytes(sized(100, 100, spec=server)) == (100, 1100)


def test_a_young_revision_is_not_sized_under_the_one_before():
    assert mebibytes(sized(100, 100, before=(used(3000, 5000),))) == (3000, 5500)
    assert mebibytes(sized(100, 100, spec=TIGHT, before=(used(3000, 3000),)))[0] == 1000
    for trouble in TROUBLE:
        assert mebibytes(sized(100, 100, before=(used(100, 100, **trouble),))) == (8192, 16384)


@pytest.mark.parametrize(
    ("files", "expected"),
    [(165, (200, 260)), (None, (37, 98)), (1, (37, 98)), (1 << 20, (37, 98))],
)
def test_a_starved_server_is_sized_for_the_files_that_it_maps(files, expected):
    starved = {"refaults": Paging(240 * MIB, True, 49 * MIB), "mapped_files": files and files * MIB}
    assert mebibytes(sized(35, 35, spec=container("37Mi", "49Mi"), **starved)) == expected


def test_an_evicted_pod_requests_its_peak():
    assert sized(1000, 1200, spec=TIGHT, evictions=1).request_bytes == 1200 * MIB


def test_a_crash_loop_takes_a_larger_step_and_keeps_it_in_ram():
    loop = {"settled": False, "kills": KillsSeen(5, 75 * MIB)}
    assert mebibytes(sized(60, 60, spec=container("48Mi", "64Mi"), **loop)) == (48, 180)


def test_dense_lets_the_start_swap_as_far_as_it_is_not_pinned():
    start = {
        "node": Node(64 * GIB, 128 * GIB),
        "startup_peak": 2000 * MIB,
        "steady_peak": 1000 * MIB,
    }
    assert mebibytes(sized(1000, 2000, **start)) == (1000, 2200)
    assert mebibytes(sized(1000, 2000, profile="dense", **start)) == (1000, 1300)
    assert mebibytes(sized(1000, 2000, profile="dense", shmem=600 * MIB, **start)) == (1000, 1760)
    assert mebibytes(sized(1000, 1000, start["node"], "dense", need_max=2000 * MIB)) == (1000, 2200)
    assert mebibytes(sized(1000, 2000, profile="dense", locked=900 * MIB, **start)) == (1000, 2200)
    unmapped = {"mapped": 0, "mapped_peak": 600 * MIB}
    assert mebibytes(sized(1000, 2000, profile="dense", **unmapped, **start)) == (1000, 1760)
    start["node"] = Node(64 * GIB, 128 * GIB, swappiness=0)
    assert mebibytes(sized(1000, 2000, profile="dense", **start)) == (1000, 2100)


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
        need_max=draw(st.none() | sizes().map(peak.__add__)),
        mapped=draw(st.none() | sizes()),
        steady_peak=p95,
        resident=draw(sizes()),
        **draw(st.just({}) | st.sampled_from(TROUBLE) | st.fixed_dictionaries({"kills": kills})),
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
        image="vllm/vllm-openai:v0.28.0",
        args=draw(st.sampled_from([[], flags])),
    )
    shared = {"memory": limit + MIB, "cpu": 1}
    pod_level = [{"limits": shared}, {"limits": shared, "requests": shared}]
    extras = [{}, {}, {"priority": 2_000_000_000}, *({"resources": r} for r in pod_level)]
    return pod(spec, hostIPC=True, **draw(st.sampled_from(extras)))


def merged(manifest, change):
    """As a strategic merge does it, for lists of one."""
    if isinstance(change, dict):
        return manifest | {key: merged(manifest.get(key, {}), change[key]) for key in change}
    return [merged(manifest[0], change[0])] if isinstance(change, list) else change


@settings(max_examples=400)
@given(
    manifest=pods(),
    usage=usages(),
    node=st.builds(
        Node,
        st.integers(256 * GIB, 2048 * GIB),
        sizes(4096 * GIB),
        st.booleans(),
        swappiness=st.sampled_from([0, 60]),
    ),
    profile=st.sampled_from(["balanced", "dense", "latency", "training"]),
)
def test_advice_is_valid_covers_the_peak_and_raises_no_finding(manifest, usage, node, profile):
    before = parsed(manifest)
    outcome = report(before, node, {"app": ContainerHistory(usage)}, Policy(profile), None)
    advice = outcome.containers[0].advice

    after = parsed(merged(manifest, patch(outcome).body or {}))  # Refuses what is not valid.
    (spec,) = after.containers
    request, limit = spec.memory.request, after.limit_of(spec) or math.inf
    (was,) = before.containers
    old_limit = before.limit_of(was) or math.inf
    assert spec.memory == advice.memory
    assert usage.p95 <= request <= limit <= (after.pod_memory.limit or limit)
    assert (after.pod_memory.request or request) >= request
    if profile == "latency":
        assert limit in (request, math.inf)
    troubled = usage.kills.count or usage.evictions or usage.refaults.rate or usage.swap_ins.rate
    if troubled or usage.need_max is None:
        assert request >= (was.memory.request or 0)
        assert limit >= old_limit
    elif profile != "dense":
        assert limit >= min(old_limit, usage.need_max)

    swap = after.entitlement(spec.memory, node).bytes
    assert swap == advice.swap_entitlement_bytes
    swap *= node.swappiness != 0
    assert 2 * (usage.peak - limit) <= swap
    assert limit + swap >= min(old_limit, usage.need_max or 0)
    assert profile == "dense" or limit >= (usage.startup_peak or 0)
    if usage.kills.count:
        assert limit + swap > max(
            usage.peak, 0 if usage.kills.by_node else usage.kills.ceiling or 0
        )

    if limit < math.inf:
        assert check_spec(after, spec, node) == []
        assert list(check_usage(Usage(p95=usage.p95, peak=usage.peak), limit, swap)) == []

    if instead := advice.instead:
        more = after.entitlement(Resource(request), Node(node.memory, instead.node_swap_bytes))
        assert request * Fraction(13, 10) <= instead.limit_bytes < limit
        assert instead.node_swap_bytes <= node.memory
        assert 2 * (advice.planned_peak_bytes - instead.limit_bytes) <= more.bytes
