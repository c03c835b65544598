"""The example configuration, in a real Alertmanager."""

import urllib3

from tests.support import paging
from tests.support.programs import eventually, free_port, require, running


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
    port, log = free_port(), tmp_path / "webhook.log"
    url = f"http://127.0.0.1:{port}/api/v2/alerts"
    webhook, manager = paging.commands(
        require("prometheus-alertmanager"), tmp_path, port, free_port()
    )
    with log.open("w") as output, running(webhook, stdout=output), running(manager):
        retries = urllib3.Retry(connect=50, backoff_factor=0.05, backoff_max=0.3)
        assert urllib3.request("POST", url, json=alerts, retries=retries).status == 200
        eventually(lambda: len(paging.delivered(log)) >= 4)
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
