"""Commands whose output or terminal goes away."""

import signal
import subprocess

import pytest

from tests.support.programs import SWAPLENS, eventually, running, swaplens


@pytest.mark.parametrize("command", ["metrics", "top --once", "capture --duration 0s -o -"])
@pytest.mark.parametrize("redirect", [">/dev/full", ">&-"])
def test_an_output_that_takes_nothing_is_one_error(node, command, redirect):
    for number in range(60):  # More output than any buffer holds.
        node.add_pod(f"web-{number}")
    words = [*SWAPLENS, *command.split(), *map(str, node.flags)]
    shell = ["sh", "-c", f'"$@" {redirect}', "sh", *words]
    done = subprocess.run(shell, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: cannot write")
    assert "Traceback" not in done.stderr


def test_a_hangup_leaves_a_whole_capture(node, tmp_path):
    def catches_hangup():
        with open(f"/proc/{process.pid}/status") as status:
            caught = next(line for line in status if line.startswith("SigCgt"))
        return int(caught.split()[1], 16) >> (signal.SIGHUP - 1) & 1

    node.add_pod("web")
    command = [*SWAPLENS, "capture", *node.flags, "--duration", "1h", "-o", tmp_path / "capture"]
    with running(
        command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        eventually(catches_hangup)
        process.send_signal(signal.SIGHUP)
        assert process.wait(60) == 0
    assert 'pod="web"' in swaplens("metrics", "--recording", tmp_path / "capture").stdout
