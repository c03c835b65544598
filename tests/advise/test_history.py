"""`swaplens advise --prometheus` on real servers with 49 h of backfilled samples."""

import csv
import json
import math
import shlex
import time

import pytest
import yaml

from swaplens.text import timestamp
from tests.support.history import (
    GIB,
    HOUR,
    MIB,
    MINUTE,
    Node,
    Run,
    Series,
    prometheus,
    victoria_metrics,
)
from tests.support.specs import advised, codes, container, controller, pod, refusal, run

END = int(time.time()) // 300 * 300
N1, PLAIN = Node(), Node({"instance": "10.0.0.2:10410"}, swap=32 * GIB)
NO_SWAP = Node({"node": "n3", "instance": "n3"})
UNSWAPPY = Node({"node": "n4", "instance": "n4"}, swappiness=0)
REPLICAS = [Node(N1.target | {"replica": name}) for name in "ab"]
RESTARTED = Node(N1.target | {"instance": "10.0.0.9:10410"})


def level(usual, *spans):
    """MiB: `usual`, but for spans of (start, length, MiB)."""
    return lambda t: MIB * next((n for at, length, n in spans if at <= t < at + length), usual)


def on_gpu(uuid, vram):
    return {"extra": [("gpu_memory_bytes", {"gpu_uuid": uuid}, vram)]}


def card(uuid, used, peak):
    sizes = {"total": 80 * GIB, "reserved": GIB, "used": used, "peak": peak}
    for name, value in sizes.items():
        yield Series(f"swaplens_gpu_memory_{name}_bytes", {"gpu_uuid": uuid}, N1.target, value)


def vram_by_revision(switch):
    return lambda t: (78.5 if t < switch else 70) * GIB


def stateful(name, demand, start=-math.inf, stop=0, **fields):
    shape = {"kind": "StatefulSet", "pod": f"{name}-0", "linger": 0}
    return Run(name, demand, start, stop, **shape, **fields)


def paging(counter, usage, memory=0, io=0):
    """The series of a container that read 20 MiB/s back for an hour, with these stall ratios."""

    def grown(rate):
        return lambda t: rate * min(max(t + 5 * HOUR, 0), HOUR)

    return [
        (f"{counter}_bytes_total", {}, grown(20 * MIB)),
        ("memory_stall_seconds_total", {"kind": "some"}, grown(memory)),
        ("io_stall_seconds_total", {}, grown(io)),
        ("memory_usage_bytes", {}, usage * MIB),
        ("mapped_files_bytes", {}, 165 * MIB),
    ]


