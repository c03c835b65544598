"""Every query, against a real Prometheus that scrapes the agent on a simulated node."""

import json
import re
import time
from dataclasses import dataclass

import pytest
import urllib3
import yaml

from tests.dashboards.boards import JSON, annotations, panels, variables
from tests.support.agent import serving
from tests.support.exporter import exporting
from tests.support.fake_node import GIB, MIB, FakeNode, rfc3339, write
from tests.support.metric_names import RULES_FILE
from tests.support.nvml import StandIn, start_process
from tests.support.programs import eventually, free_port, require, running

BUILT_IN = {"__rate_interval": "1m", "__range_s": "3600", "__range": "1h"}


@dataclass
class Grafana:
    """Asks Prometheus as Grafana would, with each variable at its first value or at All."""

    url: str
    evicted: int
    killed: float = 0

    def get(self, path, **fields):
        retries = urllib3.Retry(100, status_forcelist=[503], backoff_factor=0.05, backoff_max=0.3)
        answer = urllib3.request("GET", f"{self.url}/api/v1/{path}", fields=fields, retries=retries)
        assert answer.status == 200, answer.data
        return answer.json()["data"]

    def choices(self, name):
        chosen = dict(BUILT_IN)
        for variable in variables(name):
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            found = self.get(f"label/{label}/values", **{"match[]": fill(series, chosen)})
            assert found or label == "cluster", variable["query"]
            everything = variable.get("allValue", f"({'|'.join(found)})")
            chosen[label] = everything if variable["includeAll"] else "".join(found[:1])
        return chosen

    def ask(self, name, promql):
        rows = self.get("query", query=fill(promql, self.choices(name)))["result"]
        return [(row["metric"], float(row["value"][1])) for row in rows]

    def shown(self, name, title):
        """What a panel draws, by legend."""
        (panel,) = (panel for panel in panels(name) if panel["title"] == title)
        return {
            legend(target.get("legendFormat", ""), labels): value
            for target in panel["targets"]
            for labels, value in self.ask(name, target["expr"])
        }


def fill(promql, chosen):
    return re.sub(r"\$(\w+)", lambda match: chosen[match[1]], promql)


def legend(template, labels):
    return re.sub(r"\{\{(\w+)}}", lambda match: labels[match[1]], template)


def vllm_metrics():
    """50 tokens a second, of 20 ms each."""
    seconds = time.monotonic()
    values = {
        "inter_token_latency_seconds_sum": seconds,
        "inter_token_latency_seconds_count": 50 * seconds,
        "time_to_first_token_seconds_sum": seconds / 4,
        "time_to_first_token_seconds_count": seconds,
        "generation_tokens_total": 50 * seconds,
        "num_preemptions_total": 0,
        "num_requests_running": 1,
        "num_requests_waiting": 0,
        "kv_cache_usage_perc": 0.5,
    }
    return "".join(f'vllm:{name}{{engine="0"}} {value}\n' for name, value in values.items())


def add_zram(node):
    swaps = node.root / "proc/swaps"
    write(swaps, swaps.read_text() + "/dev/zram0 partition 1048576 4096 100\n")
    write(node.root / "sys/block/zram0/mm_stat", "4194304 1000000 1048576 0 1048576 0 0 0 0\n")


@pytest.fixture(scope="module", params=[("prometheus", {}), ("prometheus3", {"cluster": "eu"})])
def grafana(request, tmp_path_factory):
    program, cluster = request.param
    folder = tmp_path_factory.mktemp("dashboards")
    node, nvml = FakeNode(folder / "root"), StandIn(folder / "nvml")
    ended = int(time.time()) - 60  # Not at import: an incident's series lasts only minutes.
    sizes = {"request": 4 * GIB, "limit": 8 * GIB}
    vllm = node.add_pod("vllm-0", "ml", server=sizes | {"gpus": 1}, proxy={"limit": GIB})
    victim = node.add_pod("batch-0", "ml", server=sizes)["server"]
    evicted = node.add_pod("evicted-0", "ml", server=sizes)
    evicted.status = {"reason": "Evicted", "message": "The node was low on resource: memory. "}
    evicted["server"].end("Error", at=ended)
    failed = node.add_pod("cuda-0", "ml", server=sizes)["server"]
    write(failed.pod.logs / "server/0.log", f"{rfc3339(ended)} stderr F CUDA out of memory\n")
    failed.end("Error", exit_code=1, at=ended)
    server = vllm["server"].cgroup
    server.set(usage=6 * GIB, anon=6 * GIB, swap=768 * MIB, zswap=MIB)
    vllm.cgroup.set(usage=6 * GIB, swap=768 * MIB)
    node.set_memory(swap_free=12 * GIB, hugepages=GIB)
    add_zram(node)
    nvml.add_gpu(utilization=80).run(start_process(vllm["server"]), 60 * GIB)

    rules = yaml.safe_load(RULES_FILE.read_text())
    for group in rules["groups"]:
        for rule in group["rules"]:
            if rule.get("alert") == "SwaplensThrashing":
                del rule["for"]
    (folder / "rules.json").write_text(
        json.dumps({"groups": [group | {"interval": "1s"} for group in rules["groups"]]})
    )
    with (
        serving(folder / "agent", *node.flags, env=nvml.env) as agent,
        exporting(vllm_metrics) as served,
        # The agent's own needs an API server.
        exporting(lambda: "swaplens_node_eviction_headroom_bytes 1e9\n") as headroom,
    ):
        target = {"targets": [agent.url.partition("//")[2]], "labels": {"node": "n1", **cluster}}
        job = {"job_name": "swaplens", "scrape_interval": "500ms", "static_configs": [target]}
        its_pod = {"targets": [served], "labels": {"namespace": "ml", "pod": "vllm-0", **cluster}}
        jobs = [job, job | {"job_name": "vllm", "static_configs": [its_pod]}]
        jobs.append(
            {**job, "job_name": "node", "static_configs": [target | {"targets": [headroom]}]}
        )
        config = {"rule_files": ["rules.json"], "scrape_configs": jobs}
        (folder / "config.json").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        flags = ["--config.file=config.json", "--storage.tsdb.path=data"]
        with running([require(program), *flags, f"--web.listen-address={address}"], cwd=folder):
            asking = Grafana(f"http://{address}", evicted=ended)
            eventually(lambda: asking.get("query", query="swaplens_gpu_info")["result"], 60)
            baseline = "pod:swaplens_inference_baseline_seconds:median"
            eventually(lambda: asking.get("query", query=baseline)["result"], 60)

            waits = {"stall": (10**8, 10**5), "io_stall": (10**6, 10**5)}
            server.set(pswpin=1 << 16, workingset_refault_file=100, **waits)
            node.units["kubelet.service"].set(pswpin=100)
            node.set_vmstat(pswpin=1 << 16)
            asking.killed = time.time()
            victim.kill(at=asking.killed, swap=GIB)
            yield asking


