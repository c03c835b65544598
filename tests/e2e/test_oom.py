"""Real OOM kills, seen by one agent with the kernel log and one without.

The guest's log is the truth. The tests run in order: later ones change the node's swap and kubelet.
"""

import os
import re
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.e2e import agent, node
from tests.e2e.workloads import FILL_SHM, WORKERS, container, grow, named, pod, pod_spec
from tests.support.programs import eventually

WITH_LOG, WITHOUT_LOG = 10410, 10411
AGENTS = {
    WITH_LOG: ("with-log", ["--state-dir=/var/lib/with-log"]),
    WITHOUT_LOG: ("no-log", ["--state-dir=/var/lib/no-log", "--no-kernel-log", "--no-events"]),
}
CADVISOR = {
    "job_name": "cadvisor",
    "scrape_interval": "15s",
    "scrape_timeout": "15s",
    "scheme": "https",
    "tls_config": {"insecure_skip_verify": True},
    "metrics_path": "/metrics/cadvisor",
    "static_configs": [{"targets": ["127.0.0.1:10250"]}],
}


def start_agents():
    for port, (name, flags) in AGENTS.items():
        agent.start(*flags, name=name, port=port)


@pytest.fixture(scope="module", params=node.SETUPS, ids="-".join, autouse=True)
def setup(request, tmp_path_factory):
    config = {"scrape_configs": [*agent.SCRAPE_CONFIG["scrape_configs"], CADVISOR]}
    config["global"] = agent.SCRAPE_CONFIG["global"]
    with node.booted(*request.param):
        agent.install()
        start_agents()
        with node.prometheus(tmp_path_factory.mktemp("prometheus"), config):
            yield


def logged_kills():
    """Decisions by pod UID, or by unit. The storm's rate-limited ones are told by their victim."""
    log = node.ssh("dmesg")
    paths = re.findall(r"oom-kill:constraint=.*task_memcg=(\S+),task=(?!tail,)", log)
    owners = (re.search(r"pod([0-9a-f_-]{36})|[^/]+\.service", path) for path in paths)
    kills = Counter((owner[1] or owner[0]).replace("_", "-") for owner in owners)
    return kills + Counter({"storm.service": len(re.findall(r"Killed process \d+ \(tail\)", log))})


def assert_counts_are_exact():
    def check():
        truth = logged_kills()
        for port in AGENTS:
            counted = Counter(each["pod_uid"] or each["unit"] for each in agent.incidents(port))
            assert counted == truth, port
            assert agent.scrape(port).total("node_oom_kills_total") == truth.total()
        return truth.total()

    return eventually(check, 60, 2)


def assert_verdict(name, boundary, swap, kills=1):
    """With the log the verdict is known. Without it, it may be unknown but never wrong."""

    def of_pod(port):
        found = [each for each in agent.incidents(port) if (each["pod"] or "").startswith(name)]
        assert len(found) >= kills
        return found

    for port in AGENTS:
        found = eventually(lambda port=port: of_pod(port), 400, 2)
        verdicts = Counter((each["boundary"], each["swap"]) for each in found)
        print(name, AGENTS[port][0], dict(verdicts))
        spare = () if port == WITH_LOG else ("unknown",)
        for each in found:
            assert each["boundary"] in (boundary, *spare), each
            assert each["swap"] in (swap, *spare), each
            assert each["container"] == "server", each


def once(name, code, request=None, limit=None, **extra):
    return pod(name, container("server", code, request, limit), restartPolicy="Never", **extra)


def test_kills_at_container_and_pod_limits():
    template = pod_spec(container("server", grow(0), "16Mi", "24Mi"), restartPolicy="Never")
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}}
    job["spec"] = {"backoffLimit": 1, "template": {"spec": template}}
    node.apply(
        *named("swap-exhausted", "group-kill", "pod-limit"),
        pod("no-swap", container("server", grow(), "48Mi", "48Mi")),
        once("unswappable", "import time; time.sleep(5); " + FILL_SHM, "60Mi", "64Mi"),
        job,
    )
    assert_verdict("no-swap", "container", "none", kills=2)
    assert_verdict("swap-exhausted", "container", "exhausted", kills=2)
    assert_verdict("group-kill", "container", "exhausted", kills=2)
    assert_verdict("pod-limit", "pod", "none", kills=2)
    assert_verdict("unswappable", "container", "unused")
    assert_verdict("job-", "container", "exhausted", kills=2)
    node.delete_pods("swap-exhausted", "group-kill", "pod-limit", "no-swap")
    assert_counts_are_exact()


def test_an_incident_has_its_history_event_and_log_line():
    incident = next(each for each in agent.incidents() if each["pod"] == "group-kill")
    assert (incident["victim"]["name"], incident["processes"]) == ("python3", 4)
    assert len(incident["history"]["seconds"]) >= 8
    assert incident["id"] in agent.log("with-log")
    events = node.kubectl("get", "events", "--field-selector=reason=OOMKilled,type=Warning")
    assert "pod/group-kill" in events


def test_both_agents_give_a_kill_the_same_id():
    """In pods that outlive their kills, so that both can tell the pod at once."""
    pods = ("swap-exhausted", "group-kill", "no-swap")
    with_log, without = (
        {each["id"] for each in agent.incidents(port) if each["pod"] in pods} for port in AGENTS
    )
    assert len(with_log) >= 6
    assert with_log == without