FLAT = level(500)
RUNS = [
    Run("ramp", lambda t: (1000 - t / (48 * HOUR) * 1000) * MIB, limit=4 * GIB),
    Run("spike", level(1000, (-30 * HOUR + 61, MINUTE, 4000)), limit=3900 * MIB),
    Run("rolled", level(3000), stop=-10 * HOUR, limit=3 * GIB, kills=(-11 * HOUR,)),
    Run("rolled", level(500, (-10 * HOUR, 5 * MINUTE, 900)), -10 * HOUR, revision="a0"),
    Run("raised", FLAT, -33 * HOUR, -30 * HOUR, kills=(-31 * HOUR,)),
    Run("raised", FLAT, -30 * HOUR, revision="r2", limit=4 * GIB),
    Run("led", level(1500), -2 * HOUR, pod="leader"),
    *(Run("led", FLAT, -12 * HOUR, pod=f"follower-{n}") for n in range(4)),
    stateful("group-0", FLAT, -3 * HOUR, revision="a", kills=(-HOUR,)),
    stateful("group-1", FLAT, -2 * HOUR, revision="b"),
    Run(
        "just-now",
        FLAT,
        -2 * HOUR,
        extra=[("swap_in_bytes_total", {}, lambda t: max(t + 4 * MINUTE, 0) * 50 * MIB)],
    ),
    Run("rolling", level(900), revision="z"),
    Run("rolling", FLAT, -20 * MINUTE, revision="a"),
    Run("undone", FLAT, stop=-5 * HOUR),
    Run("undone", level(900), -5 * HOUR, -4 * HOUR, revision="r2"),
    Run("undone", FLAT, -4 * HOUR, pod="undone-again"),
    stateful("db", level(3000), stop=-6 * HOUR - 1, kills=(-6 * HOUR - 120,)),
    stateful("db", level(500, (-6 * HOUR, 3 * MINUTE, 800)), -6 * HOUR, revision="r2"),
    Run("scaled", FLAT),
    Run("scaled", level(1500), -HOUR, -HOUR + 3 * MINUTE, pod="scaled-brief"),
    Run("restarted", level(500, (-HOUR, 3 * MINUTE, 1200)), restarts=(-HOUR,)),
    Run("killed", FLAT, kills=(-48.5 * HOUR, -9 * HOUR, -9 * HOUR + 1, 0)),
    Run("long-ago", FLAT, kills=(-48.5 * HOUR,)),
    Run("stillborn", None, -HOUR, kills=(-HOUR, -HOUR)),
    Run("bystander", FLAT, kills=(-HOUR,), verdict=("node", "unused")),
    Run("pinned", FLAT, kills=(-HOUR,), verdict=("container", "unused")),
    Run("bare", FLAT, stop=-9 * HOUR, kills=(-10 * HOUR,) * 2, kind="Pod", pod="ba.re"),
    Run("bare", FLAT, -8.5 * HOUR, limit=8 * GIB, kind="Pod", pod="ba.re"),
    Run("nightly", level(700), -20 * HOUR, -19 * HOUR, kind="CronJob", revision=""),
    *(Run("doubled", FLAT, kills=(-HOUR,), node=node) for node in REPLICAS),
    Run("moved", FLAT, stop=-3 * HOUR, kills=(-48.5 * HOUR,), linger=0),
    Run("moved", FLAT, -3 * HOUR + 600, kills=(-48.5 * HOUR,), node=RESTARTED),
    Run("plain", FLAT, node=PLAIN, limit=math.inf, namespace="other"),
    Run("equal", FLAT, request=10**9, limit=10**9 // 4096 * 4096),
    Run("edge", FLAT, node=NO_SWAP, entitled=False),
    Run("older-than-swap", FLAT, entitled=False),
    Run("unswappy", level(500, (-HOUR, MINUTE, 2200)), node=UNSWAPPY),
    Run("old-agent", FLAT, need_max=None),
    Run("loaded", FLAT, need_max=1500 * MIB),
    Run("slow-start", level(500, (-2 * HOUR, 9 * MINUTE, 1500)), -2 * HOUR, revision="r1"),
    Run("newborn", FLAT, -3 * MINUTE),
    Run("llama", level(35), mapped=150 * MIB),
    Run("evicted", FLAT, stop=-3 * HOUR, evicted=END - 3 * HOUR),
    Run("evicted", FLAT, -3 * HOUR, pod="evicted-next"),
    Run("evicted-long-ago", FLAT, evicted=END - 49 * HOUR, stop=-47 * HOUR),
    Run(
        "starved",
        level(35),
        request=37 * MIB,
        limit=49 * MIB,
        extra=paging("file_refault", 49, io=0.2),
    ),
    Run("rereads", FLAT, extra=paging("file_refault", 2048)),
    Run("woken", FLAT, extra=paging("swap_in", 2048)),
    Run("thrashing", level(2100), extra=paging("swap_in", 2048, io=0.2)),
    Run(
        "resized",
        level(35),
        request=200 * MIB,
        limit=lambda t: (49 if t < -4 * HOUR else 260) * MIB,
        extra=paging("file_refault", 49, memory=0.2),
    ),
    Run("quiet-hours", level(1800), stop=-3 * HOUR),
    Run("quiet-hours", level(100), -3 * HOUR, revision="r2", request=4 * GIB, limit=8 * GIB),
    Run("slimmed", level(1800), stop=-30 * HOUR),
    Run("slimmed", level(100), -30 * HOUR, revision="r2"),
    Run("squeezed", FLAT, extra=paging("swap_in", 400, memory=0.2)),
    Run("idle-in-swap", FLAT, extra=[("swap_usage_bytes", {}, 100 * MIB)]),
    Run("ray", FLAT, kind="RayCluster", revision="", pod="ray-head-abcde"),
    Run(
        "ray",
        level(9000),
        kind="RayCluster",
        revision="",
        pod="ray-gpu-worker-abcde",
        request=16 * GIB,
        limit=32 * GIB,
    ),
    *(Run("many", FLAT, pod=f"many-{n}", request=8 * GIB, limit=16 * GIB) for n in range(3)),
    Run("critical", FLAT, extra=[("swap_disabled", {"reason": "critical_pod"}, 1)]),
    Run("prepared", FLAT, -5 * HOUR),
    Run("prepared", level(1500), -5 * HOUR, -5 * HOUR + 300, container="init"),
    Run("full", FLAT, **on_gpu("a", 77 * GIB)),
    Run("roomy", FLAT, stop=-2 * HOUR - 360, **on_gpu("b", 78.5 * GIB)),
    Run("roomy", FLAT, -2 * HOUR, revision="r2", **on_gpu("b", 70 * GIB)),
    stateful("shard", FLAT, stop=-2 * HOUR - 1, **on_gpu("d", 78.5 * GIB)),
    stateful("shard", FLAT, -2 * HOUR, revision="r2", **on_gpu("d", 70 * GIB)),
    *(Run(name, FLAT, **on_gpu("c", 20 * GIB)) for name in ("left", "right")),
]
CARDS = [
    *card("a", 77 * GIB, level(77 * 1024, (-7 * HOUR, 2 * MINUTE, 78 * 1024))),
    *card("b", vram_by_revision(-2 * HOUR), vram_by_revision(-2 * HOUR + 2 * MINUTE)),
    *card("d", vram_by_revision(-2 * HOUR), vram_by_revision(-2 * HOUR + 2 * MINUTE)),
    *card("c", 40 * GIB, 40 * GIB),
]


@pytest.fixture(scope="module", params=[prometheus, victoria_metrics])
def source(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    series = [one for owner in (N1, PLAIN, NO_SWAP, UNSWAPPY, *RUNS) for one in owner.series()]
    with request.param(folder, series + CARDS, END, 49 * HOUR, MINUTE) as address:
        yield "--prometheus", f"http://{address}/", "--until", timestamp(END)


@pytest.fixture(scope="module")
def rows(source):
    return {row["workload"]: row for row in advised(*source) if row["container"] == "app"}


def demand(revision):
    names = ("demand_p95_bytes", "demand_peak_bytes", "startup_peak_bytes")
    return tuple(revision[name] and round(revision[name] / MIB) for name in names)


def sizes(row):
    return tuple(row["advice"][name] / MIB for name in ("request_bytes", "limit_bytes"))


def test_the_request_is_the_95th_percentile_of_the_window(rows):
    ramp = rows["ramp"]  # Falls evenly from 2000 to 1000 MiB.
    assert ramp["advice"]["request_bytes"] / MIB == pytest.approx(1950, abs=1)
    assert ramp["advice"]["limit_bytes"] / MIB == pytest.approx(1950 * 1.3, abs=3)
    assert ramp["history"]["observed_seconds"] == pytest.approx(48 * HOUR, abs=300)
    assert (ramp["request_bytes"], ramp["limit_bytes"]) == (GIB, 4 * GIB)
    assert codes(ramp) == []


def test_a_peak_of_one_sample_counts(rows):
    assert demand(rows["spike"]["history"]) == (1000, 4000, None)


@pytest.mark.parametrize(("name", "startup"), [("rolled", 900), ("db", 800)])
def test_each_revision_has_its_own_figures(rows, name, startup):
    newest, before = rows[name]["history"], rows[name]["previous"]
    assert (demand(newest), newest["oom_kills"]) == ((500, startup, startup), 0)
    assert (demand(before)[:2], before["oom_kills"]) == ((3000, 3000), 1)
    assert sizes(rows[name]) == (1024, 2048)  # The one before was killed only hours ago.
    assert codes(rows[name]) == ["earlier_trouble", "too_little_history"]


def test_a_kill_anywhere_in_the_window_keeps_the_sizes(rows):
    assert (sizes(rows["raised"]), codes(rows["raised"])) == ((1024, 4096), ["earlier_trouble"])


def test_one_heavy_pod_among_many_gets_its_request(rows):
    assert sizes(rows["led"])[0] == 1500


def test_the_groups_of_a_leader_worker_set_are_one_revision(source):
    group = {"size": 2, "workerTemplate": pod(container("1Gi", "2Gi"))}
    manifest = {
        "apiVersion": "leaderworkerset.x-k8s.io/v1",
        "kind": "LeaderWorkerSet",
        "metadata": {"name": "group", "namespace": "prod"},
        "spec": {"leaderWorkerTemplate": group},
    }
    (row,) = advised(*source, given=manifest)
    assert (row["history"]["pods"], row["history"]["oom_kills"]) == (2, 1)


def test_thrash_in_the_last_minutes_counts(source):
    (row,) = advised(*source, "--until", timestamp(END - MINUTE), "--workload", "just-now")
    assert sizes(row) == (1024, 2048)


def test_which_revision_is_newest(rows):
    assert (rows["rolling"]["history"]["revision"], rows["rolling"]["previous"]["revision"]) == (
        "a",
        "z",
    )
    assert (rows["undone"]["history"]["revision"], rows["undone"]["history"]["pods"]) == ("r1", 2)


def test_a_start_is_not_steady_use(rows):
    assert demand(rows["scaled"]["history"]) == (500, 1500, 1500)
    assert sizes(rows["slow-start"]) == (500, 1650)  # Its start is 9 of its 120 minutes.
    assert demand(rows["restarted"]["history"]) == (500, 1200, 1200)


@pytest.mark.parametrize(
    ("name", "kills"),
    [("killed", 3), ("long-ago", 0), ("stillborn", 2), ("bare", 2), ("doubled", 1), ("moved", 0)],
)
def test_kills_in_the_window_count_once(rows, name, kills):
    assert rows[name]["history"]["oom_kills"] == kills
    assert ("oom_killed" in codes(rows[name])) == bool(kills)


def test_a_kill_is_held_against_the_ceiling_of_its_time(rows):
    planned = {
        name: rows[name]["advice"]["planned_peak_bytes"] for name in ("killed", "bare", "bystander")
    }
    assert planned["killed"] == planned["bare"] == 1.5 * (2 * GIB + 256 * MIB)
    assert planned["bystander"] == 1.5 * 500 * MIB
    assert sizes(rows["pinned"])[1] == pytest.approx(2048 * 1.5 * 1.2, abs=1)


def test_a_container_that_never_ran_is_sized_from_its_spec_or_its_pod(source, rows):
    manifest = controller("Deployment", pod(container("1Gi", "2Gi"), name="stillborn"), "prod")
    (row,) = advised(*source, given=manifest)
    assert row["advice"] == rows["stillborn"]["advice"]
    assert row["advice"]["planned_peak_bytes"] == 2 * (2 * GIB + 256 * MIB)


def test_need_is_sized_for_and_kept_where_unknown(rows):
    assert sizes(rows["llama"]) == (185, 241)
    assert sizes(rows["loaded"]) == (500, 1650)
    assert (sizes(rows["old-agent"]), codes(rows["old-agent"])) == (
        (1024, 2048),
        ["start_not_seen"],
    )


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("evicted", "evicted"),
        ("rereads", "file_refaults"),
        ("squeezed", "swap_thrash"),
        ("woken", "swap_read_back"),
    ],
)
def test_trouble_is_a_finding_and_keeps_the_sizes(rows, name, code):
    assert (codes(rows[name]), sizes(rows[name])) == ([code], (1024, 2048))
    assert rows[name]["advice"]["resize_commands"] == []
    assert "evicted" not in codes(rows["evicted-long-ago"])


