"""From a page to a fix, with the chart on the new kernel. The tests follow one another."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.e2e import chart, node, paged, test_causes, trouble
from tests.e2e.laptop import Laptop
from tests.e2e.watch import seconds, watching
from tests.support.programs import eventually, free_port, require, swaplens

HEALTHY_SECONDS = 600


@pytest.fixture(scope="module")
def agent():
    with ExitStack() as stack:
        if not node.IS_REUSED:
            paged.build()
            stack.enter_context(paged.running())
        yield chart.find(paged.FOLDER)


@pytest.fixture(scope="module")
def watch(agent):
    kubectl = [require("kubectl"), f"--kubeconfig={node.FOLDER}/run/kubeconfig", chart.NAMESPACE]
    port = free_port()
    forward = [*kubectl, "port-forward", agent.pod, f"{port}:10410"]
    with (
        node.beside(forward, paged.FOLDER / "forward.log"),
        watching(f"http://127.0.0.1:{port}") as started,
    ):
        yield started


@pytest.fixture(scope="module")
def laptop(agent):
    return Laptop(paged.FOLDER)


def name_of(workload):
    return trouble.pods_of(workload)[0]["metadata"]["name"]


def line_in_page(agent, alert, pod):
    annotations = eventually(lambda: agent.pages(alert, pod), 360, 1)[-1]["annotations"]
    print(annotations)
    return annotations["why"]


def test_healthy_load_makes_no_incident_and_no_alert_even_where_load_slows_a_server(watch):
    began, others = time.time(), ("file-loader", "cold-pages")
    with ExitStack() as clients:
        for name in paged.SERVERS:
            clients.enter_context(paged.asking(name))
        trouble.start(*others)
        time.sleep(max(began + HEALTHY_SECONDS - 300 - time.time(), 120))
        busy = time.time()
        with paged.asking("llama-busy", at_once=3, pause=0):
            time.sleep(180)
        calm = time.time()
        time.sleep(max(began + HEALTHY_SECONDS - time.time(), 0))

    usual = paged.token_seconds("llama-busy", began, busy)
    loaded = paged.token_seconds("llama-busy", busy, calm)
    window = f"[{time.time() - began:.0f}s]"
    slowdown = f'pod:swaplens_inference_slowdown:ratio{{pod="{name_of("llama-busy")}"}}'
    ((_, factor),) = node.query(f"max_over_time({slowdown}{window})")
    print(f"{window}; a token: {usual:.2f} s, and {loaded:.2f} s under load; rule: {factor:.1f}")
    assert min(loaded / usual, factor) > 1.25
    assert node.query('swaplens_container_swap_usage_bytes{pod=~"cold-pages.+"} > 4e6')
    assert node.query('swaplens_container_memory_usage_bytes{pod=~"file-loader.+"} > 120e6')
    assert not watch.incidents
    assert not node.query(f'count_over_time(ALERTS{{alertstate="firing"}}{window})')
    trouble.stop(*others)
    paged.stop_server("llama-busy")


def test_the_operator_sees_the_cluster_and_can_do_no_more(laptop):
    assert name_of("llama") in laptop.run("kubectl swaplens top --once -A")
    assert "2 GiB, 53% of RAM" in laptop.run("kubectl swaplens doctor")  # The guest's swap.
    assert "saw nothing" in laptop.run("kubectl swaplens why inference/llama")
    may_exec = "kubectl auth can-i create pods --subresource=exec -n swaplens"
    assert laptop.run(may_exec, check=False).strip() == "no"
    # The lab forwards this port to the pod's address, so the agent sees no loopback peer.
    assert "api.access=any" in node.fetch("http://127.0.0.1:10410/api/v1/incidents", "--no-fail")


@pytest.mark.parametrize(
    ("name", "mib", "cause"),
    [("llama", 49, "file_thrash"), ("llama-no-mmap", 138, "swap_thrash")],
    scope="class",
)
class TestSlowedServers:
    """One at a time, as each takes a core of the guest."""

    @pytest.fixture(scope="class")
    @classmethod
    def began(cls, watch, name, mib):
        """In a new pod, whose past is steady: beside other servers, its speed varies fivefold."""
        for server in paged.SERVERS:
            paged.stop_server(server)
        with paged.asking(name, pause=1):
            time.sleep(120)
            yield paged.lower_limit(name, mib)

    def test_it_pages_with_its_cost(self, agent, watch, laptop, began, name, cause):
        pod = name_of(name)
        watch.opened(cause, pod, began)
        line = line_in_page(agent, "SwaplensInferenceSlowed", pod)
        # llama.cpp reports its latency only when a request ends.
        eventually(lambda: len(paged.timings(name, began + 20, time.time() - 35)) > 3, 400, 2)
        incident = laptop.incidents(line)[-1]
        usual = paged.token_seconds(name, began - 600, began)
        slowed = paged.token_seconds(name, began, time.time())
        print(f"a token: {usual:.2f} s, then {slowed:.2f} s; why: {incident['cost']}")
        assert incident["cause"] == cause
        assert incident["cost"]["factor"] == pytest.approx(slowed / usual, rel=0.2)

    def test_the_pasted_fix_ends_it_with_no_restart(self, agent, watch, laptop, began, name, cause):
        screen = laptop.run(line_in_page(agent, "SwaplensInferenceSlowed", name_of(name)))
        assert "resize" in laptop.paste_as_administrator(screen)[0]
        relieved = time.time()
        assert watch.ended(watch.of(name_of(name), began)[0], relieved)["cause"] == cause
        usual = paged.token_seconds(name, began - 600, began)
        now = paged.token_seconds(name, relieved + 20, time.time())
        print(f"a token: {usual:.2f} s before, and {now:.2f} s after the fix")
        assert now < paged.token_seconds(name, began, relieved) / 1.25
        assert trouble.pod_of(name)["status"]["containerStatuses"][0]["restartCount"] == 0


class TestOwnTrouble(test_causes.OwnTrouble):
    def test_the_pasted_fix_ends_the_kills(self, agent, laptop, scene):
        killed = scene["tokenizer"][0]
        line = line_in_page(agent, "SwaplensOOMKill", killed)
        assert laptop.incidents(line)[-1]["cause"] == "oom_kill"
        trouble.signal("tokenizer")
        assert laptop.paste_as_administrator(laptop.run(line))
        eventually(lambda: name_of("tokenizer") != killed, 120, 2)
        assert eventually(lambda: trouble.printed("tokenizer"), 180, 3) == ["loaded"]
        assert trouble.pod_of("tokenizer")["status"]["containerStatuses"][0]["restartCount"] == 0


@contextmanager
def capturing(agent, archive):
    command = ("exec", chart.NAMESPACE, agent.pod, "--", "swaplens", "capture", "--duration=20m")
    with ThreadPoolExecutor() as pool:
        captured = pool.submit(node.kubectl, *command, "-o", "-", text=False)
        try:
            yield
        finally:
            node.ssh("kill -INT $(pgrep -f 'bin/swaplens [c]apture')")
            archive.write_bytes(captured.result())


class TestShortNode(test_causes.ShortNode):
    @pytest.fixture(scope="class")
    @classmethod
    def archive(cls, tmp_path_factory):
        """With RECORD_TO set to a folder, this is also how the demo is made."""
        return Path(os.environ.get("RECORD_TO") or tmp_path_factory.mktemp("demo")) / "demo.tar.gz"

    @pytest.fixture(scope="class")
    @classmethod
    def capture(cls, agent, archive):
        with ExitStack() as stack:
            stack.enter_context(capturing(agent, archive))
            yield stack

    @pytest.fixture(scope="class")
    @classmethod
    def pods(cls, watch, capture):
        """Beside them a model server starves at its own limit, and a pod is killed at its own."""
        paged.stop_server("llama-no-mmap")
        capture.enter_context(paged.asking("llama", pause=1))
        started = trouble.start(*cls.names, "reranker")
        paged.lower_limit("llama", 49)
        return started

    def test_the_predicted_pod_is_evicted(self, watch, pods):
        trouble.signal("reranker")
        super().test_the_predicted_pod_is_evicted(watch, pods)

    def test_a_capture_from_the_pod_tells_the_same(self, agent, laptop, capture, archive, pods):
        capture.close()
        print(f"memory.peak with a capture: {int(agent.cgroup('memory.peak')[0]) >> 20} MiB")
        told = swaplens("why", "--recording", archive, "-o", "json", check=True).stdout
        found = {(each["workload"], each["cause"]) for each in json.loads(told)}
        wanted = {"llama": "file_thrash", "api": "node_pressure", "embeddings": "eviction"}
        assert {*wanted.items(), ("reranker", "oom_kill")} <= found
        laptop.run("kubectl swaplens why -A")
        laptop.run(f"kubectl swaplens why {trouble.NAMESPACE}/{pods['api']}")

    def test_the_pasted_fix_ends_the_evictions(self, agent, watch, laptop, pods):
        line = line_in_page(agent, "SwaplensPodEvicted", pods["embeddings"])
        incident = laptop.incidents(line)[-1]
        assert incident["cause"] == "eviction"
        assert laptop.paste_as_administrator(laptop.run(line))
        eventually(lambda: name_of("indexer") != pods["indexer"], 120, 2)
        mended = trouble.signal("indexer", mib=incident["culprits"][0]["usage_bytes"] >> 20)

        def phases():
            both = (trouble.pods_of(name)[0] for name in ("embeddings", "indexer"))
            return sorted(pod["status"]["phase"] for pod in both)

        # The node is too small for both, and now the scheduler knows it.
        eventually(lambda: "Running" in phases(), 240, 3)
        time.sleep(45)
        print(node.kubectl("get", "pods", "-A"))
        assert phases() == ["Pending", "Running"]
        evictions = [each for each in watch.incidents if each["cause"] == "eviction"]
        assert max(seconds(each["time"]) for each in evictions) < mended
        assert node.query("swaplens_node_evictions_total")[0][1] == len(evictions)
        events = node.kubectl(
            "get", "events", "-A", "--field-selector=reason=Evicted", "-o", "name"
        )
        assert len(events.split()) == len(evictions)
