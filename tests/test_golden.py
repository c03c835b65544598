"""What the commands print for the fixtures, held to fixtures/golden.

These catch a change that nobody meant. After one that is meant, run
`python -m tests.test_golden` and read the diff.
"""

import json

import pytest

from tests.support.agent import Scrape
from tests.support.programs import REPOSITORY, swaplens

GOLDEN = REPOSITORY / "fixtures/golden"
CASES = {
    f"{capture}.{command}": [command, "--recording", f"fixtures/{capture}.tar.gz"]
    for capture in ("linux-7.3-systemd", "linux-6.12-cgroupfs")
    for command in ("metrics", "top", "oom", "doctor")
}
CASES["workloads.advise"] = [
    *("advise", "-f", "fixtures/golden/workloads.yaml"),
    *("--node-memory", "64Gi", "--node-swap", "16Gi"),
]
VARYING = ("process_", "swaplens_build_info", "swaplens_source_duration")


def printed(arguments):
    if arguments[0] == "metrics":
        samples = Scrape(swaplens(*arguments, cwd=REPOSITORY, check=True).stdout).samples
        lines = (
            f"{name}{json.dumps(labels, sort_keys=True)} {float(value)!r}\n"
            for name, labels, value, *_ in samples
            if not name.startswith(VARYING)
        )
        return "".join(sorted(lines))
    return swaplens(*arguments, "--output", "json", cwd=REPOSITORY, check=True).stdout


@pytest.mark.parametrize("name", CASES)
def test_the_output_is_as_pinned(name):
    assert printed(CASES[name]) == (GOLDEN / f"{name}.txt").read_text()


if __name__ == "__main__":
    for name, arguments in CASES.items():
        (GOLDEN / f"{name}.txt").write_text(printed(arguments))