def test_a_starved_server_gets_the_resize_first_and_its_warning_in_the_patch(source, rows):
    assert (codes(rows["starved"]), sizes(rows["starved"])) == (["file_thrash"], (200, 260))
    (command,) = rows["starved"]["advice"]["resize_commands"]
    *words, change = shlex.split(command)
    assert " ".join(words) == "kubectl patch pod starved-r1-0 -n prod --subresource resize -p"
    resized = {"name": "app", "resources": {"limits": {"memory": "260Mi"}}}
    assert json.loads(change) == {"spec": {"containers": [resized]}}
    patch = run(*source, "--workload", "starved", "-o", "patch").stdout
    assert patch.index(f"# {command}") < patch.index("# kubectl patch deployment")
    assert "# app: warning: It read up to 20 MiB/s back from files at a limit of 49 MiB." in patch


def test_swap_thrashing_at_the_limit_moves_the_need_into_ram(rows):
    assert codes(rows["thrashing"]) == ["swap_thrash", "demand_over_limit"]
    assert sizes(rows["thrashing"]) == (2100, 2730)
    assert "2730Mi" in rows["thrashing"]["advice"]["resize_commands"][0]


def test_after_a_resize_in_place_the_patch_still_mends_the_template(source):
    patch = run(*source, "--workload", "resized", "-o", "patch").stdout
    (app,) = yaml.safe_load(patch)["spec"]["template"]["spec"]["containers"]
    assert app["resources"] == {"requests": {"memory": "200Mi"}, "limits": {"memory": "260Mi"}}
    assert "--subresource" not in patch


