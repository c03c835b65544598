import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.agent import Stepper
from tests.support.fake_node import FakeNode

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    """Keep tests away from the cluster and the settings of whoever runs them."""
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    for name in list(os.environ):
        if name.startswith(("KUBERNETES_SERVICE_", "SWAPLENS_")):
            monkeypatch.delenv(name)


@pytest.fixture
def node(tmp_path):
    return FakeNode(tmp_path / "host")


@pytest.fixture
def watch():
    """Starts samplers that the test steps itself, and closes their files afterwards."""
    with ExitStack() as started:
        yield lambda *where, **how: started.enter_context(closing(Stepper(*where, **how)))
