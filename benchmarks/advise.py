"""Times `swaplens advise` on manifests, and on a real Prometheus with backfilled history.

Run as `python -m benchmarks.advise`.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import yaml

from swaplens.text import timestamp
from tests.e2e import workloads
from tests.support import history
from tests.support.history import GIB, HOUR, MIB, MINUTE
from tests.support.programs import swaplens

END = 1_790_000_000
SPAN = 49 * HOUR


def demand(index):
    """Noise around a level of its own, with a burst every five hours."""
    level = (200 + index % 800) * MIB

    def at(now):
        noise = hash((index, now)) % 8192 * 4096
        return level * (2 if (now + index * MINUTE) % (5 * HOUR) < 3 * MINUTE else 1) + noise

    return at


def fleet(count):
    """A third roll out, a tenth are StatefulSets, a tenth hold a GPU and one in 20 is killed."""
    for index in range(count):
        if index % 10 == 0:
            node = history.Node({"node": f"n{index}", "instance": f"n{index}", "job": "swaplens"})
            yield from node.series()
        name = f"service-{index}"
        shape = {"namespace": f"team-{index % 25}", "node": node, "limit": 3 * GIB}
        if index % 10 == 1:
            shape |= {"kind": "StatefulSet", "pod": f"{name}-0", "linger": 0}
        rollout = -(index % 40 + 2) * HOUR if index % 3 == 0 else -SPAN
        kills = (-HOUR,) if index % 20 == 7 else ()
        yield from history.Run(name, demand(index), stop=rollout - MINUTE, **shape).series()
        shape |= {"revision": "r2", "kills": kills, "restarts": kills}
        if index % 10 == 5:
            gpu = {"gpu_uuid": f"GPU-{index}"}
            shape["extra"] = [("gpu_memory_bytes", gpu, 70 * GIB)]
            for part, gibibytes in (("total", 80), ("reserved", 1), ("used", 70), ("peak", 71)):
                metric = f"swaplens_gpu_memory_{part}_bytes"
                yield history.Series(metric, gpu, node.target, gibibytes * GIB)
        yield from history.Run(name, demand(index), rollout, **shape).series()


def report(label, expected, *arguments, rounds):
    seconds, before = [], os.times()
    for _ in range(rounds):
        began = time.perf_counter()
        done = swaplens("advise", *arguments)
        seconds.append(time.perf_counter() - began)
        assert done.returncode == 0, done.stderr
        assert done.stdout.count(f"service-{expected - 1}"), "the last workload is missing"
    after = os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    wall = f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
    print(f"{label}: {wall}; its own CPU {cpu / rounds:.2f} s")


def manifests(folder, count, rounds):
    server = workloads.container("server", workloads.IDLE, "1Gi", "2Gi")
    objects = json.loads(
        json.dumps([workloads.deployment(f"service-{n}", server) for n in range(count)])
    )
    for form, text in {
        "yaml": yaml.dump_all(objects, Dumper=yaml.CSafeDumper),
        "list.yaml": yaml.dump({"kind": "List", "items": objects}, Dumper=yaml.CSafeDumper),
        "json": json.dumps({"kind": "List", "items": objects}, indent=2),
    }.items():
        path = folder / f"{count}.{form}"
        path.write_text(text)
        node = ("--node-memory", "64Gi", "--node-swap", "16Gi")
        label = f"-f, {count} Deployments, {len(text) / 1000:,.0f} kB of {form}"
        report(label, count, "-f", path, *node, rounds=rounds)


def prometheus(folder, count, interval, rounds):
    folder = folder / f"{count}-every-{interval}s"
    samples = folder / "samples"
    if not samples.exists():
        folder.mkdir()
        samples.write_text(str(history.backfill(folder, list(fleet(count)), END, SPAN, interval)))
    with history.serving(folder) as address:
        source = ("--prometheus", f"http://{address}", "--until", timestamp(END))
        label = f"--prometheus, {count} workloads, {int(samples.read_text()):,} samples"
        report(label, count, *source, rounds=rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=1000)
    parser.add_argument("--interval", type=int, default=15, help="seconds between samples")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder in which the backfill is reused")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for count in (1, options.workloads, 10 * options.workloads):
            manifests(Path(scratch), count, options.rounds)
        folder = options.keep or Path(scratch)
        prometheus(folder, options.workloads, options.interval, options.rounds)


if __name__ == "__main__":
    main()
