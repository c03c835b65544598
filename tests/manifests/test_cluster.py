"""The manifests on a real API server. Nothing runs the pods there: tests/e2e does."""

import json
import subprocess

import pytest
import urllib3
import yaml

from manifests.render import CHART, MANIFESTS
from tests.support.api_server import ApiServer
from tests.support.programs import eventually, free_port, require, running

OPERATOR_KINDS = {
    "PodMonitor": "podmonitors",
    "PrometheusRule": "prometheusrules",
    "Prometheus": "prometheuses",
}


class Cluster:
    def __init__(self, server):
        self.server, self.kubeconfig = server, server.kubeconfig()

    def run(self, program, *arguments, check=True, **options):
        command = [require(program), f"--kubeconfig={self.kubeconfig}", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert not (check and done.returncode), done.stderr
        return done.stdout

    def apply(self, *objects, flags=()):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.run("kubectl", "apply", "--validate=strict", *flags, "-f", "-", input=listed)

    def get(self, kind, name):
        return json.loads(self.run("kubectl", "-n", "swaplens", "get", kind, name, "-o", "json"))

    def install(self, *flags):
        where = ["--namespace=swaplens", "--create-namespace"]
        return self.run("helm", "upgrade", "--install", "swaplens", CHART, *where, *flags)

    def define(self, group, kinds):
        """Stand-ins for an operator's CRDs, which accept any spec."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        for kind, plural in kinds.items():
            definition = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
            }
            name = f"{plural}.{group}"
            self.apply(
                item("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=definition)
            )
            self.run("kubectl", "wait", "--for=condition=Established", f"crd/{name}")


def item(version, kind, name, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as started:
        yield Cluster(started)


@pytest.fixture
def cluster(server):
    """A cluster with no operator, and with the namespace but no release."""
    server.apply(item("v1", "Namespace", "swaplens"))
    yield server
    server.run("helm", "uninstall", "swaplens", "--namespace=swaplens", "--ignore-not-found")
    server.run("kubectl", "delete", "crd,runtimeclass", "--all")


@pytest.mark.parametrize(
    "settings",
    [
        ["profile=unprivileged", "tls.secretName=certs", "networkPolicy.enabled=true"],
        ["gpu.access=operator", "gpu.podAnnotations.a=b", "podLabels.c=d", "maxUnavailable=3"],
        ["gpu.access=gke", "image.pullSecrets[0].name=s", f"image.digest=sha256:{'0' * 64}"],
        ["events=false", "priorityClassName=", "env.SWAPLENS_GPU=false", "resources.cpu=1"],
    ],
)
def test_the_api_server_accepts_each_variant(cluster, template, settings):
    cluster.apply(*template(*settings).values(), flags=["--dry-run=server"])


def test_it_installs_without_any_crd_and_says_that_nothing_scrapes(cluster):
    assert "Nothing scrapes it yet" in cluster.install()
    assert cluster.get("configmap", "swaplens-dashboard-node")["metadata"]["labels"][
        "grafana_dashboard"
    ]


def rights(cluster, account, namespace):
    """What a service account may do there, beyond what any may."""

    def listed(name):
        who = f"--as=system:serviceaccount:swaplens:{name}"
        lines = cluster.run("kubectl", "auth", "can-i", "--list", f"--namespace={namespace}", who)
        return {" ".join(line.split()) for line in lines.splitlines()}

    return listed(account) - listed("anyone")


def test_the_agent_may_only_watch_pods_get_nodes_and_create_events(cluster):
    cluster.install()
    granted = eventually(lambda: rights(cluster, "swaplens", "default"))
    assert granted == {"pods [] [] [list watch]", "nodes [] [] [get]", "events [] [] [create]"}


def test_an_operator_may_only_find_and_reach_the_agents(cluster):
    subject = {"kind": "ServiceAccount", "name": "on-call", "namespace": "swaplens"}
    cluster.install(f"--set-json=operators={json.dumps([subject])}")
    everywhere = {f"{kind} [] [] [list]" for kind in ("pods", "nodes", "services")}
    workloads = ("deployments", "statefulsets", "daemonsets", "replicasets")
    everywhere |= {f"{kind}.apps [] [] [get list]" for kind in workloads}
    everywhere |= {f"{kind}.batch [] [] [get list]" for kind in ("jobs", "cronjobs")}
    beside_the_agents = everywhere | {"pods/portforward [] [] [get create]"}
    eventually(lambda: rights(cluster, "on-call", "swaplens") == beside_the_agents)
    assert rights(cluster, "on-call", "default") == everywhere


def test_the_notes_wait_for_every_daemonset(cluster):
    notes = cluster.install("--set=gpu.access=operator").splitlines()
    (wait,) = (line.split()[1:] for line in notes if "rollout status" in line)
    done = {"status": {"observedGeneration": 1}}
    for name in ("swaplens", "swaplens-gpu"):
        path = f"/apis/apps/v1/namespaces/swaplens/daemonsets/{name}/status"
        cluster.server.call("PATCH", path, done)
    assert cluster.run("kubectl", *wait, "--timeout=60s").count("successfully rolled out") == 2


def test_it_finds_the_labels_that_the_stack_selects_on(cluster):
    cluster.define("monitoring.coreos.com", OPERATOR_KINDS)
    selectors = {
        "podMonitorSelector": {"matchLabels": {"release": "metrics"}},
        "ruleSelector": {"matchLabels": {"release": "metrics", "role": "alerts"}},
    }
    cluster.apply(
        item("monitoring.coreos.com/v1", "Prometheus", "stack", spec=selectors),
        item("monitoring.coreos.com/v1", "Prometheus", "takes-all", spec={"ruleSelector": {}}),
    )
    assert "Nothing scrapes" not in cluster.install("--set=prometheusOperator.labels.team=ml")
    for kind, selector in zip(("podmonitor", "prometheusrule"), selectors.values(), strict=True):
        wanted = selector["matchLabels"] | {"team": "ml"}
        assert wanted.items() <= cluster.get(kind, "swaplens")["metadata"]["labels"].items()


def test_it_uses_the_gpu_operator_only_with_its_runtime_class(cluster):
    cluster.define("nvidia.com", {"ClusterPolicy": "clusterpolicies"})
    assert "GPU access: toolkit" in cluster.install()
    cluster.apply(item("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="nvidia"))
    cluster.install()
    pod = cluster.get("daemonset", "swaplens-gpu")["spec"]["template"]["spec"]
    assert pod["runtimeClassName"] == "nvidia"


def test_kustomize_applies_with_and_without_the_operator(cluster):
    def applied(name):
        flags = ["--validate=strict", "--dry-run=server", "--output=name"]
        folder = MANIFESTS / "kustomize" / name
        return set(cluster.run("kubectl", "apply", *flags, "-k", folder).split())

    base = applied("base")
    assert {"daemonset.apps/swaplens", "resourcequota/swaplens"} <= base
    cluster.define("monitoring.coreos.com", OPERATOR_KINDS)
    assert applied("kube-prometheus-stack") - base == {
        "podmonitor.monitoring.coreos.com/swaplens",
        "prometheusrule.monitoring.coreos.com/swaplens",
        *(f"configmap/swaplens-dashboard-{name}" for name in ("cluster", "node", "workload")),
    }


def test_the_plain_scrape_config_finds_the_agent_by_its_node(cluster, template, tmp_path):
    port, agent_port = free_port(), free_port()
    pod = template(f"port={agent_port}")["DaemonSet", "swaplens"]["spec"]["template"]
    pods = "/api/v1/namespaces/swaplens/pods"
    metadata = pod["metadata"] | {"name": "agent"}
    cluster.server.call(
        "POST", pods, {"metadata": metadata, "spec": pod["spec"] | {"nodeName": "n"}}
    )
    cluster.server.call("PATCH", f"{pods}/agent/status", {"status": {"podIP": "127.0.0.1"}})

    (job,) = yaml.safe_load((MANIFESTS / "prometheus/scrape.yaml").read_text())["scrape_configs"]
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.kubeconfig)
    (tmp_path / "config.json").write_text(json.dumps({"scrape_configs": [job]}))
    # Debian builds its Prometheus 2.42 without Kubernetes discovery.
    command = [require("prometheus3"), "--config.file=config.json", "--storage.tsdb.path=data"]
    with running([*command, f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path):
        url = f"http://127.0.0.1:{port}/api/v1/targets"
        retries = urllib3.Retry(100, status_forcelist=[503], backoff_factor=0.05, backoff_max=0.3)
        (target,) = eventually(
            lambda: urllib3.request("GET", url, retries=retries).json()["data"]["activeTargets"]
        )
    assert target["scrapeUrl"] == f"http://127.0.0.1:{agent_port}/metrics"
    assert target["labels"] == {"job": "swaplens", "node": "n", "instance": "n"}
