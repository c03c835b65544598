"""The chart on OpenShift, whose monitoring overrides `honorLabels` and enforces `namespace`."""

import json
import re
import time

import pytest
import urllib3

from tests.support.exporter import exporting
from tests.support.programs import eventually, free_port, require, running

OPENSHIFT = ("--api-versions=security.openshift.io/v1", "prometheusOperator.enabled=true")


@pytest.mark.parametrize("profile", ["privileged", "unprivileged"])
def test_the_scc_allows_what_the_pod_uses_and_no_more(template, profile):
    objects = template(*OPENSHIFT, f"profile={profile}", "tls.secretName=certs")
    scc = objects["SecurityContextConstraints", "swaplens"]
    pod = objects["DaemonSet", "swaplens"]["spec"]["template"]["spec"]
    context = pod["containers"][0]["securityContext"]
    assert scc["users"] == [f"system:serviceaccount:swaplens:{pod['serviceAccountName']}"]
    assert scc["allowPrivilegedContainer"] == context.get("privileged", False)
    assert scc["allowHostPID"] == pod["hostPID"]
    assert (scc["runAsUser"]["type"] == "RunAsAny") == (context["runAsUser"] == 0)
    kinds = {key for volume in pod["volumes"] for key in volume} - {"name"}
    assert set(scc["volumes"]) == kinds | {"projected"}  # The service account's token.
    assert ("SecurityContextConstraints", "swaplens") not in template()


def test_the_dashboards_read_the_renamed_label(template):
    (board,) = template(*OPENSHIFT)["ConfigMap", "swaplens-dashboard-workload"]["data"].values()
    assert "exported_namespace" in {
        item["name"] for item in json.loads(board)["templating"]["list"]
    }
    assert not re.search(r"\bnamespace\b", board)


@pytest.fixture
def killed_pod():
    """The address of an exporter that shows one kill."""
    labels = 'namespace="ml",pod="vllm-0",container="server"'
    page = f"swaplens_container_last_oom_timestamp_seconds{{{labels}}} {time.time()}\n"
    with exporting(lambda: page) as address:
        yield address


def test_a_page_names_the_workloads_namespace(template, killed_pod, tmp_path):
    objects = template(*OPENSHIFT, "alerts.namespaces.match=ml")
    (endpoint,) = objects["PodMonitor", "swaplens"]["spec"]["podMetricsEndpoints"]
    relabelings = [
        {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in step.items()}
        for step in endpoint["metricRelabelings"]
    ]

    def job(node, **settings):
        target = {"targets": [killed_pod], "labels": {"node": node}}
        common = {"static_configs": [target], "metric_relabel_configs": relabelings}
        return {"job_name": node, "scrape_interval": "1s"} | common | settings

    # What the operator adds for enforcedNamespaceLabel, to targets and again to their series.
    enforce = {"target_label": "namespace", "replacement": "swaplens"}
    jobs = [
        job("enforced", relabel_configs=[enforce], metric_relabel_configs=[*relabelings, enforce]),
        job("honoured", honor_labels=True),
    ]
    groups = objects["PrometheusRule", "swaplens"]["spec"]["groups"]
    (tmp_path / "rules").write_text(
        json.dumps({"groups": [g | {"interval": "1s"} for g in groups]})
    )
    (tmp_path / "config").write_text(json.dumps({"rule_files": ["rules"], "scrape_configs": jobs}))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--config.file=config", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def summaries():
        retries = urllib3.Retry(200, status_forcelist=[503], backoff_factor=0.05, backoff_max=0.3)
        answer = urllib3.request("GET", f"http://{address}/api/v1/alerts", retries=retries)
        alerts = answer.json()["data"]["alerts"]
        return {each["annotations"]["summary"] for each in alerts if each["state"] == "firing"}

    wanted = {f"Container server of ml/vllm-0 was OOM-killed on {j['job_name']}." for j in jobs}
    with running([require("prometheus3"), *flags], cwd=tmp_path):
        eventually(lambda: summaries() == wanted, 90, 0.3)
