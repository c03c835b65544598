"""Swap, entitlement and thrash of real pods, as a real Prometheus sees them."""

import json
import os
import time
from pathlib import Path

import pytest

from swaplens.model.entitlement import entitlement
from swaplens.model.quantity import parse_bytes
from tests.e2e import agent, node, workloads
from tests.support.agent import Scrape
from tests.support.programs import eventually, swaplens

MIB = 1 << 20
STEADY = ("healthy", "cold-spill", "best-effort", "critical", "mixed", "guaranteed", "static")


@pytest.fixture(scope="module", params=node.SETUPS, ids="-".join, autouse=True)
def setup(request, tmp_path_factory):
    idle = workloads.container("server", workloads.IDLE, "32Mi", "32Mi", "200m")
    static = workloads.pod("static", workloads.container("server", workloads.IDLE, "32Mi", "64Mi"))
    names = ("healthy", "cold-spill", "thrashing", "best-effort", "critical", "mixed")
    with node.booted(*request.param):
        agent.install()
        agent.start("--state-dir", "/var/lib/swaplens")
        node.ssh("cat >/etc/kubernetes/manifests/static.json", input=json.dumps(static))
        node.apply(*workloads.named(*names), workloads.pod("guaranteed", idle))
        node.kubectl("wait", "--for=condition=Ready", "pod", "--all", "--timeout=600s")
        with node.prometheus(tmp_path_factory.mktemp("prometheus"), agent.SCRAPE_CONFIG):
            yield request.param


def by_container(promql):
    return {(labels["pod"], labels["container"]): value for labels, value in node.query(promql)}


def one(promql):
    answer = node.query(promql)
    assert len(answer) == 1, answer
    return answer[0][1]


def steady_containers(file):
    """Each steady container's pod, spec and the number in one of its cgroup's files."""
    texts = node.files(*(f"/sys/fs/cgroup/kubepods*/{up}*/{file}" for up in ("*/", "*/*/")))
    for name, pod in node.pods().items():
        specs = {
            c["name"]: c for c in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
        }
        status = pod["status"]
        for each in status.get("containerStatuses", []) + status.get("initContainerStatuses", []):
            if name.startswith(STEADY) and "running" in each["state"]:
                (text,) = [t for path, t in texts.items() if each["containerID"][-64:] in path]
                yield pod, specs[each["name"]], int(text)


@pytest.mark.parametrize(
    ("metric", "file"),
    [("swap_usage_bytes", "memory.swap.current"), ("swap_limit_bytes", "memory.swap.max")],
)
def test_swap_equals_the_guests_files(metric, file):
    def check():
        truth = {(p["metadata"]["name"], c["name"]): n for p, c, n in steady_containers(file)}
        assert len(truth) == 10
        assert truth["cold-spill", "server"] > 30 * MIB
        assert by_container(f'swaplens_container_{metric}{{pod!="thrashing"}}') == truth
        return truth

    print(eventually(check, 240, 3))


def test_the_formula_gives_the_kubelets_limit_to_the_page():
    lines = (line.split() for line in node.ssh("cat /proc/meminfo").splitlines())
    meminfo = {line[0]: int(line[1]) * 1024 for line in lines}
    containers = list(steady_containers("memory.swap.max"))
    assert sum(granted > 0 for _, _, granted in containers) == 4
    for pod, container, granted in containers:
        sizes = (
            container["resources"].get(kind, {}).get("memory") for kind in ("requests", "limits")
        )
        request, limit = (size and parse_bytes(size) for size in sizes)
        earned = entitlement(
            request=request,
            limit=limit,
            qos=pod["status"]["qosClass"],
            critical=pod["metadata"]["name"].startswith(("critical", "static")),
            node_memory=meminfo["MemTotal:"],
            node_swap=meminfo["SwapTotal:"],
            page_size=4096,
        )
        assert earned.bytes == granted, (pod["metadata"]["name"], container["name"])


def test_cold_pages_are_told_from_thrashing():
    def check():
        used = one('swaplens_container_swap_entitlement_used_ratio{pod="cold-spill"}')
        thrash = by_container("swaplens_container_thrash_bytes_per_second")
        assert used > 0.5
        assert thrash["cold-spill", "server"] < 16 * 1024
        assert thrash["thrashing", "server"] > MIB
        return used, thrash["cold-spill", "server"], thrash["thrashing", "server"]

    print("cold-spill's ratio and thrash, and thrashing's:", eventually(check, 300, 3))


def test_each_zero_entitlement_has_its_reason():
    found = node.query("swaplens_container_swap_disabled == 1")
    assert {(labels["pod"], labels["container"]): labels["reason"] for labels, _ in found} == {
        ("best-effort", "server"): "best_effort",
        ("critical", "server"): "critical_pod",
        ("static-lab-node", "server"): "critical_pod",
        ("guaranteed", "server"): "guaranteed",
        ("mixed", "no-request"): "no_request",
        ("mixed", "request-equals-limit"): "request_equals_limit",
    }


