"""The alerts in a real Alertmanager: the example configuration, and kube-prometheus-stack's."""

import json

import urllib3

from tests.support import paging
from tests.support.metric_names import RULES
from tests.support.programs import eventually, free_port, require, running

RETRIES = urllib3.Retry(connect=200, backoff_factor=0.05, backoff_max=0.3)


def alert(name, pod, workload, severity="critical", **labels):
    labels |= {"alertname": f"Swaplens{name}", "severity": severity, "namespace": "ml"}
    return {"labels": {"pod": pod, "workload": workload, **labels}}


def test_a_workload_pages_once_and_a_kill_mutes_what_led_to_it(tmp_path):
    alerts = [
        alert("OOMKill", "vllm-0", "vllm", level="container", container="server"),
        alert("OOMKill", "vllm-1", "vllm", level="pod"),
        alert("OOMKill", "embed-0", "embed", level="pod"),
        alert("SwapEntitlementHigh", "vllm-0", "vllm", container="server"),
        alert("OOMImminent", "vllm-1", "vllm", "warning", container="server"),
        alert("SwapEntitlementHigh", "vllm-0", "vllm", container="sidecar"),
        alert("Thrashing", "vllm-2", "vllm", "warning", container="server"),
    ]
    alerts[2]["annotations"] = {"why": "kubectl swaplens why ml/embed-0"}
    port, log = free_port(), tmp_path / "webhook.log"
    url = f"http://127.0.0.1:{port}/api/v2/alerts"
    webhook, manager = paging.commands(
        require("prometheus-alertmanager"), tmp_path, port, free_port()
    )
    with log.open("w") as output, running(webhook, stdout=output), running(manager):
        assert urllib3.request("POST", url, json=alerts, retries=RETRIES).status == 200
        eventually(lambda: len(paging.delivered(log)) >= 4)
        eventually(
            lambda: "`kubectl swaplens why ml/embed-0`" in str(paging.delivered(log, "chat"))
        )
        muted = urllib3.request("GET", f"{url}?active=false").json()

    assert sorted((a["labels"] for a in muted), key=lambda labels: labels["pod"]) == [
        alerts[3]["labels"],
        alerts[4]["labels"],
    ]
    notifications = {}
    for page in paging.delivered(log):
        if page["to"] == "pager":
            notifications.setdefault(page["group"], set()).add(page["labels"]["pod"])
    assert sorted(map(sorted, notifications.values())) == [
        ["embed-0"],
        ["vllm-0"],
        ["vllm-0", "vllm-1"],
    ]


def test_no_pod_mutes_another_under_the_stacks_default_rule(tmp_path):
    critical_mutes_its_namesakes = {
        "source_matchers": ["severity = critical"],
        "target_matchers": ["severity =~ warning|info"],
        "equal": ["namespace", "alertname"],
    }
    config = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]}
    config["inhibit_rules"] = [critical_mutes_its_namesakes]
    alerts = [
        alert(rule["alert"].removeprefix("Swaplens"), f"p{n}", "w", rule["labels"]["severity"])
        for n, rule in enumerate(RULES)
        if "alert" in rule
    ]
    control = [alert("Control", "a", "w"), alert("Control", "b", "w", "warning")]
    expect_muted(tmp_path, json.dumps(config), alerts + control, control[1:])


def test_a_page_mutes_the_warnings_of_its_own_pod_alone(tmp_path):
    beneath = [
        alert(name, "vllm-0", "vllm", "warning", container="server")
        for name in ("Thrashing", "GPUPodThrashing", "FileThrashing", "MemoryNearLimit")
    ]
    beneath.append(alert("Thrashing", "vllm-2", "vllm", "warning", container="server"))
    beneath.append(alert("OOMImminent", "vllm-3", "vllm", "warning", container="server"))
    heard = [
        alert("PodEvicted", "vllm-3", "vllm"),
        alert("InferenceSlowed", "vllm-0", "vllm"),
        alert("OOMImminent", "vllm-0", "vllm", "warning", container="server"),
        alert("FileThrashing", "vllm-1", "vllm", "warning", container="server"),
        alert("GPUPodThrashing", "vllm-2", "vllm", container="server"),
    ]
    expect_muted(tmp_path, paging.EXAMPLE.read_text(), heard + beneath, beneath)


def expect_muted(folder, config, alerts, muted):
    port = free_port()
    _, manager = paging.commands(require("prometheus-alertmanager"), folder, port, free_port())
    (folder / "alertmanager.yaml").write_text(config)
    url = f"http://127.0.0.1:{port}/api/v2/alerts"

    def found():
        silent = urllib3.request("GET", f"{url}?active=false").json()
        return {frozenset(each["labels"].items()) for each in silent}

    with running(manager):
        assert urllib3.request("POST", url, json=alerts, retries=RETRIES).status == 200
        eventually(lambda: found() == {frozenset(each["labels"].items()) for each in muted})
