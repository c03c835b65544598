"""The list and watch, against a real API server, and a scripted one for what that will not do."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import Mock
from urllib.parse import parse_qsl, urlsplit

import pytest

from swaplens.kube import credentials, pod_watch
from swaplens.kube.client import ApiError, KubeClient
from swaplens.kube.evictions.node_poll import NodePoll
from tests.support.agent import serving
from tests.support.api_server import ApiServer
from tests.support.programs import eventually, free_port

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        yield server


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(pod_watch, "_BACKOFF", (0.05, 0.2))


@contextmanager
def watching(client, node_name):
    watch = pod_watch.PodWatch(client, node_name)
    watch.start()
    try:
        yield watch
    finally:
        watch.stop()


def names(watch):
    return sorted(pod.metadata.name for pod in watch.pods())


def create(api, name, node_name):
    container = {"name": "server", "image": "none", "env": [{"name": "A", "value": "secret"}]}
    spec = {"nodeName": node_name, "containers": [container], "terminationGracePeriodSeconds": 0}
    return api.call("POST", PODS, {"metadata": {"name": name}, "spec": spec})


def allow(api, user):
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ]
    rbac, named = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": user}}
    api.call("POST", f"{rbac}/clusterroles", named | {"rules": rules})
    role = {"roleRef": {"kind": "ClusterRole", "name": user}}
    subjects = {"subjects": [{"kind": "User", "name": user}]}
    api.call("POST", f"{rbac}/clusterrolebindings", named | role | subjects)


def test_it_follows_this_nodes_pods_through_a_restart_of_the_server(api):
    create(api, "first", "a")
    create(api, "elsewhere", "b")
    with watching(KubeClient(api.kubeconfig()), "a") as watch:
        eventually(lambda: names(watch) == ["first"])
        create(api, "second", "a")
        eventually(lambda: names(watch) == ["first", "second"])
        assert "secret" not in repr(watch.pods())
        api.stop()
        eventually(lambda: watch.contact().problem)
        assert names(watch) == ["first", "second"]
        api.start()
        api.call("DELETE", f"{PODS}/first")
        eventually(lambda: names(watch) == ["second"] and not watch.contact().problem)


def test_a_refusal_ends_when_the_token_rotates(api, tmp_path, monkeypatch):
    create(api, "guarded", "c")
    allow(api, "rotated")
    (token := tmp_path / "token").write_text(api.tokens["agent"])
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
    (tmp_path / "ca.crt").symlink_to(api.authority)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    with watching(KubeClient(own_account=True), "c") as watch:
        eventually(lambda: watch.contact() and "403" in watch.contact().problem)
        token.write_text(api.tokens["rotated"])
        eventually(lambda: names(watch) == ["guarded"])


def test_a_kill_becomes_a_warning_event_at_a_limited_rate(api, node, tmp_path):
    allow(api, "agent")
    pod = node.add_pod("noisy")
    flags = [
        "--host-root",
        node.root,
        "--kubeconfig",
        api.kubeconfig("agent"),
        "--node-name",
        node.name,
    ]

    def events():
        """An API server that was killed while it started may add one of its own."""
        return api.call("GET", "/api/v1/events?fieldSelector=source=swaplens")["items"]

    pod["server"].kill(group=False, at=time.time() - 900)
    with serving(tmp_path / "off", *flags, "--no-events") as agent:
        node.kill(node.units["kubelet.service"], None)
        eventually(lambda: len(agent.incidents) == 2)
        assert agent.scrape.series("sink_up", sink="events") == []
    with serving(tmp_path / "on", *flags) as agent:
        for _ in range(10):
            pod["server"].kill(group=False)
        eventually(lambda: len(agent.incidents) == 12 and len(events()) == 3)
        assert agent.scrape.value("sink_up", sink="events") == 1
    for event in events():
        assert (event["type"], event["reason"]) == ("Warning", "OOMKilled")
        assert event["involvedObject"]["uid"] == pod.uid
    assert len(events()) == 3


def kubeconfig(folder, port):
    settings = {
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(settings))
    return folder / "kubeconfig"


def test_the_agent_reports_while_the_server_is_absent(node, tmp_path):
    node.add_pod("web")
    flags = ["--kubeconfig", kubeconfig(tmp_path, free_port()), "--node-name", node.name]
    with serving(tmp_path, "--host-root", node.root, *flags) as agent:
        assert agent.scrape.value("container_memory_usage_bytes", pod="web")
        eventually(lambda: agent.scrape.value("source_errors_total", source="pods") >= 2)
        assert agent.scrape.value("source_up", source="pods") == 0
        assert agent.stderr.count("cannot reach") == 1


@contextmanager
def scripted(folder, *answers):
    """Gives each request the next (status, headers, objects), then hangs. Yields the queries."""
    answers, queries, done = list(answers), [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/v1/nodes/"):
                self.send_error(403)
                return
            queries.append(dict(parse_qsl(urlsplit(self.path).query), at=time.monotonic()))
            status, headers, objects = answers.pop(0) if answers else (200, {}, None)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            if objects is None:
                done.wait()
            self.wfile.writelines(json.dumps(each).encode() + b"\n" for each in objects or ())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            with watching(KubeClient(kubeconfig(folder, server.server_port)), "a") as watch:
                yield watch, queries
        finally:
            done.set()
            server.shutdown()


def listing(version, *pod_names):
    items = [{"metadata": {"name": name, "uid": name}} for name in pod_names]
    return 200, {}, [{"metadata": {"resourceVersion": version}, "items": items}]


@pytest.mark.parametrize(
    "expired", [(410, {}, [{"code": 410}]), (200, {}, [{"type": "ERROR", "object": {"code": 410}}])]
)
def test_bookmarks_are_followed_and_an_expired_version_is_listed_anew(tmp_path, expired):
    bookmark = (200, {}, [{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "8"}}}])
    script = (listing("5", "old"), bookmark, expired, listing("20", "new"))
    with scripted(tmp_path, *script) as (watch, queries):
        eventually(lambda: len(queries) == 5)
        assert [query.get("resourceVersion") for query in queries] == ["0", "5", "8", None, "20"]
        assert (names(watch), watch.contact().failures) == (["new"], 0)


def test_retry_after_is_honoured(tmp_path):
    with scripted(tmp_path, (429, {"Retry-After": "1"}, [{}]), listing("5", "web")) as (
        watch,
        queries,
    ):
        eventually(lambda: names(watch) == ["web"])
        assert queries[1]["at"] - queries[0]["at"] >= 1


def test_pauses_double_up_to_a_cap_that_only_retry_after_passes(monkeypatch):
    monkeypatch.setattr(pod_watch, "_BACKOFF", (4, 30))
    monkeypatch.setattr(pod_watch, "random", Mock(uniform=max))
    refusals = [ApiError("busy", 429) for _ in range(7)]
    refusals[-2].retry_after, refusals[-1].retry_after = 100, 3600
    watch, pauses = pod_watch.PodWatch(Mock(get=Mock(side_effect=refusals)), "a"), []
    watch.stopped = Mock(wait=pauses.append, is_set=lambda: len(pauses) == len(refusals))
    watch.run()
    assert pauses == [4, 8, 16, 30, 30, 100, 300]


def test_a_connection_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(pod_watch, "WATCH_SECONDS", (0, 0))
    monkeypatch.setattr(pod_watch, "_WATCH_GRACE", 0.2)
    added = (200, {}, [{"type": "ADDED", "object": {"metadata": {"name": "web", "uid": "u"}}}])
    with scripted(tmp_path, listing("5"), (200, {}, None), added) as (watch, _):
        eventually(lambda: names(watch) == ["web"])
        assert watch.contact().failures >= 1


def test_garbage_leads_to_a_new_list(tmp_path):
    with scripted(tmp_path, listing("5"), (200, {}, ["garbage"]), listing("6", "web")) as (
        watch,
        _,
    ):
        eventually(lambda: names(watch) == ["web"])


def test_a_line_that_is_too_long_leads_to_a_new_list(tmp_path, monkeypatch):
    monkeypatch.setattr("swaplens.kube.client.MAX_OBJECT_SIZE", 100)
    huge = (200, {}, [{"type": "ADDED", "object": {"metadata": {"name": "x" * 100}}}])
    with scripted(tmp_path, listing("5"), huge, listing("6", "web")) as (watch, _):
        eventually(lambda: names(watch) == ["web"])


def test_watches_that_end_at_once_are_spaced_ever_wider(tmp_path, monkeypatch):
    monkeypatch.setattr(pod_watch, "_SHORTEST_WATCH", 600)
    bookmark = (200, {}, [{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "8"}}}])
    with scripted(tmp_path, listing("5"), *[bookmark] * 3) as (_, queries):
        eventually(lambda: len(queries) == 5)
        assert queries[4]["at"] - queries[1]["at"] >= (0.05 + 0.1 + 0.2) / 2


def test_a_pod_that_is_evicted_and_deleted_at_once_is_still_told(api):
    create(api, "brief", "d")
    with watching(KubeClient(api.kubeconfig()), "d") as watch:
        eventually(lambda: names(watch) == ["brief"])
        status = {"reason": "Evicted", "message": "The node was low on resource: memory. secret"}
        api.call("PATCH", f"{PODS}/brief/status", {"status": status})
        api.call("DELETE", f"{PODS}/brief")
        eventually(lambda: names(watch) == [])
        (pod,) = watch.evicted_and_deleted()
        assert pod.status.message == "The node was low on resource: memory."


def test_the_nodes_allocatable_memory_is_read_where_it_may_be(api):
    sizes = {"capacity": {"memory": "3987916Ki"}, "allocatable": {"memory": "3885516Ki"}}
    api.call("POST", "/api/v1/nodes", {"metadata": {"name": "sized"}, "status": sizes})
    with watching(KubeClient(api.kubeconfig()), "sized") as watch:
        assert eventually(watch.allocatable).memory == 3885516 * 1024
    refused = NodePoll(KubeClient(api.kubeconfig("agent")), "sized", follow=False)
    refused.run()
    assert refused.latest is None