def test_the_revision_before_speaks_for_a_new_one_for_a_day(rows):
    assert sizes(rows["quiet-hours"]) == (1800, 2340)
    assert sizes(rows["slimmed"]) == (100, 130)


def test_a_report_names_one_limit(source):
    manifest = controller("Deployment", pod(container("1Gi", "1100Mi"), name="ramp"), "prod")
    (row,) = advised(*source, given=manifest)
    assert "limit_close_to_request" in codes(row)
    assert {finding["fix"] for finding in row["findings"]} == {
        "Apply the advised request and limit."
    }


def test_each_worker_group_gets_the_history_of_its_own_pods(source):
    template = {"template": {"spec": {"containers": [container("16Gi", "32Gi")]}}}
    spec = {"headGroupSpec": template, "workerGroupSpecs": [template | {"groupName": "gpu"}]}
    metadata = {"name": "ray", "namespace": "prod"}
    ray = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec}
    assert {row["part"]: sizes(row)[0] for row in advised(*source, given=ray)} == {
        "head": 500,
        "gpu": 9000,
    }


def test_swappiness_0_makes_the_entitlement_useless(rows):
    row = rows["unswappy"]
    assert (row["swap_entitlement_bytes"], row["ceiling_bytes"]) == (256 * MIB, 2 * GIB)
    assert "swappiness_zero" in codes(row)
    assert sizes(row)[1] == 2200 * 1.05


