"""The commands where Linux's modules are missing, as on macOS and Windows."""

import subprocess
import sys

import pytest
from packaging.markers import Marker

from swaplens.cli import COMMANDS
from tests.support.programs import REPOSITORY

# Libraries are loaded first: on this machine they would choose their Linux side.
ELSEWHERE = """
import http.server, os, select, signal, ssl, subprocess, sys, uuid, webbrowser
import click, kubernetes.config, rich.console, urllib3, websocket
for name in "resource fcntl termios tty pwd grp inotify_simple isal psutil pynvml".split():
    sys.modules[name] = None
for module, names in {
    select: "poll epoll",
    signal: "SIGHUP SIGKILL SIGPIPE SIGWINCH SIGUSR1",
    os: "O_NOATIME O_NONBLOCK fork pread sysconf getuid fstatvfs statvfs",
}.items():
    for name in names.split():
        delattr(module, name)
sys.platform = "darwin"
from swaplens.cli.plugin import main
main()
"""


def elsewhere(*arguments):
    command = [sys.executable, "-c", ELSEWHERE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_every_command_loads():
    done = elsewhere("--help")
    assert done.returncode == 0, done.stderr
    assert all(f"  {name} " in done.stdout for name in COMMANDS)


@pytest.mark.parametrize("command", ["top", "oom", "doctor"])
def test_they_ask_a_cluster_and_read_a_capture(both, command):
    for source in ("--request-timeout=2m", f"--recording={REPOSITORY}/agent/swaplens/demo.tar.gz"):
        done = elsewhere(command, source)
        assert done.returncode == 0, done.stderr
        assert done.stdout


def test_reading_this_machine_is_refused_plainly(node):
    assert elsewhere("top", *node.flags).stderr.startswith("Error: only a Linux node")


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_linux_packages_are_not_installed_there(platform):
    lines = (REPOSITORY / "requirements.lock").read_text().splitlines()
    pinned = (line.rstrip(" \\").partition(";") for line in lines if "==" in line)
    installed = {
        pin.partition("==")[0]
        for pin, _, marker in pinned
        if not marker or Marker(marker).evaluate({"sys_platform": platform})
    }
    assert "click" in installed
    assert not installed & {"inotify-simple", "isal", "nvidia-ml-py", "psutil"}