def test_workload_device_and_ledger():
    assert one('swaplens_container_info{workload_kind="Deployment",workload="healthy"}') == 1
    assert one('swaplens_node_swap_device_size_bytes{device="/dev/vdb"}') == 1024 * MIB - 4096
    assert one("swaplens_node_swap_device_written_bytes_total") > 30 * MIB
    assert one("swaplens_node_unnamed_pods") == 0
    assert one('swaplens_unit_memory_usage_bytes{unit="kubelet.service"}') > 10 * MIB
    assert 0 < one('swaplens_unit_memory_usage_bytes{unit="other"}') < 600 * MIB
    assert one("min(swaplens_source_up)") == 1
    assert one("sum(swaplens_source_errors_total)") == 0


def test_a_container_pinned_at_its_limit_is_followed_at_a_bounded_cost():
    def hits():
        uid = node.pods()["thrashing"]["metadata"]["uid"]
        (text,) = node.files(f"/sys/fs/cgroup/kubepods*/*/*{uid[-12:]}*/memory.events").values()
        return int(dict(line.split() for line in text.splitlines())["max"])

    exported = 'swaplens_pod_memory_events_total{pod="thrashing",event="max"}'
    for _ in range(2):
        earlier = hits()
        eventually(lambda earlier=earlier: earlier < one(exported) <= hits(), 200, 2)
    # An agent that woke for every `max` event would take a whole core.
    assert one("rate(process_cpu_seconds_total[1m])") < 0.5


def test_a_restarted_container_keeps_its_series():
    def status():
        return node.pods()["best-effort"]["status"]["containerStatuses"][0]

    usage = 'swaplens_container_memory_usage_bytes{pod="best-effort"}'
    node.ssh(f"ctr -n k8s.io tasks kill -s KILL {status()['containerID'][-64:]}")
    eventually(lambda: status()["restartCount"] == 1 and "running" in status()["state"], 180, 2)
    restarted = time.time()
    eventually(lambda: one(f"timestamp({usage})") > restarted, 60, 2)
    assert one(f"count(count_over_time({usage}[1h]))") == 1
    assert one('swaplens_container_oom_kills_total{pod="best-effort"}') == 0  # A mere SIGKILL.


def test_restarting_the_agent_changes_no_rate():
    counters = [
        f'swaplens_container_{name}_total{{pod=~"cold-spill|healthy.*"}}'
        for name in ("swap_in_bytes", "major_faults", "memory_stall_seconds")
    ] + ["swaplens_node_swap_in_bytes_total", "swaplens_node_swap_out_bytes_total"]
    stall = 'swaplens_container_memory_stall_seconds_total{pod="cold-spill",kind="some"}'
    before = one(stall)
    assert before > 0
    stopped = time.time()
    agent.stop()
    agent.start("--state-dir", "/var/lib/swaplens")
    started = time.time()
    eventually(lambda: one(f"timestamp({stall})") > started + 5, 60, 2)
    # No further back: a pod that outran the swap disk at its start was killed, which is a reset.
    window = f"[{time.time() - stopped + 15:.0f}s]"
    for counter in counters:
        assert one(f"min(count_over_time({counter}{window}))") > 2
        assert one(f"sum(resets({counter}{window}))") == 0
    assert one(stall) == pytest.approx(before, abs=0.05)  # It is idle, so its rate stays at 0.


def test_a_capture_replays_real_kills(setup, tmp_path):
    """With RECORD_TO set to a folder, this is also how fixtures are made."""
    folder = Path(os.environ.get("RECORD_TO", tmp_path))
    slow = workloads.container("server", workloads.CREEP, "128Mi", "192Mi")
    node.apply(*workloads.named("guaranteed-oom", "pod-limit", "dies-at-start", "group-kill"))
    node.apply(workloads.deployment("leaking", slow))
    eventually(lambda: node.ssh("dmesg | grep -c oom-kill: || true").strip() != "0", 300, 2)

    def record(duration):
        flags = " ".join(agent.API_FLAGS)
        archive = folder / f"{'-'.join(setup)}-{duration}.tar.gz"
        command = f"{agent.COMMAND} capture {flags} --duration {duration} -o -"
        archive.write_bytes(node.ssh(command, text=False))
        return archive

    if "RECORD_TO" in os.environ:
        record("45s")
    least = int(node.ssh("dmesg | grep -c oom-kill:"))
    archive = record("12s")
    most = int(node.ssh("dmesg | grep -c oom-kill:"))
    replayed = Scrape(swaplens("metrics", "--recording", archive, check=True).stdout)
    assert least <= replayed.total("node_oom_kills_total") <= most
    swap = {"name": "container_swap_usage_bytes", "pod": "cold-spill"}
    assert replayed.value(**swap) == pytest.approx(agent.scrape().value(**swap), rel=0.01)
