"""`swaplens advise` with an inference server's series beside the agent's."""

import time

import pytest

from swaplens.text import timestamp
from tests.support.history import GIB, HOUR, MIB, Node, Run, Series, prometheus, victoria_metrics
from tests.support.programs import REPOSITORY
from tests.support.specs import advised, codes, container, controller, pod

END = int(time.time()) // 300 * 300
RULES = (REPOSITORY / "manifests/prometheus/rules.yaml").read_text()


def swapping(name, stall):
    """It lives 100 MiB over its limit, and reads 5 MiB/s back."""
    extra = [
        ("swap_usage_bytes", {}, 100 * MIB),
        ("memory_usage_bytes", {}, 2 * GIB),
        ("swap_in_bytes_total", {}, lambda t: (t + 9 * HOUR) * 5 * MIB),
        ("memory_stall_seconds_total", {"kind": "some"}, lambda t: (t + 9 * HOUR) * stall),
    ]
    return Run(name, 2148 * MIB, extra=extra).series()


def served(name, record, value, **times):
    assert f"record: pod:swaplens_inference_{record}\n" in RULES
    pod = {"namespace": "prod", "pod": f"{name}-r1-0"}
    return Series(f"pod:swaplens_inference_{record}", pod, {}, value, **times)


def on_gpu(name, kv_cache, preemptions):
    gpu = {"gpu_uuid": name}
    yield from Run(name, GIB, extra=[("gpu_memory_bytes", gpu, 64 * GIB)]).series()
    for part, gibibytes in (("total", 80), ("used", 64), ("peak", 64)):
        yield Series(f"swaplens_gpu_memory_{part}_bytes", gpu, Node().target, gibibytes * GIB)
    yield served(name, "kv_cache_usage_ratio:max", kv_cache)
    yield served(name, "preemptions:rate", preemptions)
    labels = {"namespace": "prod", "pod": f"{name}-r1-0", "gpu_memory_utilization": "0.8"}
    yield Series("vllm:cache_config_info", labels, {}, 1)


@pytest.fixture(scope="module", params=[prometheus, victoria_metrics])
def source(request, tmp_path_factory):
    series = [
        *Node().series(),
        *(*swapping("unharmed", stall=0.2), served("unharmed", "slowdown:ratio", 1.02)),
        *(*swapping("slowed", stall=0.01), served("slowed", "slowdown:ratio", 8.4)),
        *(*swapping("frozen", stall=0.2), served("frozen", "slowdown:ratio", 1, stop=-HOUR)),
        *Run("loaded", GIB, extra=[("swap_usage_bytes", {}, 100 * MIB)]).series(),
        served("loaded", "slowdown:ratio", 3),
        *on_gpu("slack", 0.3, 0),
        *on_gpu("preempting", 1, lambda t: 0.5 * (t == -HOUR)),
    ]
    with request.param(tmp_path_factory.mktemp("latency"), series, END, 5 * HOUR, 60) as address:
        yield "--prometheus", f"http://{address}", "--until", timestamp(END), "--window", "4h"


@pytest.fixture(scope="module")
def rows(source):
    return {row["workload"]: row for row in advised(*source)}


def sizes(row):
    return tuple(row["advice"][name] // MIB for name in ("request_bytes", "limit_bytes"))


def test_a_server_that_swapped_and_did_not_slow_may_keep_doing_so(rows):
    row = rows["unharmed"]
    assert (sizes(row), codes(row)) == ((1024, 2048), ["swap_read_back"])
    assert row["swap_fit"]["suits"] == "yes"


def test_that_does_not_speak_for_a_lower_limit_or_for_new_pinned_memory(source):
    def planned(spec):
        manifest = controller("Deployment", pod(spec, name="unharmed"), "prod")
        (row,) = advised(*source, "--node-memory=64Gi", "--node-swap=256Gi", given=manifest)
        return row

    lower = planned(container("512Mi", "1Gi"))
    assert sizes(lower)[1] >= 2148
    assert "demand_over_limit" in codes(lower)
    assert sizes(planned(container("1Gi", "2Gi", args=["--kv-offloading-size=3"])))[1] > 3072


def test_swap_is_not_said_to_suit_a_server_that_slowed_beside_it(rows):
    assert rows["loaded"]["swap_fit"]["suits"] == "unknown"


@pytest.mark.parametrize("name", ["slowed", "frozen"])
def test_one_that_slowed_or_stopped_is_sized_not_to_swap(rows, name):
    assert (sizes(rows[name]), codes(rows[name])[0]) == ((2148, 2793), "swap_thrash")
    assert "8.4 times as long" in rows["slowed"]["findings"][0]["reason"]


def test_the_vram_step_is_from_the_running_value_and_only_for_a_cache_that_fills(rows):
    steps = {
        name: rows[name]["gpu"]["advised_gpu_memory_utilization"]
        for name in ("slack", "preempting")
    }
    assert steps == {"slack": 0.8, "preempting": 0.85}
    assert (codes(rows["slack"]), codes(rows["preempting"])) == ([], ["kv_cache_full"])
