"""What the chart renders."""

import subprocess

import pytest
import yaml

from manifests import render
from swaplens import __version__
from swaplens.model.quantity import parse_quantity
from tests.support.programs import require, swaplens

GKE_CRD = "--api-versions=monitoring.googleapis.com/v1/ClusterPodMonitoring"


def pod(objects, name="swaplens"):
    return objects["DaemonSet", name]["spec"]["template"]["spec"]


def container(objects, name="swaplens"):
    (only,) = pod(objects, name)["containers"]
    return only


def environment(objects, name="swaplens"):
    return {entry["name"]: entry.get("value") for entry in container(objects, name)["env"]}


def host_mounts(objects):
    """Whether each host path is mounted read-only."""
    paths = {v["name"]: v["hostPath"]["path"] for v in pod(objects)["volumes"] if "hostPath" in v}
    mounts = container(objects)["volumeMounts"]
    return {paths[m["name"]]: m.get("readOnly", False) for m in mounts if m["name"] in paths}


def runs_on(objects, labels):
    """The DaemonSets whose node affinity a node with these labels meets."""

    def meets(key, operator, values=()):
        found = labels.get(key) in values if values else key in labels
        return found == (operator in ("In", "Exists"))

    def expressions(name):
        affinity = pod(objects, name)["affinity"]["nodeAffinity"]
        (term,) = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        return term["matchExpressions"]

    names = [name for kind, name in objects if kind == "DaemonSet"]
    return [name for name in names if all(meets(**each) for each in expressions(name))]


def test_generated_files_are_up_to_date():
    for path, text in render.rendered(require("helm")).items():
        assert path.read_text() == text, f"{path}: run `make generate`"


def test_the_chart_lints_and_names_this_version():
    subprocess.run([require("helm"), "lint", "--strict", render.CHART], check=True)
    assert yaml.safe_load((render.CHART / "Chart.yaml").read_text())["appVersion"] == __version__


@pytest.mark.parametrize(
    ("setting", "request_and_limit"),
    [
        ("resources.memory=512Mi", ("512Mi", "512Mi")),
        ("resources.memoryLimit=1Gi", ("128Mi", "1Gi")),
        ("priorityClassName=mine", ("256Mi", "256Mi")),  # LimitedSwap would give it swap otherwise.
        ("--kube-version=1.33.9", ("256Mi", "256Mi")),
    ],
)
def test_memory_settings(template, setting, request_and_limit):
    resources = container(template(setting))["resources"]
    assert (resources["requests"]["memory"], resources["limits"]["memory"]) == request_and_limit


@pytest.mark.parametrize("profile", ["privileged", "unprivileged"])
def test_the_agent_neither_swaps_nor_takes_more_than_it_needs(template, profile):
    objects = template(f"profile={profile}")
    resources = container(objects)["resources"]
    assert resources["requests"]["memory"] == "128Mi"
    agent, kernel, nvml_child, one_command = 64, 16, 32, 70
    needed = (agent + kernel + nvml_child + one_command) << 20
    assert parse_quantity(resources["limits"]["memory"]) >= needed
    assert pod(objects)["priorityClassName"] == "system-node-critical"
    assert "hostNetwork" not in pod(objects)
    assert container(objects)["securityContext"]["readOnlyRootFilesystem"]


def test_only_the_state_is_writable_on_the_host(template):
    read = ["/sys", "/sys/fs/cgroup", "/proc", "/dev/kmsg", "/var/log/pods", "/var/log/containers"]
    assert host_mounts(template()) == dict.fromkeys(read, True) | {"/var/lib/swaplens": False}
    assert host_mounts(template("profile=unprivileged")) == dict.fromkeys(read[:3], True)


def test_the_unprivileged_profile_switches_off_what_it_cannot_read(template):
    objects = template("profile=unprivileged")
    context = container(objects)["securityContext"]
    assert context["runAsNonRoot"]
    assert context["capabilities"] == {"drop": ["ALL"]}
    assert not pod(objects)["hostPID"]
    off = {name for name, value in environment(objects).items() if value == "false"}
    assert off == {"SWAPLENS_KERNEL_LOG", "SWAPLENS_POD_LOGS", "SWAPLENS_GPU"}


def test_the_api_is_opened_only_on_request(template):
    assert environment(template())["SWAPLENS_API_ACCESS"] == "loopback"
    assert environment(template("api.access=any"))["SWAPLENS_API_ACCESS"] == "any"


def test_each_variable_is_a_flag_of_the_agent(template):
    flags = swaplens("serve", "--help").stdout + swaplens("oom", "--help").stdout
    for name in environment(template("tls.secretName=s", "gpu.access=none")):
        flag = name.removeprefix("SWAPLENS_").lower().replace("_", "-")
        assert f"  --{flag} " in flags


