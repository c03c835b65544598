"""The alerts, through promtool. Their cases are in manifests/prometheus/tests."""

import json
import re
import subprocess
from functools import reduce
from operator import getitem

import pytest
import yaml

from manifests.render import CHART, MANIFESTS
from swaplens.model import thresholds
from tests.support.metric_names import RULES, RULES_FILE, unknown_names
from tests.support.programs import REPOSITORY, require

CASES = sorted((MANIFESTS / "prometheus/tests").glob("*.yaml"))
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
both_versions = pytest.mark.parametrize("promtool", ["promtool", "promtool3"])


def passes(promtool, *arguments):
    done = subprocess.run([require(promtool), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@both_versions
def test_rules_are_valid(promtool):
    passes(promtool, "check", "rules", "--lint-fatal", RULES_FILE)


@both_versions
@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_alerts_fire_and_stay_quiet(promtool, cases):
    passes(promtool, "test", "rules", cases)


def test_rules_use_only_the_metric_table():
    for rule in RULES:
        assert not unknown_names(" ".join([rule["expr"], *rule.get("annotations", {}).values()]))


def test_a_wrong_name_or_label_would_be_noticed():
    promql = 'swaplens_node_swap_bytes + swaplens_pod_swap_usage_bytes{container="c", pod=~"p"}'
    assert unknown_names(promql) == {"swaplens_node_swap_bytes", "container"}


def test_each_alert_has_a_case_a_runbook_section_and_a_switch():
    cases = "".join(path.read_text() for path in CASES)
    assert set(re.findall(r"runbook.md#(\w+)", cases)) == {name.lower() for name in ALERTS}
    runbook = (REPOSITORY / "docs/runbook.md").read_text()
    assert set(re.findall(r"^## (Swaplens\w+)$", runbook, re.MULTILINE)) == set(ALERTS)
    values = json.loads((CHART / "values.schema.json").read_text())["properties"]
    assert set(values["alerts"]["properties"]["disabled"]["items"]["enum"]) == set(ALERTS)


def test_only_the_alerts_that_name_a_pod_carry_its_command():
    annotations = [rule["annotations"] for rule in RULES if "alert" in rule]
    commands = {(".pod }}" in each["summary"], each.get("why")) for each in annotations}
    command = "kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}"
    of_node = "kubectl swaplens top --node {{ $labels.node }}"  # Its description names pods.
    assert commands == {(True, command), (False, of_node), (False, None)}


def test_the_charts_defaults_are_the_thresholds_of_the_commands_and_dashboards():
    thrash = thresholds.THRASH_BYTES_PER_SECOND / 2**20
    shared = {
        "swapEntitlementHigh.ratio": thresholds.HIGH_SWAP_RATIO,
        "swapEntitlementHigh.minMiB": thresholds.HIGH_SWAP_BYTES / 2**20,
        "thrashing.swapInMiBPerSecond": thrash,
        "thrashing.stallRatio": thresholds.STALL_RATIO,
        "fileThrashing.refaultMiBPerSecond": thrash,
        "fileThrashing.stallRatio": thresholds.STALL_RATIO,
        "inferenceSlowed.factor": thresholds.SLOWED_FACTOR,
        "memoryNearLimit.ratio": thresholds.NEAR_LIMIT_RATIO,
        "memoryNearLimit.stallRatio": thresholds.NEAR_LIMIT_STALL_RATIO,
        "memoryNearLimit.ratioWithoutPsi": thresholds.NEAR_LIMIT_RATIO_WITHOUT_PSI,
        "oomImminent.headroomRatio": thresholds.KILL_SOON_HEADROOM_RATIO,
        "oomImminent.withinSeconds": thresholds.KILL_SOON_SECONDS,
        "nodeMemoryPressure.headroomRatio": thresholds.EVICTION_HEADROOM_RATIO,
        "nodeSwapLow.freeRatio": thresholds.NODE_SWAP_FREE_RATIO,
        "nodeSwapIOHigh.busyRatio": thresholds.DISK_BUSY_RATIO,
        "nodeSwapIOHigh.swapInMiBPerSecond": thrash,
        "gpuHeadroomLow.freeRatio": thresholds.GPU_FREE_RATIO,
    }
    alerts = yaml.safe_load((CHART / "values.yaml").read_text())["alerts"]
    assert {path: reduce(getitem, path.split("."), alerts) for path in shared} == shared
    assert f"time() - {thresholds.RECENT_SECONDS})" in ALERTS["SwaplensOOMKill"]["expr"]


@pytest.fixture
def expect_firing(template, tmp_path):
    """Checks which alerts fire after 10 min of these series, under these chart values."""

    def check(settings, series, *alerts):
        rules = template("prometheusOperator.enabled=true", *settings)["PrometheusRule", "swaplens"]
        (tmp_path / "rules.json").write_text(json.dumps(rules["spec"]))
        series = series | {'up{job="swaplens"}': "1x20"}
        expected = {
            "eval_time": "10m",
            "expr": 'group without (alertstate) (ALERTS{alertstate="firing"})',
            "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in alerts],
        }
        case = {
            "interval": "30s",
            "input_series": [{"series": name, "values": value} for name, value in series.items()],
            "promql_expr_test": [expected],
        }
        cases = {"rule_files": ["rules.json"], "evaluation_interval": "30s", "tests": [case]}
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        passes("promtool", "test", "rules", tmp_path / "cases.json")

    return check


def test_only_the_chosen_namespaces_page(expect_firing):
    series = {}
    for namespace in ("ml-prod", "ml-dev", "web"):
        pod = f'namespace="{namespace}", pod="p"'
        series[f'swaplens_container_last_oom_timestamp_seconds{{{pod}, container="c"}}'] = "60x20"
        if namespace != "ml-prod":
            series |= {
                f"swaplens_pod_last_oom_timestamp_seconds{{{pod}}}": "90x20",
                f"swaplens_container_swap_entitlement_used_ratio{{{pod}}}": "1x20",
                f"swaplens_container_swap_usage_bytes{{{pod}}}": "1e9x20",
                f"swaplens_container_swap_in_bytes_total{{{pod}}}": "0+1e9x20",
                f"swaplens_container_file_refault_bytes_total{{{pod}}}": "0+1e9x20",
                f"swaplens_container_memory_limit_bytes{{{pod}}}": "1000x20",
                f"swaplens_container_memory_working_set_bytes{{{pod}}}": "999x20",
                f'swaplens_container_memory_stall_seconds_total{{{pod}, kind="some"}}': "0+9x20",
                f"swaplens_container_headroom_bytes{{{pod}}}": "90-4x20",
            }
    expect_firing(
        [r"alerts.namespaces.match=ml-\\w+", "alerts.namespaces.ignore=.*-dev"],
        series,
        'alertname="SwaplensOOMKill", severity="critical", level="container", '
        'namespace="ml-prod", pod="p", container="c"',
    )


def test_thresholds_severities_labels_and_switches_are_values(expect_firing):
    settings = [
        "alerts.nodeSwapLow.freeRatio=0.5",
        "alerts.nodeSwapLow.severity=page",
        "alerts.labels.team=ml",
        "alerts.disabled={SwaplensSourceDown}",
    ]
    series = {
        "swaplens_node_swap_free_bytes": "40x20",
        "swaplens_node_swap_total_bytes": "100x20",
        'swaplens_source_up{source="gpu"}': "0x20",
    }
    expect_firing(settings, series, 'alertname="SwaplensNodeSwapLow", severity="page", team="ml"')


def test_a_disk_near_its_rated_iops_warns(expect_firing):
    series = {'swaplens_node_swap_device_info{device="zram", kind="zram"}': "1x20"}
    for device, each_second in {"near": 1300, "far": 1100, "zram": 9000}.items():
        for way in ("reads", "writes"):
            name = f'swaplens_node_swap_device_{way}_total{{device="{device}"}}'
            series[name] = f"0+{30 * each_second}x20"
    expect_firing(
        ["alerts.nodeSwapIOHigh.ratedIops=3000"],
        series,
        'alertname="SwaplensNodeSwapIOHigh", severity="warning", device="near"',
    )


@pytest.mark.parametrize("label", ["namespace", "exported_namespace"])
def test_a_slowed_server_pages_sooner_with_shorter_windows_on_openshift_too(expect_firing, label):
    shorter = {"for": "30s", "window": "90s", "baseline": "5m", "startUp": "1m"}
    settings = [f"alerts.inferenceSlowed.{name}={value}" for name, value in shorter.items()]
    served = '{namespace="ml", pod="p"}'
    series = {
        f"llamacpp:tokens_predicted_seconds_total{served}": "0+30x20",
        f"llamacpp:tokens_predicted_total{served}": "0+100x16 1610+10x3",
        f"llamacpp:n_decode_total{served}": "0+100x16 1610+10x3",
        f'swaplens_container_swap_in_bytes_total{{{label}="ml", pod="p"}}': "0x16 1e9+1e9x3",
    }
    expect_firing(
        [*settings, f"openShift={'true' if label != 'namespace' else 'false'}"],
        series,
        f'alertname="SwaplensInferenceSlowed", severity="critical", {label}="ml", pod="p"',
    )


def test_disabling_thrashing_disables_its_critical_twin(expect_firing):
    series = {
        'swaplens_container_swap_in_bytes_total{namespace="ml", pod="p"}': "0+1e9x20",
        'swaplens_container_gpu_request{namespace="ml", pod="p"}': "1x20",
    }
    expect_firing(["alerts.disabled={SwaplensThrashing}"], series)
