"""From the Dockerfile to a page: the chart on the lab node, in both profiles."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.e2e import image, node, workloads
from tests.e2e.chart import NAMESPACE, installed
from tests.support.nvml import LIBRARY, StandIn
from tests.support.programs import eventually, require

SCRAPE_TIMEOUT = 10  # Prometheus's default.


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    archive = image.build(tmp_path_factory.mktemp("image"))
    print(f"image: {archive.stat().st_size / 1e6:.0f} MB uncompressed")
    with node.booted(), archive.open("rb") as packed:
        node.ssh("ctr -n k8s.io images import -", stdin=packed)
        node.apply(*workloads.named("healthy", "cold-spill"))
        yield


@contextmanager
def through_the_kernel(address):
    """A URL for a pod that needs no sshd, which stalls when memory runs out.

    It borrows the kubelet's port, the only other one that the emulator passes on.
    """
    rule = f"PREROUTING -p tcp --dport 10250 -j DNAT --to {address}"
    node.ssh(f"iptables -t nat -I {rule}")
    try:
        yield "http://127.0.0.1:10250"
    finally:
        node.ssh(f"iptables -t nat -D {rule}")


def exhaust_the_node(url):
    """Fill RAM and swap until the kernel ends it. Returns how long each scrape took meanwhile."""
    # Outside the pods, so that the kubelet cannot end it by eviction before the kernel acts.
    hog = f'systemd-run --wait --collect --unit=hog python3 -S -c "{workloads.grow(delay=0)}"'
    waits = []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(node.ssh, hog, check=False, timeout=600)
        while not running.done():
            began = time.monotonic()
            assert "swaplens_node_swap_free_bytes" in node.fetch(f"{url}/metrics", "--compressed")
            waits.append(time.monotonic() - began)
            time.sleep(1)
        running.result()
    return waits


def counted_kills():
    """The agent's count by boundary, as Prometheus has it."""
    return {key["boundary"]: kills for key, kills in node.query("swaplens_node_oom_kills_total")}


def logged_kills():
    """The kernel's own record of each decision: its Unix time on this machine, and its line."""
    booted = -float(node.ssh("cat /proc/uptime").split()[0]) + time.time()
    lines = re.findall(r"^\[ *([\d.]+)\] (oom-kill:.*)", node.ssh("dmesg"), re.MULTILINE)
    return [(booted + float(since_boot), line) for since_boot, line in lines]


