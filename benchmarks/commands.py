"""Times each command from start to exit, on nodes of plain files with two containers a pod.

Run as `python -m benchmarks.commands`.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from swaplens.cli import COMMANDS
from tests.support.agent import serving
from tests.support.fake_node import FakeNode
from tests.support.programs import SWAPLENS
from tests.support.terminal import fill


def seconds_of(arguments, expected, rounds):
    """The median, of runs that all succeed and print `expected`."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        done = subprocess.run(
            [*SWAPLENS, *map(str, arguments)],
            capture_output=True,
            env=os.environ | {"COLUMNS": "160"},
        )
        times.append(time.perf_counter() - began)
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout, (arguments, done.stdout[:500])
    return statistics.median(times)


def until_ready(folder, command, flags, rounds):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        with serving(folder, *flags, command=command):
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def on_node(folder, pods, rounds):
    """Every tenth pod has had a kill."""
    node = FakeNode(folder / "host")
    fill(node, pods)
    for pod in node.pods[::10]:
        pod["server"].kill()
    first, last = node.pods[0].name, node.pods[-1].name.encode()
    runs = {
        "metrics": (["metrics"], last),
        "capture --duration 0s": (["capture", "--duration", "0s", "-o", "-"], b"\x1f\x8b"),
        "top --once": (["top", "--once"], last),
        "oom": (["oom"], first.encode()),
        "oom POD": (["oom", first], b"Boundary"),
        "doctor": (["doctor"], b"%d running" % pods),
    }
    times = {
        name: seconds_of([*words, *node.flags], expected, rounds)
        for name, (words, expected) in runs.items()
    }
    times["serve, until ready"] = until_ready(folder / "agent", "serve", node.flags, rounds)
    with serving(folder / "agent", *node.flags) as agent:
        for name in ("top --once", "oom", "oom POD"):
            words, expected = runs[name]
            times[f"{name} --url"] = seconds_of([*words, "--url", agent.url], expected, rounds)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, nargs="+", default=[10, 110, 1100])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for words in (["--version"], ["--help"], *([name, "--help"] for name in COMMANDS)):
            print(f"{' '.join(words):24}{seconds_of(words, b'swaplens', options.rounds):10.2f}")
        ready = until_ready(Path(scratch), "demo", (), options.rounds)
        print(f"{'demo, until ready':24}{ready:10.2f}")
        columns = [on_node(Path(scratch, str(n)), n, options.rounds) for n in options.pods]
    print(f"\n{'pods':24}" + "".join(f"{pods:10}" for pods in options.pods))
    for name in columns[0]:
        print(f"{name:24}" + "".join(f"{column[name]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
