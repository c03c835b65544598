"""Running swaplens and outside programs from tests."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
SWAPLENS = [sys.executable, "-m", "swaplens"]


def require(program):
    """The path of an outside program. Its absence skips the test, but fails it in CI."""
    search = os.pathsep.join([str(REPOSITORY / ".tools/bin"), os.environ["PATH"]])
    if path := shutil.which(program, path=search):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, timeout=30.0, interval=0.05):
    """Return the first truthy result of `check`, retrying while it fails or cannot connect."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {timeout} s"
            return result
        except (AssertionError, OSError, LookupError):
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


@contextmanager
def running(command, **options):
    """A background process that ends with the block."""
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def swaplens(*arguments, **options):
    """Run one command to its end."""
    command = [*SWAPLENS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
