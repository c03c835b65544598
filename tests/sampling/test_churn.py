"""Nothing grows with the number of pods that have come and gone."""

import gc
import os
import tracemalloc

from swaplens.model.identity import roster
from swaplens.model.identity.layout import kubernetes_cgroup


def test_memory_descriptors_and_series_stay_flat(node, watch, monkeypatch):
    monkeypatch.setattr(roster, "MAX_GONE_PODS", 20)
    for limit in (
        "model.oom.ledger.MAX_OPEN_KILLS",
        "model.oom.ledger._ALWAYS_OPEN",
        "model.oom.ledger._MAX_REMEMBERED_CONTAINERS",
        "model.oom.tally._MAX_ABSENT",
        "sampling.kill_tracker.MAX_INCIDENTS",
        "sampling.incidents.filing.MAX_INCIDENTS",
    ):
        monkeypatch.setattr(f"swaplens.{limit}", 20)
    agent = watch(node, pods_file=False)
    node.lists_pods = False

    def churn(first, count):
        for batch in range(first, first + count, 20):
            pods = [node.add_pod(f"pod-{number}") for number in range(batch, batch + 20)]
            agent.tick(2)
            for pod in pods:
                pod["server"].kill()
                pod.delete()
            agent.tick(20, step=10)
        series = len(agent.scrape.samples)
        agent.news.clear()
        kubernetes_cgroup.cache_clear()
        gc.collect()
        own = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/swaplens/*")])
        return series, len(os.listdir("/proc/self/fd")), len(own.traces)

    tracemalloc.start()
    try:
        *warm, blocks = churn(0, 200)
        *later, later_blocks = churn(200, 200)
    finally:
        tracemalloc.stop()
    assert later == warm
    assert later_blocks - blocks < 100  # Far less than one object for each pod.


def test_of_too_many_gone_pods_the_oldest_without_a_kill_go_first(node, watch, monkeypatch):
    monkeypatch.setattr(roster, "MAX_GONE_PODS", 3)
    names = ("killed", "first", "second", "third", "fourth")
    pods = [node.add_pod(name, uid=f"{9 - rank}" * 8) for rank, name in enumerate(names)]
    agent = watch(node).tick(3)
    pods[0]["server"].kill()
    for pod in pods:
        agent.tick(3)
        pod.delete()
    counts = agent.tick(3).scrape.by("pod", "container_oom_kills_total")
    assert counts == {"killed": 1, "third": 0, "fourth": 0}