def test_every_incident_is_in_the_store():
    """With RECORD_TO set to a folder, this is also how the store's fixture is made."""
    dump = node.python(
        "import sqlite3; store = sqlite3.connect('/var/lib/with-log/incidents.sqlite3')\n"
        "print('PRAGMA user_version = %d;' % store.execute('PRAGMA user_version').fetchone())\n"
        "print(*store.iterdump(), sep='\\n')"
    )
    stored = re.findall(r"^INSERT INTO .incidents. VALUES\(\d+,'kills','(.+?)'", dump, re.MULTILINE)
    assert sorted(stored) == sorted(incident["id"] for incident in agent.incidents())
    if folder := os.environ.get("RECORD_TO"):
        Path(folder, "store.sql").write_text(dump)


def test_a_kill_while_the_agents_are_down():
    before = {port: agent.incidents(port) for port in AGENTS}
    node.ssh("systemctl kill -s KILL with-log no-log")
    node.apply(once("unwatched", grow(0), "32Mi", "32Mi"))
    eventually(lambda: node.pods()["unwatched"]["status"]["phase"] == "Failed", 200, 2)
    restarted = node.ssh("date -u +%Y-%m-%dT%H:%M:%S").strip()
    start_agents()
    assert_verdict("unwatched", "container", "none")
    assert_counts_are_exact()
    for port, earlier in before.items():
        *kept, new = agent.incidents(port)
        assert [each["id"] for each in kept] == [each["id"] for each in earlier]
        assert new["time"] <= restarted


def test_single_process_kills_in_a_container_that_lives():
    # Eviction is off from here on, or it would race the kernel in the node-wide test.
    node.restart_kubelet(singleProcessOOMKill=True, evictionHard={"nodefs.available": "1%"})
    node.apply(pod("workers", container("server", WORKERS.format(kills=20), "32Mi", "32Mi")))
    assert_verdict("workers", "container", "none", kills=20)
    assert node.pods()["workers"]["status"]["containerStatuses"][0]["restartCount"] == 0
    assert_counts_are_exact()


def test_a_storm_that_the_log_rate_limits():
    def cpu():
        return agent.scrape().value("process_cpu_seconds_total"), time.monotonic()

    limits = "-pMemoryMax=3M -pMemorySwapMax=0 -pOOMPolicy=continue"
    loop = "for i in $(seq 100); do choom -n 1000 tail /dev/zero; done; sleep inf"
    cpu_before, before = cpu()
    node.ssh(f"systemd-run -q --unit=storm --expand-environment=no {limits} sh -c '{loop}'")
    eventually(lambda: logged_kills()["storm.service"] >= 100, 300, 3)
    cpu_after, after = cpu()
    assert node.ssh("dmesg").count("task=tail,") < 100, "the log was not rate-limited"
    assert_counts_are_exact()
    assert agent.scrape().value("unit_oom_kills_total", unit="storm.service") == 100
    print(f"100 kills in {after - before:.0f} s took {cpu_after - cpu_before:.1f} s of CPU")


def test_the_limit_on_all_pods():
    limit = "$(ls -d /sys/fs/cgroup/kubepods*)/memory.max"
    usage = int(node.ssh(f"cat {limit.replace('.max', '.current')}"))
    earlier = node.ssh(f"cat {limit}").strip()
    node.apply(once("allocatable", grow(15)))
    node.kubectl("wait", "--for=condition=Ready", "pod/allocatable", "--timeout=200s")
    node.ssh(f"echo {usage + (100 << 20)} >{limit}")
    try:
        assert_verdict("allocatable", "allocatable", "none")
    finally:
        node.ssh(f"echo {earlier} >{limit}")


def test_a_full_swap_device():
    """The kubelet still grants shares of 1 GiB after swap has shrunk to 24 MiB."""
    node.ssh("swapoff -a && mkswap -q /dev/vdb 24576 && swapon /dev/vdb")
    eventually(lambda: agent.scrape().value("node_swap_total_bytes") == (24 << 20) - 4096, 30, 1)
    node.apply(once("device-full", grow(), "192Mi", "200Mi"))
    assert_verdict("device-full", "container", "device_full")


def test_the_node_itself_runs_out_with_swap_full():
    started = agent.scrape().value("process_start_time_seconds")
    node.apply(once("node-wide", grow(20), "256Mi"))
    node.kubectl("wait", "--for=condition=Ready", "pod/node-wide", "--timeout=200s")
    # Huge pages take memory away at once, where filling it would take minutes.
    available = agent.scrape().value("node_memory_available_bytes")
    node.ssh(f"sysctl -qw vm.nr_hugepages={int(available - (700 << 20)) >> 21}")
    try:
        assert_verdict("node-wide", "node", "device_full")
    finally:
        node.ssh("sysctl -qw vm.nr_hugepages=0")
    assert agent.scrape().value("process_start_time_seconds") == started


def test_every_kill_of_the_run_is_counted_once():
    total = assert_counts_are_exact()
    in_pods = total - logged_kills()["storm.service"]
    assert in_pods >= 30
    vmstat = re.search(r"oom_kill (\d+)", node.ssh("cat /proc/vmstat"))[1]
    seen = node.query('sum by (pod) (max_over_time(container_oom_events_total{container!=""}[2h]))')
    print(f"{total} kills, {in_pods} in pods")
    print("of those cAdvisor saw", {labels["pod"]: count for labels, count in seen if count})
    print(f"the kernel's oom_kill counter says {vmstat}")