@pytest.mark.parametrize(
    ("settings", "gpu_node"),
    [
        (["gpu.access=operator"], {"nvidia.com/gpu.deploy.container-toolkit": "true"}),
        (["--kube-version=v1.34.1-gke.100"], {"cloud.google.com/gke-accelerator": "nvidia-l4"}),
        (["gpu.nodeLabel=pool=gpu", "gpu.runtimeClassName=nvidia"], {"pool": "gpu"}),
    ],
)
def test_each_node_of_a_mixed_cluster_gets_one_agent_that_can_start(template, settings, gpu_node):
    objects = template(*settings)
    assert runs_on(objects, gpu_node) == ["swaplens-gpu"]
    assert runs_on(objects, {}) == ["swaplens"]
    passthrough = {"nvidia.com/gpu.present": "true", "pool": "vms"}
    assert runs_on(objects, passthrough) == ["swaplens"]

    def access(name):
        variables = environment(objects, name).keys() & {
            "NVIDIA_VISIBLE_DEVICES",
            "LD_LIBRARY_PATH",
        }
        return pod(objects, name).get("runtimeClassName"), variables

    on_gke = "cloud.google.com/gke-accelerator" in gpu_node
    wanted = (None, {"LD_LIBRARY_PATH"}) if on_gke else ("nvidia", {"NVIDIA_VISIBLE_DEVICES"})
    assert access("swaplens-gpu") == wanted
    assert access("swaplens") == (None, set())


def test_tls_reaches_the_probes_the_commands_and_the_scrapers(template):
    objects = template(
        "tls.secretName=certs",
        "prometheusOperator.enabled=true",
        "gkeManagedPrometheus.enabled=true",
        GKE_CRD,
    )
    probes = [value for key, value in container(objects).items() if key.endswith("Probe")]
    assert [probe["httpGet"]["scheme"] for probe in probes] == ["HTTPS"] * 3
    assert environment(objects)["SWAPLENS_URL"] == "https://127.0.0.1:10410"
    (operator,) = objects["PodMonitor", "swaplens"]["spec"]["podMetricsEndpoints"]
    (google,) = objects["ClusterPodMonitoring", "swaplens"]["spec"]["endpoints"]
    assert operator["scheme"] == google["scheme"] == "https"
    assert operator["tlsConfig"]["ca"]["secret"]["name"] == "certs"
    assert google["tls"]["ca"]["secret"]["name"] == "certs"


def test_gke_gets_the_same_rules_within_its_own_schema(template):
    both = ("prometheusOperator.enabled=true", "gkeManagedPrometheus.enabled=true", GKE_CRD)
    google, operator = (
        [
            rule
            for group in template(*both)[kind, "swaplens"]["spec"]["groups"]
            for rule in group["rules"]
        ]
        for kind in ("ClusterRules", "PrometheusRule")
    )
    assert [rule["expr"] for rule in google] == [rule["expr"] for rule in operator]
    fields = {field for rule in google for field in rule}
    assert fields == {"alert", "record", "expr", "for", "labels", "annotations"}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (["profil=unprivileged"], "profil"),
        (["alerts.swapEntitlementHigh.ratio=50"], "ratio"),
        (["alerts.thrashing.for=5"], "for"),
        (["alerts.disabled={SwaplensOOM}"], "disabled"),
        (["scrapeInterval=2m"], "scrapeInterval"),
        (["resources.memory=256m"], "memory"),
        (["profile=unprivileged", "gpu.access=operator"], "needs profile=privileged"),
        (["api.access=cluster"], "access"),
        (["alerts.inferenceSlowed.factor=0.25"], "factor"),
        (["alerts.inferenceSlowed=null", "prometheusOperator.enabled=true"], "alerts.disabled"),
        (["api=null"], "--reset-then-reuse-values"),
        (["gkeManagedPrometheus.enabled=true"], "needs GKE's managed collection"),
        (["prometheusOperator.labels.team=ml"], "lacks the operator's CRDs"),
        (["gpu.access=gke", "gpu.runtimeClassName=nvidia"], "gpu.runtimeClassName needs"),
        (["profile=unprivileged", "gpu.nodeLabel=gpu"], "gpu.nodeLabel needs"),
        (["gpu.access=none", "gpu.podAnnotations.a=b"], "gpu.podAnnotations needs"),
    ],
)
def test_a_wrong_value_is_refused_by_name(template, settings, named):
    with pytest.raises(ValueError, match=named):
        template(*settings)
