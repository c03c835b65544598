"""Events against a real API server."""

import time

import pytest

from swaplens.health import Vitals
from swaplens.kube import events
from swaplens.kube.client import KubeClient
from swaplens.model.journal import Entry, News, Notice, pack
from swaplens.store.output import LineWriter
from swaplens.store.sinks import Sinks
from tests.kube.test_pod_watch import allow
from tests.support.api_server import ApiServer
from tests.support.programs import eventually


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        yield server


def started(api, user="admin"):
    vitals = Vitals()
    writer = events.EventWriter(vitals.sink("events"), KubeClient(api.kubeconfig(user)))
    Sinks(LineWriter(vitals.sink("stdout")), None, writer)
    return writer


def tell(writer, incident, pod, namespace="default"):
    notice = Notice("node", namespace, pod, pod, "server", "OOMKilled", "OOM kill")
    writer.add(News(Entry(incident, "oom_kill", pod, time.time(), None, pack(b"{}")), notice))
    writer.flush(60)


def pods_with_events(api):
    found = api.call("GET", "/api/v1/namespaces/default/events")["items"]
    return [event["involvedObject"]["name"] for event in found]


def test_two_agents_make_one_event(api):
    for writer in (started(api), started(api)):
        tell(writer, "a-1", "twice")
        assert (writer.health.is_up, writer.health.status.errors) == (True, 0)
    assert pods_with_events(api).count("twice") == 1


def test_one_refused_event_is_an_error_and_leaves_the_sink_up(api):
    writer = started(api)
    tell(writer, "b-1", "web", namespace="gone")
    assert (writer.health.is_up, writer.health.status.errors) == (True, 1)
    assert "swaplens" not in pods_with_events(api), "the dry run left an Event"


def test_events_over_the_rate_count_as_errors(api):
    writer = started(api)
    for number in range(5):
        tell(writer, f"c-{number}", "noisy")
    assert (pods_with_events(api).count("noisy"), writer.health.status.errors) == (3, 2)


def test_without_the_right_the_sink_is_down_until_it_is_given(api, monkeypatch):
    monkeypatch.setattr(events, "PROBE_SECONDS", 0.2)
    writer = started(api, "agent")
    tell(writer, "d-1", "web")
    assert not writer.health.is_up
    assert "403" in writer.health.status.problem
    allow(api, "agent")
    eventually(lambda: writer.health.is_up)
