"""The distance to an eviction, and the kubelet's and the kernel's orders."""

import json

import pytest

from swaplens.api.top import top_of
from swaplens.kube.evictions.node_poll import parse_node
from swaplens.kube.pods_file import PodsFile
from swaplens.model.incidents.pressure import Blame
from swaplens.model.incidents.schema import Culprit
from swaplens.views.terminal import Page
from swaplens.views.top import TopView
from tests.support.agent import Stepper
from tests.support.fake_node import GIB, MIB, keyed, write

HEADROOM = "node_eviction_headroom_bytes"


@pytest.fixture
def report(node, monkeypatch):
    """Sets the Node's status. The node has 64 GiB, of which all pods may take 60."""

    def set_status(allocatable=60 * GIB - 100 * MIB, hugepages="0", version="v1.34.3"):
        status = {
            "capacity": {"memory": "64Gi", "hugepages-2Mi": hugepages},
            "allocatable": {"memory": str(allocatable)},
            "nodeInfo": {"kubeletVersion": version},
        }
        parsed = parse_node(json.dumps({"status": status}).encode())
        monkeypatch.setattr(PodsFile, "allocatable", lambda _: parsed)

    set_root(node, anon=50 * GIB, file=10 * GIB, inactive_file=4 * GIB)
    return set_status


def set_root(node, **stat):
    write(node.root / "sys/fs/cgroup/memory.stat", keyed(stat))


def use(pod, usage, swap=0, inactive_file=0):
    pod.cgroup.set(usage=usage)
    sizes = {"anon": usage - inactive_file, "inactive_file": inactive_file}
    pod["app"].cgroup.set(usage=usage, swap=swap, **sizes)


def top(agent):
    return top_of(agent.published.snapshot, None, records=agent.published.records)


def test_the_nearer_signal_decides(node, report):
    report()
    agent = Stepper(node)
    assert agent.scrape.value(HEADROOM) == 8 * GIB - 100 * MIB
    node.all_pods.set(usage=59 * GIB, inactive_file=2 * GIB)
    assert agent.tick(10).scrape.value(HEADROOM) == 3 * GIB - 100 * MIB
    node.all_pods.set(usage=60 * GIB, inactive_file=40 * MIB)
    assert agent.tick(10).scrape.value(HEADROOM) == -60 * MIB


def test_fast_growth_shows_within_a_second(node, report):
    report()
    pod = node.add_pod("grows", app={"request": GIB})
    agent = Stepper(node).tick(4)
    use(pod, 5 * GIB)
    set_root(node, anon=55 * GIB, file=10 * GIB, inactive_file=4 * GIB)
    assert agent.tick().scrape.value(HEADROOM) == 3 * GIB - 100 * MIB


@pytest.mark.parametrize(("version", "available"), [("v1.36.2-eks-1", 8), ("v1.37.0", 6)])
def test_huge_pages_are_no_part_of_the_threshold(node, report, version, available):
    report(58 * GIB - 100 * MIB, hugepages="2Gi", version=version)
    assert Stepper(node).scrape.value(HEADROOM) == available * GIB - 100 * MIB


def test_no_threshold_is_made_up(node, report):
    assert Stepper(node).scrape.value(HEADROOM) is None
    report(60 * GIB + 1024)  # The kernel rounds the pods' limit down to a page.
    agent = Stepper(node)
    assert (agent.scrape.value(HEADROOM), top(agent).node.eviction_threshold_bytes) == (None, 0)


def test_the_kubelet_and_the_kernel_choose_differently(node):
    use(node.add_pod("within", app={"request": 20 * GIB}), 21 * GIB, inactive_file=2 * GIB)
    use(node.add_pod("swapped", app={"request": 4 * GIB}), 5 * GIB, swap=12 * GIB)
    use(node.add_pod("far-over", app={"request": GIB}), 4 * GIB)
    use(node.add_pod("fixed", qos="Guaranteed", app={"request": 9 * GIB}), 7 * GIB)
    for name, priority in {"important": 1000, "critical": 2_000_001_000}.items():
        pod = node.add_pod(name, app={"request": GIB})
        use(pod, 9 * GIB)
        manifest = pod.manifest()
        manifest["spec"]["priority"] = priority
        pod.manifest = manifest.copy
    node.write_pods()
    shown = top(Stepper(node))
    evicted = [each.pod for each in shown.evicted_next]
    assert evicted == ["far-over", "swapped", "important", "within", "fixed"]
    # In GiB, with 0.08 for each point: 17 + 75, 9 + 79, 4 + 79, 19 + 55 and 9 - 80.
    assert [(each.pod, each.oom_score_adj) for each in shown.killed_next] == [
        *(("swapped", 938), ("important", 985), ("far-over", 985)),
        *(("within", 688), ("critical", -997)),
    ]


def test_top_puts_the_culprit_above_its_victim_in_80_columns(node, report):
    report()
    node.add_pod("calm")
    node.add_pod("victim")["server"].kill()
    use(node.add_pod("neighbour-8667c958c7-7gs7g", "batch", app={"request": GIB}), 4 * GIB)
    agent = Stepper(node).tick()
    grew = {"grew_bytes": 3 * GIB, "grew_seconds": 40, "over_request_bytes": 3 * GIB}
    agent.published.records[Blame] = Blame(
        culprits=(Culprit("batch", "neighbour-8667c958c7-7gs7g", **grew),)
    )
    shown = top(agent)
    assert [row.pod[:9] for row in shown.containers] == ["neighbour", "victim", "calm"]
    lines = [line.plain for line in TopView("a test").whole(shown, Page(80))]
    assert max(map(len, lines)) <= 80
    name = "batch/neighbour-8667c958c7-7gs7g"
    assert f"Culprit  {name} grew 3G in 40 s, 3G over its request" in lines
    assert f"Kubelet  7.9G from its threshold; would evict {name}" in lines