def test_history_lengths_are_true(rows):
    for name, minutes in (("newborn", 3), ("nightly", 60), ("slow-start", 120), ("many", 2880)):
        assert rows[name]["history"]["observed_seconds"] == pytest.approx(minutes * 60, abs=60)


def test_whether_swap_suits(rows):
    expected = {"restarted": "yes", "idle-in-swap": "yes", "llama": "no", "squeezed": "no"}
    expected |= {"loaded": "not_needed", "newborn": "unknown"}
    assert {name: rows[name]["swap_fit"]["suits"] for name in expected} == expected


def test_an_operators_pods_of_different_sizes_are_sized_apart(source):
    found = {row["part"]: sizes(row)[0] for row in advised(*source, "--workload", "ray")}
    assert found == {"pods like ray-head-abcde": 500, "pods like ray-gpu-worker-abcde": 9000}


def test_the_summary_and_the_spreadsheet_agree(source):
    summary = json.loads(run(*source, "-o", "json").stdout)["summary"]
    assert summary["at_risk"][0]["workload"] == "Deployment prod/killed"
    assert summary["wasteful"][0] == {
        "workload": "Deployment prod/many",
        "replicas": 3,
        "request_bytes": 8 * GIB,
        "advised_request_bytes": 500 * MIB,
    }
    sheet = csv.DictReader(run(*source, "-o", "csv").stdout.splitlines())
    freed = sum(
        int(r["replicas"]) * (int(r["request_bytes"]) - int(r["advised_request_bytes"]))
        for r in sheet
    )
    assert summary["freed_bytes"] - summary["needed_bytes"] == freed
    assert summary["freed_nodes"] == pytest.approx(freed / (64 * GIB), abs=0.01)
    table = run(*source).stdout
    assert (
        table.index("At risk") < table.index("prod/many") < table.index("In all, the advice frees")
    )