@pytest.mark.parametrize("name", JSON)
def test_each_query_has_data_with_the_labels_that_its_panel_shows(grafana, name):
    for panel in panels(name):
        for target in panel["targets"]:
            rows = eventually(lambda expr=target["expr"]: grafana.ask(name, expr), interval=0.2)
            if panel["type"] == "table":
                columns = set(panel["transformations"][0]["options"]["include"]["names"])
                assert columns - {"Value", "unit"} <= rows[0][0].keys(), panel["title"]
            else:
                legends = {legend(target.get("legendFormat", ""), labels) for labels, _ in rows}
                assert len(legends) == len(rows), panel["title"]


@pytest.mark.parametrize("name", ["node", "workload"])
def test_a_kill_and_an_eviction_are_marked_at_their_own_times(grafana, name):
    kills, evictions, *_ = annotations(name)
    ((labels, milliseconds),) = eventually(lambda: grafana.ask(name, kills["expr"]))
    assert labels["pod"] == "batch-0"
    assert milliseconds / 1000 == pytest.approx(grafana.killed, abs=2)
    ((labels, milliseconds),) = eventually(lambda: grafana.ask(name, evictions["expr"]))
    assert (labels["pod"], milliseconds) == ("evicted-0", 1000 * grafana.evicted)


@pytest.mark.parametrize("name", ["node", "workload"])
def test_any_other_incident_is_marked_with_its_cause(grafana, name):
    _, _, others, _ = annotations(name)

    def marks():
        rows = grafana.ask(name, others["expr"])
        return [(legend(others["titleFormat"], labels), labels["pod"], at) for labels, at in rows]

    eventually(lambda: ("cuda_oom", "cuda-0", 1000 * grafana.evicted) in marks())


@pytest.mark.parametrize("name", ["node", "workload"])
def test_thrashing_is_marked(grafana, name):
    *_, alerts = annotations(name)
    ((labels, _),) = eventually(lambda: grafana.ask(name, alerts["expr"]))
    assert (legend(alerts["titleFormat"], labels), labels["pod"]) == ("SwaplensThrashing", "vllm-0")


def test_the_figures_are_the_nodes(grafana):
    ledger = grafana.shown("node", "RAM ledger")
    assert sum(ledger[part] for part in ("pods", "system", "huge pages", "free")) == 64 * GIB
    assert ledger["total"] == 64 * GIB
    swap = grafana.shown("workload", "Swap")
    assert (swap["vllm-0 server"], swap["vllm-0 server entitlement"]) == (768 * MIB, GIB)
    assert grafana.shown("workload", "Latency")["vllm-0"] == pytest.approx(0.02)
    assert grafana.shown("node", "RAM that swap takes")["/dev/zram0"] == MIB
    assert sorted(grafana.shown("workload", "VRAM").values()) == [60 * GIB, 80 * GIB]
    eventually(lambda: grafana.shown("cluster", "OOM kills, last hour") == {"": 1})
    assert grafana.shown("cluster", "Swap in use") == {"": 0.25}


def test_no_rule_fails_on_the_agents_series(grafana):
    def rules():
        return [rule for group in grafana.get("rules")["groups"] for rule in group["rules"]]

    eventually(lambda: any(rule.get("state") == "firing" for rule in rules()))
    eventually(lambda: {rule["health"] for rule in rules()} == {"ok"})
