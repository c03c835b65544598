"""Which cluster is asked, and as whom."""

import json
import os
import subprocess
import sys

import pytest

from swaplens.kube import credentials
from swaplens.kube.client import ApiError, KubeClient
from tests.support.scripted_server import answering, certificate


def kubeconfig(folder, server, user=None):
    settings = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": server}}],
        "users": [{"name": "a", "user": user or {}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(settings))
    return folder / "kubeconfig"


def plugin(script):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}


@pytest.fixture
def in_a_pod(tmp_path, monkeypatch):
    certificate(tmp_path, "ca")
    (tmp_path / "token").write_text("own")
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)


def test_kubeconfig_wins_over_the_pods_account_but_not_for_the_agent(
    in_a_pod, tmp_path, monkeypatch
):
    assert KubeClient().host == "https://[::1]:1"
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig(tmp_path, "http://127.0.0.1:2")))
    assert KubeClient().host == "http://127.0.0.1:2"
    assert KubeClient(own_account=True).host == "https://[::1]:1"


def test_a_pods_account_needs_no_kubernetes_package(in_a_pod, tmp_path):
    code = (
        "import pathlib, sys, swaplens.cli.serve; from swaplens.kube import client, credentials;"
        "credentials.SERVICE_ACCOUNT = pathlib.Path(sys.argv[1]);"
        "client.KubeClient(own_account=True); print({'kubernetes', 'yaml'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path], env=os.environ)
        == b"set()\n"
    )


def test_a_plugins_token_is_sent_and_its_failure_stops_the_request(tmp_path):
    expired = {"token": "issued", "expirationTimestamp": "2020-01-01T00:00:00Z"}
    issued = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    (answer := tmp_path / "answer").write_text(json.dumps(issued | {"status": expired}))
    with answering((200, {}, b"{}")) as server:
        path = kubeconfig(tmp_path, server.url, plugin(f"cat {answer}"))
        client = KubeClient(path)
        client.get("/api")
        answer.unlink()
        for attempt in (lambda: client.get("/api"), lambda: KubeClient(path)):
            with pytest.raises(ApiError, match=r"credential plugin failed.*No such file"):
                attempt()
    assert [request.headers["Authorization"] for request in server.requests] == ["Bearer issued"]


def test_a_refusal_shows_no_password(tmp_path):
    with answering((403, {}, b'{"message": "not you"}')) as server:
        client = KubeClient(kubeconfig(tmp_path, server.url.replace("//", "//me:hunter2@")))
        with pytest.raises(ApiError) as caught:
            client.get("/api")
    assert str(caught.value) == f"{server.url} answered 403: not you"
