"""What is answered as the last snapshot grows old."""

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