class EitherProfile:
    def test_the_agent_is_no_early_victim_and_cannot_swap(self, agent):
        assert agent.run("cat", "/proc/self/oom_score_adj").strip() == "-997"
        (pid,) = node.ssh("pgrep -f 'bin/swaplens [s]erve'").split()
        assert node.ssh(f"cat /proc/{pid}/oom_score_adj").strip() == "-997"
        cgroup = node.ssh(f"cut -d: -f3- /proc/{pid}/cgroup").strip()
        assert node.ssh(f"cat /sys/fs/cgroup{cgroup}/memory.swap.max").strip() == "0"

    def test_its_sources_work(self, agent):
        sources = {labels["source"]: up for labels, up in node.query("swaplens_source_up")}
        assert sources == dict.fromkeys(self.sources, 1)
        mounts = [line.split() for line in agent.run("cat", "/proc/self/mounts").splitlines()]
        modes = {path: options[:2] for _, path, _, options, *_ in mounts}
        assert {modes[p] for p in ("/", "/host/sys", "/host/sys/fs/cgroup", "/host/proc")} == {"ro"}

    def test_a_kill_pages_once_and_shows_on_its_pod(self, agent):
        name = type(self).__name__.lower()
        grows = workloads.container("server", workloads.grow(), "64Mi", "96Mi")
        template = {"spec": workloads.pod_spec(grows, restartPolicy="Never")}
        job = {"backoffLimit": 0, "template": template}
        node.apply(
            {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": job}
        )
        (pod,) = eventually(lambda: [p for p in node.pods() if p.startswith(name)], 60, 1)

        (page,) = eventually(lambda: agent.pages("SwaplensOOMKill", pod), 300, 1)
        uid = node.pods()[pod]["metadata"]["uid"].replace("-", "_")
        (killed,) = (when for when, line in logged_kills() if uid in line)
        print(f"from kill to page: {page['received'] - killed:.1f} s\n{page['annotations']}")
        wanted = {
            "container": "server",
            "workload": name,
            "node": node.NAME,
            "severity": "critical",
        }
        assert wanted.items() <= page["labels"].items()
        assert "boundary=container" in page["annotations"]["description"]

        selector = f"--field-selector=involvedObject.name={pod},reason=OOMKilled"
        (event,) = eventually(
            lambda: json.loads(node.kubectl("get", "events", selector, "-o", "json"))["items"],
            60,
            2,
        )
        assert (event["type"], event["source"]["component"]) == ("Warning", "swaplens")

    def test_commands_run_in_the_pod_without_restarting_it(self, agent):
        print(f"memory.peak of the agent alone: {int(agent.cgroup('memory.peak')[0]) >> 20} MiB")
        assert "cold-spill" in agent.run("swaplens", "top", "--once")
        assert type(self).__name__.lower() in agent.run("swaplens", "oom")
        print(agent.run("swaplens", "doctor"))
        agent.run("swaplens", "capture", "--duration", "5s", "--output", "/tmp/x.tar.gz")
        assert agent.run("tar", "-tzf", "/tmp/x.tar.gz")
        peak = int(agent.cgroup("memory.peak")[0]) >> 20
        print(f"memory.peak with commands: {peak} MiB")
        assert peak < 128  # The chart's request.
        assert agent.restarts() == 0

    def test_a_used_entitlement_pages_and_a_healthy_pod_does_not(self, agent):
        assert node.pods()["cold-spill"]["status"]["containerStatuses"][0]["restartCount"] == 0
        page = eventually(lambda: agent.pages("SwaplensSwapEntitlementHigh", "cold-spill"), 480, 2)
        print(page[0]["annotations"])
        assert "not being read back" in page[0]["annotations"]["description"]

        assert node.query('swaplens_container_memory_usage_bytes{pod=~"healthy-.+"}')
        assert not node.query('count_over_time(ALERTS{pod=~"(healthy|swaplens)-.+"}[1h])')
        kills = node.query(
            'count by (pod) (count_over_time(ALERTS{alertname="SwaplensOOMKill", '
            'alertstate="firing"}[1h]))'
        )
        assert {(labels["pod"][:4], alerts) for labels, alerts in kills} == {("test", 1)}


class TestUnprivileged(EitherProfile):
    sources = ("cgroups", "node", "pods")

    @pytest.fixture(scope="class")
    @classmethod
    def agent(cls, lab, tmp_path_factory):
        """With TLS, and a shorter wait for the entitlement alert than the chart's own."""
        folder = tmp_path_factory.mktemp("unprivileged")
        certificate, key = folder / "tls.crt", folder / "tls.key"
        request = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=x -addext subjectAltName=DNS:swaplens"
        )
        make = [require("openssl"), *request.split(), "-out", certificate, "-keyout", key]
        subprocess.run(make, check=True, capture_output=True)
        node.kubectl("create", "namespace", "swaplens")
        node.kubectl(
            "create", "secret", "tls", "tls", NAMESPACE, "--cert", certificate, "--key", key
        )
        settings = [
            "profile=unprivileged",
            "tls.secretName=tls",
            "alerts.swapEntitlementHigh.for=1m",
        ]
        with installed(folder, 10411, *settings, certificate=certificate) as started:
            yield started

    def test_it_has_no_privilege(self, agent):
        status = dict(
            line.split(":", 1) for line in agent.run("cat", "/proc/1/status").splitlines()
        )
        assert status["Name"].strip() == "swaplens"
        assert set(status["Uid"].split()) == {"65532"}
        assert int(status["CapBnd"], 16) == 0


class TestPrivileged(EitherProfile):
    sources = ("cgroups", "node", "pods", "kernel_log", "gpu")

    @pytest.fixture(scope="class")
    @classmethod
    def agent(cls, lab, tmp_path_factory):
        """With the stand-in NVML in the one host folder that the pod may load it from."""
        nvml, inside = StandIn(tmp_path_factory.mktemp("nvml")), "/var/lib/swaplens/nvml"
        nvml.add_gpu()
        for name in (LIBRARY, "state"):
            content = (nvml.folder / name).read_bytes()
            node.ssh(f"mkdir -p {inside} && cat >{inside}/{name}", input=content, text=False)
        settings = [f"env.{name}={inside}" for name in nvml.variables]
        with installed(tmp_path_factory.mktemp("privileged"), 10410, *settings) as started:
            yield started

    def test_incidents_are_refused_at_the_pods_address(self, agent):
        # The lab forwards this port to the pod's address, so the agent sees no loopback peer.
        assert "api.access=any" in node.fetch("http://127.0.0.1:10410/api/v1/oom", "--no-fail")

    def test_it_reports_while_the_node_runs_out_of_memory_and_swap(self, agent):
        before, logged_before = counted_kills(), len(logged_kills())
        with through_the_kernel(agent.address) as url:
            waits = exhaust_the_node(url)

        kills = [line for _, line in logged_kills()[logged_before:]]
        print(f"{len(kills)} kills; {len(waits)} scrapes, the slowest in {max(waits):.1f} s")
        print(f"memory.peak in the end: {int(agent.cgroup('memory.peak')[0]) >> 20} MiB")
        assert any("hog.service" in line and "global_oom" in line for line in kills)
        free_swap = re.findall(r"Free swap += (-?\d+)kB", node.ssh("dmesg"))
        assert min(map(int, free_swap)) < 1024

        def rise():
            after = counted_kills()
            return sum(after.values()) - sum(before.values()), after["node"] - before["node"]

        logged = len(kills), sum("global_oom" in line for line in kills)
        eventually(lambda: rise() == logged, 90, 2)
        time.sleep(20)  # Another scrape, in which a kill counted twice would show.
        assert rise() == logged
        assert agent.restarts() == 0
        assert max(waits) < SCRAPE_TIMEOUT
