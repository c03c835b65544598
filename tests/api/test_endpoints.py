"""What is answered as the last snapshot grows old, and what is kept for the next."""

import gzip
import json
from unittest.mock import Mock

import pytest

from swaplens.api.endpoints import Endpoints


@pytest.mark.parametrize(("age", "status"), [(9, 200), (11, 503)])
def test_a_snapshot_is_stale_after_ten_seconds(node, watch, monkeypatch, age, status):
    endpoints = Endpoints()
    endpoints.published = watch(node).published._replace(at=1000)
    monkeypatch.setattr("swaplens.api.endpoints.time", Mock(monotonic=lambda: 1000 + age))
    expected = {"/healthz": status, "/readyz": status, "/metrics": status, "/api/v1/oom": 200}
    assert {path: endpoints(path, False).status for path in expected} == expected


def test_only_the_gzipped_kills_outlast_a_snapshot_and_none_outlasts_a_kill(node, watch):
    victim, endpoints = node.add_pod("web")["server"], Endpoints()
    agent = watch(node).tick(3)

    def pages_after_a_while():
        endpoints.published = agent.tick(2).published
        return [endpoints("/api/v1/oom", takes_gzip).body for takes_gzip in (False, True)]

    victim.kill(group=False)
    plain, gzipped = pages_after_a_while()
    plain_again, gzipped_again = pages_after_a_while()
    assert plain == plain_again == gzip.decompress(gzipped)
    assert (plain_again is plain, gzipped_again is gzipped) == (False, True)
    (kill,) = agent.published.incidents
    assert len(kill.packed) < len(plain) * 0.75

    victim.kill(group=False)
    plain, gzipped = pages_after_a_while()
    assert len(json.loads(plain)) == len(json.loads(gzip.decompress(gzipped))) == 2
