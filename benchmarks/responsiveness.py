"""How soon a change on a 110-pod node shows on /metrics, and what storms and churn cost."""

import argparse
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.processes import cpu_seconds, resident_mib
from tests.support.agent import serving
from tests.support.fake_node import GIB, FakeNode
from tests.support.programs import eventually

SIZES = {"request": GIB, "limit": 2 * GIB}


def delay(agent, change, rounds=20):
    """`change` does something to the node and returns the line that must then appear."""
    delays = []
    for number in range(1, rounds + 1):
        time.sleep(random.uniform(1.2, 2.2))
        line = change(number)
        started = time.monotonic()
        eventually(lambda line=line: line in agent.get("/metrics"), interval=0.02)
        delays.append(time.monotonic() - started)
    return f"median {statistics.median(delays):.2f} s, worst {max(delays):.2f} s"


def freshness(node, agent):
    def swap(number):
        node.pods[0]["server"].cgroup.set(swap=number)
        return f'swap_usage_bytes{{namespace="default",pod="pod-0",container="server"}} {number}\n'

    def container(number):
        node.add_pod(f"new-{number}")
        return f'container_memory_usage_bytes{{namespace="default",pod="new-{number}"'

    def kill(number):
        node.pods[number]["server"].kill(log="whole" if number % 2 else None)
        node.pods[number]["server"].end()
        return f'kills_total{{namespace="default",pod="pod-{number}",container="server"}} 1\n'

    for change in (swap, container, kill):
        print(f"{change.__name__}: {delay(agent, change)}")
    with ThreadPoolExecutor(50) as pool:
        scrapes = [pool.submit(agent.get, "/metrics") for _ in range(30_000)]
        print(f"swap, beside 50 scrapers: {delay(agent, lambda number: swap(100 + number), 8)}")
        for scrape in scrapes:
            scrape.cancel()


def storm(node, agent):
    def share_of_a_core(each_hundredth, seconds):
        cpu, started = cpu_seconds(agent.process.pid), time.monotonic()
        for step in range(seconds * 100):
            time.sleep(max(started + step / 100 - time.monotonic(), 0))
            each_hundredth(step)
        return f"{(cpu_seconds(agent.process.pid) - cpu) / (time.monotonic() - started):.2%}"

    victim = node.pods[50]["server"]
    print("idle:", share_of_a_core(lambda step: None, 30))
    print("100 events a second:", share_of_a_core(lambda step: victim.cgroup.count(max=1), 30))
    starts = share_of_a_core(lambda step: step % 1000 or node.add_pod(f"new-{step}"), 60)
    print("a new pod every 10 s:", starts)
    cost = share_of_a_core(lambda step: step % 60 or victim.kill(group=False), 60)
    time.sleep(1)
    counted = agent.scrape.value("container_oom_kills_total", pod="pod-50", container="server")
    print(f"100 kills in a minute: {cost}, {counted:.0f} counted")


def churn(node, agent):
    """Pods come and go 50 at a time, and one in five has a kill."""
    node.lists_pods = False
    for first in range(0, 50_000, 50):
        pods = [node.add_pod(f"short-{number}") for number in range(first, first + 50)]
        eventually(lambda pod=pods[-1]: f'pod="{pod.name}"' in agent.get("/metrics"), interval=0.2)
        for pod in pods[::5]:
            pod["server"].kill()
        for pod in pods:
            pod.delete()
        if (first + 50) % 10_000 == 0:
            time.sleep(2)
            for page in ("oom", "incidents"):  # The largest, and without gzip.
                agent.get(f"/api/v1/{page}")
            time.sleep(2)  # So that those count in the peak, and in the RSS only if they are kept.
            pid, scrape = agent.process.pid, agent.scrape
            stored = (node.root / "state/incidents.sqlite3").stat().st_size
            print(
                f"{first + 50} pods: RSS {resident_mib(pid):.1f} MiB,"
                f" at most {resident_mib(pid, 'VmHWM'):.1f},"
                f" {len(os.listdir(f'/proc/{pid}/fd'))} descriptors, {len(scrape.samples)} series,"
                f" store {stored >> 10} KiB, {scrape.total('node_oom_kills_total'):.0f} kills"
            )


def main():
    parts = {part.__name__: part for part in (freshness, storm, churn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    with tempfile.TemporaryDirectory() as folder:
        node = FakeNode(Path(folder))
        for number in range(110):
            node.add_pod(f"pod-{number}", server=SIZES, proxy=SIZES)
        with serving(Path(folder), *node.flags, "--state-dir", node.root / "state") as agent:
            part(node, agent)
            stopping = time.monotonic()
            agent.process.terminate()
            print(f"SIGTERM: exit {agent.process.wait()} in {time.monotonic() - stopping:.2f} s")


if __name__ == "__main__":
    main()
