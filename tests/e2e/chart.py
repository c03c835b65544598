"""The chart on the lab node, scraped and paging."""

import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from manifests import render
from tests.e2e import node
from tests.support import paging
from tests.support.programs import eventually, require

NAMESPACE = "--namespace=swaplens"


@dataclass
class Agent:
    pod: str
    address: str
    webhook_log: Path

    def run(self, *command):
        return node.kubectl("exec", NAMESPACE, self.pod, "--", *command)

    def restarts(self):
        return node.pods("swaplens")[self.pod]["status"]["containerStatuses"][0]["restartCount"]

    def pages(self, name, pod):
        wanted = {"alertname": name, "pod": pod}.items()
        return [a for a in paging.delivered(self.webhook_log) if wanted <= a["labels"].items()]

    def cgroup(self, file):
        uid = node.pods("swaplens")[self.pod]["metadata"]["uid"].replace("-", "_")
        return node.ssh(f"cat /sys/fs/cgroup/kubepods.slice/*/*{uid}.slice/{file}").split()


def find(folder):
    ((name, pod),) = node.pods("swaplens").items()
    return Agent(name, f"{pod['status']['podIP']}:10410", folder / "webhook.log")


@contextmanager
def installed(folder, port, *settings, certificate=None):
    """The chart with these values, and a Prometheus and an Alertmanager with its files.

    Prometheus also scrapes the targets of any file `folder/*.targets.json`.
    """
    flags = [f"--set={setting}" for setting in settings]
    install = ["install", "swaplens", render.CHART, NAMESPACE, "--create-namespace", *flags]
    node.lab("run", require("helm"), *install)
    try:
        agents = "--selector=app.kubernetes.io/name=swaplens"
        node.kubectl("rollout", "status", NAMESPACE, "daemonset", agents, "--timeout=6m")
        agent = find(folder)
        node.lab("forward", port, agent.address)

        objects = render.template(
            "--set=prometheusOperator.enabled=true", *flags, helm=require("helm")
        )
        (rules,) = (found["spec"] for found in objects if found["kind"] == "PrometheusRule")
        (folder / "rules.yaml").write_text(json.dumps(rules))
        config = yaml.safe_load((render.MANIFESTS / "prometheus/scrape.yaml").read_text())
        config["alerting"] = {
            "alertmanagers": [{"static_configs": [{"targets": ["127.0.0.1:9093"]}]}]
        }
        (job,) = config["scrape_configs"]
        # Debian's Prometheus has no Kubernetes discovery, so it is given what that would find.
        del job["kubernetes_sd_configs"]
        found = {"container_port_name": "metrics", "node_name": node.NAME}
        labels = {f"__meta_kubernetes_pod_{key}": value for key, value in found.items()}
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}"], "labels": labels}]
        if certificate:
            job["scheme"] = "https"
            job["tls_config"] = {"ca_file": str(certificate), "server_name": "swaplens"}
        files = [{"files": [f"{folder}/*.targets.json"]}]
        config["scrape_configs"].append(
            {"job_name": "servers", "scrape_interval": "15s", "file_sd_configs": files}
        )

        webhook, manager = paging.commands(require("prometheus-alertmanager"), folder, 9093, 5001)
        with ExitStack() as stack:
            stack.enter_context(node.beside(webhook, folder / "webhook.log"))
            stack.enter_context(node.beside(manager, folder / "alertmanager.log"))
            stack.enter_context(node.prometheus(folder, config))
            eventually(lambda: node.query("up == 1"), 90, 2)
            yield agent
    finally:
        print(node.kubectl("logs", NAMESPACE, "daemonset/swaplens", "--tail=60", check=False))
        node.lab("run", require("helm"), "uninstall", "swaplens", NAMESPACE)
        eventually(lambda: not node.pods("swaplens"), 180, 2)