def test_small_batches_give_the_same_answer(source, rows, monkeypatch):
    for module in ("batches", "runs"):
        monkeypatch.setattr(f"swaplens.advise.history.{module}.MOST_SAMPLES", 40_000)
    assert {row["workload"]: row for row in advised(*source) if row["container"] == "app"} == rows


def test_the_spec_and_the_node_as_metrics_show_them(rows):
    assert rows["plain"]["swap_entitlement_bytes"] == 512 * MIB
    assert "no_memory_limit" in codes(rows["plain"])
    assert rows["equal"]["no_swap_reason"] == "request_equals_limit"
    assert (rows["nightly"]["request_bytes"], rows["nightly"]["limit_bytes"]) == (GIB, 2 * GIB)
    assert rows["older-than-swap"]["advice"]["swap_entitlement_bytes"] == 125 * MIB
    assert not rows["plain"]["limited_swap_assumed"]
    for name, reason in (("edge", "kubelet_no_swap"), ("critical", "critical_pod")):
        assert rows[name]["no_swap_reason"] == reason
        assert rows[name]["advice"]["swap_entitlement_bytes"] == 0


@pytest.mark.parametrize(
    ("name", "peak", "free", "step"),
    [("full", 77, 1, 0.8), ("roomy", 70, 9, 0.9), ("left", 20, 39, 0.85)],
)
def test_vram(source, name, peak, free, step):
    server = container("1Gi", "2Gi", args=["--gpu-memory-utilization", "0.85"])
    (row,) = advised(*source, given=controller("Deployment", pod(server, name=name), "prod"))
    assert (row["gpu"]["peak_bytes"], row["gpu"]["headroom_bytes"]) == (peak * GIB, free * GIB)
    assert row["gpu"]["advised_gpu_memory_utilization"] == step


def test_vram_of_a_stateful_set_is_that_of_its_newest_revision(rows):
    gpu = rows["shard"]["gpu"]
    assert (gpu["peak_bytes"], gpu["headroom_bytes"], gpu["shared"]) == (70 * GIB, 9 * GIB, False)


def test_a_manifest_without_history_is_still_checked(source):
    (row,) = advised(*source, given=pod(container("1Gi")))
    assert codes(row) == ["no_memory_limit", "no_history"]


def test_filters(source):
    assert [row["workload"] for row in advised(*source, "-n", "other")] == ["plain"]
    assert [row["workload"] for row in advised(*source, "--match", "node=n3")] == ["edge"]
    assert "has no history" in refusal(*source, "-n", 'x"} or vector(1) #\\')


def test_the_window_ends_now_by_default(source):
    (row,) = advised(*source[:2], "--window", "1h", "--workload", "ramp")
    assert 1000 <= demand(row["history"])[1] <= 1022


def test_the_patch_leaves_out_what_may_be_an_init_container(source):
    text = run(*source, "--workload", "prepared", "-o", "patch").stdout
    resources = {"requests": {"memory": "500Mi"}, "limits": {"memory": "650Mi"}}
    spec = yaml.safe_load(text)["spec"]["template"]["spec"]
    assert spec == {"containers": [{"name": "app", "resources": resources}]}
    assert "init is left out" in text


def test_the_table(source):
    table = run(*source).stdout.partition("CEILING")[2]  # A long name may widen the summary.
    assert max(len(line) for line in table.splitlines() if "kubectl" not in line) <= 80
    rolled = " ".join(table.rpartition("prod/rolled")[2].partition("\n\n")[0].split())
    assert "500 MiB 900 MiB before 2.93 GiB >2.93 GiB advised 1 GiB 2 GiB" in rolled
    assert "an earlier revision was killed" in rolled
