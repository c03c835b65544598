"""`swaplens advise -f`, from its flags to what it prints."""

import subprocess
import sys

import pytest
import yaml

from tests.support.history import GIB, MIB
from tests.support.specs import (
    NODE,
    advised,
    codes,
    container,
    controller,
    found,
    pod,
    refusal,
    run,
)

GPU = "nvidia.com/gpu"
BIG_NODE = ("--node-memory", "256Gi", "--node-swap", "64Gi")
FOUR_WORKERS = (*BIG_NODE, "--reserve", "84Gi", "--replicas-per-node", 4)


@pytest.mark.parametrize(
    ("asked", "memory", "swap", "earned"),
    [
        ("128Mi", "16380000Ki", "4294963200", 34_365_440),
        ("6Gi", "64Gi", "16Gi", 1536 * MIB),
        ("256Mi", "64Gi", "48Gi", 192 * MIB),
    ],
)
def test_entitlement(asked, memory, swap, earned):
    (row,) = advised("--node-memory", memory, "--node-swap", swap, given=pod(container(asked)))
    assert row["swap_entitlement_bytes"] == earned
    assert (row["namespace"], row["workload"], row["container"]) == ("default", "web", "app")


def test_ceiling_is_the_limit_plus_the_entitlement():
    both = pod(container("256Mi", "512Mi", "dies"), container("256Mi", "2Gi", "lives"))
    dies, lives = advised("--node-memory", "64Gi", "--node-swap", "48Gi", given=both)
    assert (dies["ceiling_bytes"], lives["ceiling_bytes"]) == (704 * MIB, 2240 * MIB)


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (pod(container()), "best_effort"),
        (pod(container(limit="1Gi", limits={"cpu": 1})), "guaranteed"),
        (pod(container(limit="1Gi")), "request_equals_limit"),
        (pod(container("1024Mi", "1Gi")), "request_equals_limit"),
        (pod(container(requests={"cpu": "1"})), "no_request"),
        (pod(container(0, "1Gi")), "no_request"),
        (pod(container(), resources={"limits": {"memory": "1Gi"}}), "no_request"),
        (pod(container("1Gi"), priorityClassName="system-node-critical"), "critical_pod"),
    ],
)
def test_why_there_is_no_swap(manifest, reason):
    (row,) = advised(*NODE, given=manifest)
    assert (row["swap_entitlement_bytes"], row["no_swap_reason"]) == (0, reason)
    assert "No swap: " in run(*NODE, given=manifest).stdout


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (container("100Mi"), ["no_memory_limit"]),
        (container("100Mi", "100Mi"), []),
        (container("100Mi", "129Mi"), ["limit_close_to_request"]),
        (container("100Mi", "130Mi"), []),
        (container("1Gi", "1.3Gi"), []),
        (container(limit="512m"), ["limit_too_small"]),
        (container("512m", "1Gi"), ["request_too_small"]),
        (container("65Gi", "100Gi"), ["request_exceeds_node"]),
        (container(limit="1Gi", limits={"cpu": 2}), []),
        (container(limit="1Gi", limits={"cpu": 2, GPU: 0}), []),
        (container(limit="1Gi", limits={"cpu": 2, GPU: 1}), ["gpu_cpu_limit"]),
        (container(limit="1Gi", requests={GPU: "1"}, limits={GPU: 1}), []),
        (container(limit="1Gi", requests={GPU: 1}), ["gpu_request_differs"]),
        (container(limit="1Gi", requests={GPU: 2}, limits={GPU: 1}), ["gpu_request_differs"]),
        (container(limit="1Gi", limits={GPU: 2}), ["gpu_no_shm"]),
        (container(limit="1Gi", limits={GPU: 1, "nvidia.com/gpumem": 3000}), []),
    ],
)
def test_findings(spec, expected):
    (row,) = advised(*NODE, given=pod(spec))
    assert codes(row) == expected
    assert all(finding["reason"] and finding["fix"] for finding in row["findings"])


@pytest.mark.parametrize(
    ("source", "path", "expected"),
    [
        ({"emptyDir": {"medium": "Memory"}}, "/dev/shm", []),
        ({"hostPath": {"path": "/dev/shm"}}, "/dev/shm/", []),
        ({"emptyDir": {}}, "/dev/shm", ["gpu_no_shm"]),
        ({"emptyDir": {"medium": "Memory"}}, "/tmp", ["gpu_no_shm"]),
    ],
)
def test_shared_memory_must_be_in_memory_and_at_dev_shm(source, path, expected):
    spec = container(limit="1Gi", limits={GPU: 2}, volumeMounts=[{"name": "v", "mountPath": path}])
    (row,) = advised(*NODE, given=pod(spec, volumes=[{"name": "v", **source}]))
    assert codes(row) == expected


def test_containers_that_together_exceed_the_node():
    big, other = container(limit="40Gi"), container(limit="40Gi", name="other")
    assert found(pod(big, other)) == [("request_exceeds_node", "error")]
    assert found(pod(big, initContainers=[other])) == []


