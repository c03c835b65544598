"""One API server for all these tests, with the chart's own roles bound to the user `agent`."""

import json
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import yaml

from manifests import render
from tests.support.agent import serving
from tests.support.api_server import ApiServer
from tests.support.cluster import Cluster
from tests.support.fake_node import FakeNode
from tests.support.programs import eventually, require


def _grant(cluster):
    subjects = [{"kind": "User", "name": "agent"}]
    objects = render.template(
        f"--set-json=operators={json.dumps(subjects)}",
        "--set=operatorsPrometheusNamespace=monitoring",
        helm=require("helm"),
    )
    roles = [each for each in objects if each["metadata"]["name"] == "swaplens-operator"]
    for namespace in ("swaplens", "monitoring"):
        cluster.add_namespace(namespace)
    kubectl = [require("kubectl"), "--cache-dir", cluster.api.folder / "cache", "--kubeconfig"]
    create = [*kubectl, cluster.api.kubeconfig(), "create", "--validate=false", "-f-"]
    subprocess.run(create, input=yaml.safe_dump_all(roles), text=True, check=True)
    may = [*kubectl, cluster.api.kubeconfig("agent"), "auth", "can-i", "list", "nodes"]
    eventually(lambda: subprocess.run(may, capture_output=True).returncode == 0)


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server, Cluster(server) as cluster:
        _grant(cluster)
        yield cluster


@pytest.fixture
def cluster(api, monkeypatch):
    """Empty, and used with no more rights than the chart gives."""
    monkeypatch.setenv("KUBECONFIG", str(api.api.kubeconfig("agent")))
    yield api
    api.clear()


@pytest.fixture(scope="session")
def agents(tmp_path_factory, api):
    """The ports of two real agents. `calm` has no swap; `hurt` has had a kill, and serves TLS."""
    folder = tmp_path_factory.mktemp("agents")
    calm, hurt = FakeNode(folder / "calm", swap=0), FakeNode(folder / "hurt")
    calm.name, hurt.name = "calm", "hurt"
    calm.add_pod("web", namespace="shop")
    server = hurt.add_pod("vllm-0", namespace="inference")["server"]
    certificate = api.api.authority
    tls = ["--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")]
    with ExitStack() as stack:
        plain = stack.enter_context(serving(folder / "1", *calm.flags, "--node-name=calm"))
        secure = stack.enter_context(
            serving(folder / "2", *hurt.flags, "--node-name=hurt", *tls, wait=False)
        )
        server.kill()
        eventually(lambda: "vllm-0" in secure.stdout, 60)
        yield {"calm": urlsplit(plain.url).port, "hurt": urlsplit(secure.url).port}


@pytest.fixture
def both(cluster, agents):
    cluster.add_agent("calm", agents["calm"])
    cluster.add_agent("hurt", agents["hurt"], has_tls=True)
    cluster.settle()
    return cluster
