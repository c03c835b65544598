"""Times each command from start to exit, on nodes of plain files with two containers a pod.

Run as `python -m benchmarks.commands`. With `--cpu` it gives CPU time, which a busy machine
distorts less.
"""

import argparse
import os
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from swaplens.cli import COMMANDS
from tests.support.agent import serving
from tests.support.fake_node import FakeNode
from tests.support.programs import SWAPLENS, swaplens
from tests.support.terminal import fill


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def seconds_of(arguments, expected, options):
    """The median, of runs that all succeed and print `expected`."""
    times = []
    for _ in range(options.rounds):
        began = options.clock()
        done = subprocess.run(
            [*SWAPLENS, *map(str, arguments)],
            capture_output=True,
            env=os.environ | {"COLUMNS": "160"},
        )
        times.append(options.clock() - began)
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout, (arguments, done.stdout[:500])
    return statistics.median(times)


def until_ready(folder, command, flags, options):
    times = []
    for _ in range(options.rounds):
        began = options.clock()
        with serving(folder, *flags, command=command):
            pass
        times.append(options.clock() - began)
    return statistics.median(times)


def on_node(folder, pods, options):
    """Every tenth pod has had a kill."""
    node = FakeNode(folder / "host")
    fill(node, pods)
    for pod in node.pods[::10]:
        pod["server"].kill()
    first, last = node.pods[0].name, node.pods[-1].name.encode()
    archive = folder / "capture.tar.gz"
    readers = {
        "top --once": (["top", "--once"], last),
        "oom": (["oom"], first.encode()),
        "oom POD": (["oom", first], b"Boundary"),
        "why": (["why"], b"shop/"),
        "why POD": (["why", first], first.encode()),
        "doctor": (["doctor"], b"%d running" % pods),
    }
    metrics = {"metrics": (["metrics"], last)}

    def through(source, flags, runs):
        return {
            f"{name} {source}": seconds_of([*words, *flags], expected, options)
            for name, (words, expected) in runs.items()
        }

    capture = ["capture", "--duration", "0s", "-o"]
    times = through("", node.flags, readers | metrics | {"capture": ([*capture, "-"], b"\x1f\x8b")})
    swaplens(*capture, archive, *node.flags, check=True)
    times |= through("--recording", ["--recording", archive], readers | metrics)
    times["serve, until ready"] = until_ready(folder / "agent", "serve", node.flags, options)
    with serving(folder / "agent", *node.flags) as agent:
        return times | through("--url", ["--url", agent.url], readers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="+", default=[10, 110, 1100])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--cpu", dest="clock", action="store_const", const=cpu_of_children, default=time.monotonic
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for words in (["--version"], ["--help"], *([name, "--help"] for name in COMMANDS)):
            print(f"{' '.join(words):24}{seconds_of(words, b'swaplens', options):10.2f}")
        ready = until_ready(Path(scratch), "demo", (), options)
        print(f"{'demo, until ready':24}{ready:10.2f}")
        columns = [on_node(Path(scratch, str(n)), n, options) for n in options.pods]
    print(f"\n{'pods':24}" + "".join(f"{pods:10}" for pods in options.pods))
    for name in columns[0]:
        print(f"{name:24}" + "".join(f"{column[name]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
