"""The whole loop: agent, Prometheus, `swaplens advise`, `kubectl patch`, and the same bursts."""

import json

import pytest

from tests.e2e import agent, node, workloads
from tests.support.history import MIB
from tests.support.programs import SWAPLENS, eventually

STEADY, BURST, BURSTS = 160, 200, 3  # MiB, MiB and a count.
STARTUP = 20
BURSTY = f"""
import time
steady = bytearray(b'x') * ({STEADY} << 20)
time.sleep({4 * STARTUP})
while True:
    burst = bytearray(b'x') * ({BURST} << 20)
    time.sleep(5)
    del burst
    print('survived', flush=True)
    time.sleep(10)
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with node.booted():
        agent.install()
        agent.start()
        with node.prometheus(tmp_path_factory.mktemp("prometheus"), agent.SCRAPE_CONFIG):
            yield


def advise(*flags):
    history = ("--prometheus", "http://127.0.0.1:9090", "--window", "20m")
    only = ("--startup-time", f"{STARTUP}s", "--workload", "bursty")
    return node.lab("run", *SWAPLENS, "advise", *history, *only, *flags)


def row(*flags):
    (only,) = json.loads(advise("-o", "json", *flags))["containers"]
    return only


def status(pod):
    return node.pods()[pod]["status"]["containerStatuses"][0]


def latest(metric, pod):
    return node.query(f'swaplens_container_{metric}{{pod="{pod}"}}')[0][1]


@pytest.mark.usefixtures("watched")
def test_a_workload_killed_by_its_bursts_survives_them_after_the_patch():
    node.apply(workloads.deployment("bursty", workloads.container("app", BURSTY, "128Mi", "256Mi")))
    (first,) = eventually(node.pods, 60, 1)
    eventually(lambda: status(first)["lastState"]["terminated"]["exitCode"] == 137, 240, 2)
    assert "survived" not in node.kubectl("logs", "--previous", first)
    eventually(lambda: row()["history"]["oom_kills"], 60, 2)

    before = row()
    assert before["swap_entitlement_bytes"] == eventually(lambda: latest("swap_limit_bytes", first))
    from_cluster = json.loads(node.lab("run", *SWAPLENS, "advise", "-o", "json"))["containers"]
    assert [each["ceiling_bytes"] for each in from_cluster] == [before["ceiling_bytes"]]
    assert before["ceiling_bytes"] < (STEADY + BURST) * MIB
    patch = advise("-o", "patch")
    print(advise(), patch, sep="\n")

    node.kubectl("patch", "deployment", "bursty", "--patch", patch)
    (second,) = eventually(lambda: node.pods().keys() - {first}, 60, 1)
    eventually(lambda: node.kubectl("logs", second).count("survived") >= BURSTS, 300, 3)
    assert status(second)["restartCount"] == 0

    after = row("--cluster")
    print(advise("--cluster"))
    assert after["history"]["oom_kills"] == 0
    assert after["previous"]["oom_kills"] >= 1
    assert after["history"]["demand_peak_bytes"] / MIB == pytest.approx(STEADY + BURST, abs=16)
    assert after["swap_entitlement_bytes"] == latest("swap_limit_bytes", second)
    assert {finding["severity"] for finding in after["findings"]} <= {"info"}
