"""`--prometheus auto`, with a real Prometheus behind a Service."""

import json
import time

import pytest

from swaplens.client.cluster.prometheus import find_prometheus
from swaplens.kube.client import KubeClient
from tests.support import history
from tests.support.cluster import kubectl_swaplens
from tests.support.programs import swaplens
from tests.support.why import agent_with, incident, pages

SPAN = 4 * 3600  # Reaches back to before the incident, which was dated at collection.


class Recorded(history.Series):
    """A series of the rules', and not the agent's."""

    @property
    def labels(self):
        return self.own


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    run = history.Run("web", history.GIB // 2, namespace="shop", kind="Pod", pod="web")
    scraped = {"namespace": "inference", "pod": "scraped"}
    server = {"namespace": "inference", "pod": "vllm-0"}
    series = [
        *run.series(),
        *run.node.series(),
        Recorded("swaplens_source_up", {"source": "node"}, {}, 1),
        Recorded("pod:swaplens_inference_requests_waiting:sum", scraped, {}, 0),
        Recorded("llamacpp:tokens_predicted_total", server, {}, lambda now: 20 * (now + SPAN)),
        Recorded("llamacpp:tokens_predicted_seconds_total", server, {}, lambda now: now + SPAN),
    ]
    # It ends in the future, so that the series stay fresh however slowly the tests run.
    end = int(time.time()) + SPAN // 2
    with history.prometheus(tmp_path_factory.mktemp("tsdb"), series, end, SPAN, 30) as address:
        yield int(address.rpartition(":")[2])


def search(cluster):
    cluster.settle()
    with find_prometheus(lambda: KubeClient(cluster.api.kubeconfig("agent"))) as found:
        return found


def test_it_chooses_the_one_that_has_the_agents_series(both, agents, port):
    both.add_service("monitoring/a-prometheus", "calm", agents["calm"])
    both.add_service("monitoring/prometheus-k8s", "calm", port)
    both.add_service("monitoring/shop", "calm", port)
    assert search(both).remark == "using the Prometheus of the Service monitoring/prometheus-k8s"
    assert "shop-0" not in both.kubelet.forwards


def test_it_says_why_there_is_none(both, port):
    assert "no Service looks like one" in search(both).remark
    both.add_service("metrics/prometheus", "calm", port)
    url, remark = search(both)
    assert url is None
    assert "operatorsPrometheusNamespace=metrics" in remark


def test_doctor_names_an_inference_server_that_is_not_scraped(both, port):
    both.add_service("monitoring/prometheus", "calm", port)
    for name in ("scraped", "forgotten"):
        both.add_pod(f"inference/{name}", "hurt", container={"image": "vllm/vllm-openai:v0.11.0"})
    both.settle()
    done = kubectl_swaplens("doctor", "-o", "json", "--request-timeout=2m")
    (check,) = (each for each in json.loads(done.stdout) if each["check"] == "inference")
    assert check["status"] == "warn"
    assert "1 of 2 servers" in check["message"]
    assert check["message"].endswith("cannot page for inference/forgotten")


def test_only_the_plugins_advise_looks_for_prometheus(both, port):
    resources = {"requests": {"memory": "1Gi"}, "limits": {"memory": "2Gi"}}
    both.add_pod("shop/web", "calm", container={"name": "app", "resources": resources})
    flags = ["advise", "-n", "shop", "--node-memory=64Gi", "--node-swap=16Gi", "-o", "json"]
    without = kubectl_swaplens(*flags)
    assert without.returncode == 0
    assert "found no Prometheus" in without.stderr
    both.add_service("monitoring/prometheus", "calm", port)
    both.settle()
    found = kubectl_swaplens(*flags)
    assert "monitoring/prometheus" in found.stderr
    assert str(history.GIB // 2) in found.stdout
    assert swaplens(*flags, "--cluster").stdout == without.stdout != found.stdout


def test_the_plugins_why_finds_the_cost_by_itself(cluster, port):
    with agent_with(pages(incident("swap_thrash", "inference/vllm-0"))) as agent:
        cluster.add_agent("a", agent)
        cluster.settle()
        without = kubectl_swaplens("why", "inference/vllm-0", "--request-timeout=2m")
        assert (without.returncode, "found no Prometheus" in without.stderr) == (0, True)
        cluster.add_service("monitoring/prometheus", "a", port)
        cluster.settle()
        found = kubectl_swaplens("why", "inference/vllm-0", "--request-timeout=2m")
    assert "using the Prometheus of the Service monitoring/prometheus" in found.stderr
    assert "latency 50 ms a token, was 50 ms" in " ".join(found.stdout.split())
