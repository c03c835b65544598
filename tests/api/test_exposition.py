import subprocess
from types import SimpleNamespace

import pytest
from prometheus_client import Metric, generate_latest

from docs.metrics_page import ALL_METRICS, reference
from swaplens.api.metrics import METRICS
from tests.support.agent import Scrape
from tests.support.fake_node import GIB, MIB, FakeCgroup, write
from tests.support.programs import REPOSITORY, require

HOSTILE = 'a"b\\c\nd %s %(x)d {e} é inf'


@pytest.fixture
def busy(node, watch):
    pod = node.add_pod("web", a={"request": GIB, "limit": 2 * GIB, "gpus": 1}, b={})
    pod.metadata = {"ownerReferences": [{"kind": "Job", "name": HOSTILE, "controller": True}]}
    node.write_pods()
    pod["a"].cgroup.set(zswap=MIB, unevictable=GIB)
    write(node.root / "proc/swaps", "/dev/sda2 partition 8 4 -2\n/dev/zram0 partition 8 4 5\n")
    write(node.root / "sys/block/zram0/mm_stat", "4096 900 4096 0 4096 0 0 0 0\n")
    unit = FakeCgroup(node, f"/system.slice/{HOSTILE}")
    agent = watch(node).tick(3)
    pod["a"].kill(group=False)
    for victim in (unit, pod.cgroup, node.all_pods):
        node.kill(victim, None, group=False)
    return agent.tick(10)


def test_promtool_accepts_it(busy):
    checked = subprocess.run(
        [require("promtool"), "check", "metrics"],
        input=busy.scrape.text,
        capture_output=True,
        text=True,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_every_metric_of_the_table_can_appear(busy):
    needs_more = (
        "swaplens_gpu_",
        "swaplens_container_gpu_memory",
        "swaplens_sink_",
        "swaplens_container_mapped_files",
        "swaplens_pod_last_eviction",
        "swaplens_node_eviction_headroom",
        "swaplens_incident_",
        "swaplens_container_pushed_out",
        "swaplens_pod_culprit_",
        "swaplens_unit_culprit_",
    )
    expected = {metric.name for metric in ALL_METRICS if not metric.name.startswith(needs_more)}
    assert expected <= {sample.name for sample in busy.scrape.samples}


def test_outside_text_stays_text(busy):
    assert busy.scrape.value("container_info", container="a", workload=HOSTILE) == 1
    assert busy.scrape.value("unit_oom_kills_total", unit=HOSTILE) == 1


def test_reused_text_follows_every_change(node, watch):
    first, second = (node.add_pod(name)["server"].cgroup for name in ("a", "b"))
    agent = watch(node)

    def ratios():
        return agent.tick(10).scrape.by("pod", "container_swap_entitlement_used_ratio")

    assert ratios() == {"a": 0, "b": 0}
    first.set(swap_limit=0)
    second.set(swap=512 * MIB)
    assert ratios() == {"b": 0.5}
    first.set(swap_limit=GIB, swap=512 * MIB)
    second.set(swap_limit="max")
    assert ratios() == {"a": 0.5}


def test_a_container_has_at_most_32_series(node, watch):
    sizes = {"request": GIB, "limit": 2 * GIB}
    node.lists_pods = False
    for number in range(110):
        node.add_pod(f"pod-{number}", a=sizes, b=sizes)["a"].kill(group=False)
    node.lists_pods = True
    node.write_pods()
    assert len(watch(node).tick(10).scrape.samples) <= 32 * 220  # With the pods' and the node's.


def test_the_reference_is_up_to_date():
    assert (REPOSITORY / "docs/metrics.md").read_text() == reference(), "run `make generate`"


def test_the_writer_gives_what_the_library_would(busy):
    def families():
        for metric in METRICS:
            family = Metric(metric.name, metric.help, "unknown")
            for keys, values, suffix in metric.read(busy.published.snapshot):
                for key, value in zip(keys, values, strict=True):
                    if value is not None:
                        labels = dict(zip(metric.labels, key + suffix, strict=True))
                        family.add_sample(metric.name, labels, value)
            yield family

    expected = Scrape(generate_latest(SimpleNamespace(collect=families)).decode()).samples
    names = {metric.name for metric in METRICS}
    assert len(expected) > 100
    assert [sample for sample in busy.scrape.samples if sample.name in names] == expected
