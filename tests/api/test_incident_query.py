"""The agent's choice among its incidents, and what `why` makes of it."""

import json

import pytest

from swaplens.api.endpoints import Endpoints
from swaplens.api.incident_query import choose
from swaplens.api.schema.incidents import IncidentQuery
from swaplens.client.agent_api import AgentPages
from swaplens.client.why.accounts import Inquiry, ask_agent
from swaplens.client.why.window import Window, parse_when
from swaplens.model.incidents.schema import Culprit, MemoryIncident
from swaplens.sampling.replay import Replay
from tests.support.programs import REPOSITORY
from tests.support.why import NOW, incident

KEPT = [
    MemoryIncident("timeless", "oom_kill", namespace="ai", pod="a", container="main"),
    incident("oom_kill", "ai/a", -9000, -9000),
    incident("throttled", "ai/b", -8000, None, workload="llm"),
    incident("oom_kill", "ai/a", -7000, -7000),
    incident("eviction", "shop/web", -600, -600, culprits=(Culprit("ai", "a"),)),
    incident("oom_kill", "ai/a", -500, -500),
    incident("oom_kill", "ai/a", -100, -100),
]


@pytest.mark.parametrize(
    ("query", "matching", "nearest", "left_out"),
    [
        ({"namespace": "shop"}, {4}, set(), (0, 0, 0)),
        ({"name": "ai/llm"}, {2}, set(), (0, 0, 0)),
        ({"name": "a", "namespace": "shop"}, set(), set(), (0, 0, 0)),
        ({"name": "a"}, {0, 1, 3, 4, 5, 6}, set(), (0, 0, 0)),
        ({"since": NOW - 900, "until": NOW - 300}, {2, 4, 5}, {1, 3, 6}, (0, 1, 1)),
        ({"limit": 3}, {2, 4, 6}, set(), (4, 4, 0)),  # One of each trouble.
        ({"name": "a", "limit": 2}, {5, 6}, set(), (4, 3, 0)),  # Its own come first.
    ],
)
def test_a_query_chooses_and_counts_the_rest(query, matching, nearest, left_out):
    choice = choose(IncidentQuery(**query), KEPT, NOW)
    counts = choice.left_out
    assert (choice.matching, choice.nearest) == (matching, nearest)
    assert (counts.over_limit, counts.kills, counts.timeless_kills) == left_out


@pytest.fixture(scope="module")
def demo():
    return Replay(REPOSITORY / "agent/swaplens/demo.tar.gz").end()


@pytest.fixture
def endpoints(demo, monkeypatch):
    monkeypatch.setattr("swaplens.api.endpoints.STALE_SECONDS", float("inf"))
    endpoints = Endpoints()
    endpoints.published = demo
    return endpoints


class Agent(AgentPages):
    name = "agent"

    def __init__(self, endpoints, *, filters):
        self._endpoints, self._filters, self.received = endpoints, filters, 0

    def fetch(self, path):
        answer = self._endpoints(path if self._filters else path.partition("?")[0], False)
        self.received += len(answer.body)
        return answer.status, answer.body


@pytest.mark.parametrize("when", [{}, {"since": "1m"}, {"at": "6m"}, {"at": "5h"}])
def test_why_learns_as_much_from_less(endpoints, when):
    """A capture's clock is far behind, so this also has the time asked for again."""
    window = Window(**{flag: parse_when(text) for flag, text in when.items()})
    every = json.loads(endpoints("/api/v1/incidents", False).body)["incidents"]
    names = {each["workload"] for each in every} | {c["pod"] for e in every for c in e["culprits"]}
    assert len(names) > 3
    for name in names - {None}:
        agents = Agent(endpoints, filters=True), Agent(endpoints, filters=False)
        less, whole = (ask_agent(agent, Inquiry(name, window=window)) for agent in agents)
        assert agents[0].received < agents[1].received
        for field in ("incidents", "blaming", "watched", "undetailed_kills", "knows_name"):
            assert getattr(less, field) == getattr(whole, field), (name, field)


@pytest.mark.parametrize("query", ["since=yesterday", "limit=-1", "until=nan", "brief=maybe"])
def test_a_bad_query_is_refused_by_name(endpoints, query):
    answer = endpoints(f"/api/v1/incidents?{query}", False)
    assert (answer.status, query.partition("=")[0] in answer.body.decode()) == (400, True)
    assert endpoints(f"/metrics?{query}", False).status == 200