def test_ledger_counts_one_replacement_at_its_startup_peak():
    workers = controller("Deployment", pod(container("34Gi", "60Gi")))
    (row,) = advised(*FOUR_WORKERS, "--startup-peak", "52Gi", given=workers)
    figures = [row["ledger"][f"{name}_bytes"] / GIB for name in ("steady", "total", "over")]
    assert figures == [220, 272, 16]
    assert codes(row) == ["rollout_does_not_fit"]
    assert "16 GiB over" in row["findings"][0]["reason"]


@pytest.mark.parametrize(
    ("kind", "spec", "total"),
    [
        ("Deployment", {}, 280),
        ("Deployment", {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}, 280),
        ("Deployment", {"strategy": {"type": "Recreate"}}, 220),
        ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": 0}}}, 220),
        ("Deployment", {"strategy": {"rollingUpdate": {"maxSurge": "0%"}}}, 220),
        ("StatefulSet", {}, 220),
        ("DaemonSet", {}, 220),
        ("DaemonSet", {"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}, 280),
    ],
)
def test_ledger_surges_by_the_limit_where_the_strategy_does(kind, spec, total):
    (row,) = advised(*FOUR_WORKERS, given=controller(kind, pod(container("34Gi", "60Gi")), **spec))
    assert row["ledger"]["total_bytes"] == total * GIB
    assert bool(row["findings"]) == (total > 256)


def test_ledger_adds_sidecars_but_not_init_containers():
    init = [
        container(limit="20Gi", name="fetch"),
        container(limit="10Gi", name="proxy", restartPolicy="Always"),
    ]
    rows = advised(*FOUR_WORKERS, given=pod(container(limit="34Gi"), initContainers=init))
    assert [row["role"] for row in rows] == ["init", "sidecar", "app"]
    assert rows[2]["ledger"]["steady_bytes"] == (84 + 4 * 44) * GIB
    assert codes(rows[2]) == ["node_overcommitted"]


@pytest.mark.parametrize(("level", "status"), [("info", 3), ("warning", 3), ("error", 0)])
def test_fail_on(level, status):
    done = run(*NODE, "--fail-on", level, given=pod(container("1Gi")))
    assert done.exit_code == status
    assert "no memory limit" in done.stdout


def test_the_patch_for_a_tight_limit_clears_the_finding():
    tight = controller("CronJob", pod(container("100Mi", "110Mi")))
    patch = run(*NODE, "-o", "patch", given=tight).stdout
    (row,) = advised(*NODE, given=patch)
    assert (row["request_bytes"], row["limit_bytes"], codes(row)) == (100 * MIB, 130 * MIB, [])


def test_a_patch_with_nothing_to_change_is_empty():
    assert (
        yaml.safe_load(run(*NODE, "-o", "patch", given=pod(container("1Gi", "2Gi"))).stdout) == {}
    )


def test_the_table_fits_80_columns_and_cuts_no_name():
    name = "a-long-name-" * 5
    spec = container("6Gi", "7Gi", name, limits={GPU: 2}, args=["--cpu-offload-gb=9"])
    table = run(*NODE, given=pod(spec, name=name)).stdout
    assert max(map(len, table.splitlines())) <= 80
    assert table.count(name) == 2
    assert "6 GiB 7 GiB 1.5 GiB 8.5 GiB" in " ".join(table.split())


@pytest.mark.parametrize("output", ["table", "json", "patch"])
def test_outside_text_stays_text_and_secrets_stay_out(output):
    secrets = {
        "args": ["--api-key", "hunter2", "--cpu-offload-gb", "$(KEY)"],
        "env": [{"name": "KEY", "value": "hunter2"}],
    }
    manifest = pod(container("100Mi", "101Mi", "\x1b]0;x\x07", **secrets), name="a\x1b]0;\nb: c")
    printed = run(*NODE, "-o", output, given=manifest).stdout
    assert "\x1b" not in printed
    assert "\nb: c" not in printed
    assert "hunter2" not in printed


def test_selection():
    spec = container("1Gi")
    given = [pod(spec), controller("Job", pod(spec), "ci"), controller("Job", pod(spec, name="b"))]

    def chosen(*flags):
        return [(r["namespace"], r["workload_kind"]) for r in advised(*NODE, *flags, given=given)]

    assert chosen("--workload", "job/web") == [("ci", "Job")]
    assert chosen("--workload", "web") == [("default", "Pod"), ("ci", "Job")]
    assert chosen("-n", "ci") == [("ci", "Pod"), ("ci", "Job")]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "give --node-memory and --node-swap"),
        (("--node-memory", "64GB"), "'64GB' is not a quantity"),
        (("--node-memory", "64"), "give a size with its unit"),
        (("--node-memory", "0", "--node-swap", "0"), "must be above 0"),
        (("--node-swap", "-1Gi"), "--node-swap"),
        (("--window", "2 days"), "not a duration"),
        (("--window", "91d"), "not between"),
        (("--until", "yesterday"), "--until"),
        (("--profile", "latency"), "needs --prometheus"),
        ((*NODE, "--workload", "nope"), "no pod or workload named nope"),
        (("--prometheus", "localhost:9090"), "takes a URL"),
    ],
)
def test_wrong_flags(flags, message):
    assert message in refusal(*flags, given=pod(container()))


def test_manifests_load_no_network_library():
    code = "import sys, swaplens.cli.advise; print({'kubernetes', 'urllib3'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
