"""What is remembered of each pod from one list to the next."""

from unittest.mock import Mock

import msgspec
import pytest

from swaplens.collector import Records, Step
from swaplens.health import Vitals
from swaplens.host.live import LiveHost
from swaplens.kube import pod_collector
from swaplens.kube.pod_collector import PodCollector
from swaplens.kube.pod_reader import to_pod
from swaplens.kube.pod_schema import ApiPod
from swaplens.model.readings import Moment
from tests.support.fake_node import GIB


def pod(name, limit="1Gi"):
    containers = [{"name": "app", "resources": {"limits": {"memory": limit}}}]
    fields = {"metadata": {"name": name, "uid": name}, "spec": {"containers": containers}}
    return msgspec.convert(fields, ApiPod)


@pytest.fixture
def source():
    return Mock(contact=lambda: None, evicted_and_deleted=tuple)


@pytest.fixture
def collector(node, source):
    return PodCollector(Vitals().source("pods"), LiveHost(node.root, follow=False), source)


@pytest.fixture
def listed(source, collector):
    """Has the source list these pods, and gives the names of those that were read."""

    def names(*pods):
        source.pods.return_value = pods
        return [each.name for each in collector.collect(Step(Moment(0, 0), True), Records()).pods]

    return names


def test_a_bad_quantity_costs_only_its_pod_and_counts_once_for_each_version(collector, listed):
    for limit in ("1Gi", "2Gi", "3Gi"):
        assert listed(pod("bad", "1e999"), pod("web", limit)) == ["web"]
    assert collector.health.status.errors == 1
    assert listed(pod("bad", "2e999"), pod("web")) == ["web"]
    assert listed(pod("bad"), pod("web")) == ["bad", "web"]
    assert collector.health.status.errors == 2


def test_pods_that_have_left_the_list_are_forgotten(collector, listed):
    for number in range(3):
        listed(pod("stays"), pod(f"good-{number}"), pod(f"bad-{number}", "1e999"))
    assert collector._known.keys() == {"stays", "good-2", "bad-2"}


def test_one_pods_change_is_followed_and_the_others_are_not_read_again(node, watch, monkeypatch):
    resized = node.add_pod("web", server={"request": GIB})["server"]
    node.add_pod("db", server={"request": 3 * GIB})
    agent, read = watch(node).tick(), []
    monkeypatch.setattr(pod_collector, "to_pod", lambda item: read.append(item) or to_pod(item))
    resized.request = 2 * GIB
    node.write_pods()
    requests = agent.tick().scrape.by("pod", "container_memory_request_bytes")
    assert requests == {"web": 2 * GIB, "db": 3 * GIB}
    assert [item.metadata.name for item in read] == ["web"]
