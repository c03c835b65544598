import os

import pytest
from hypothesis import HealthCheck, settings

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
