"""The agent as a systemd service in the guest, straight from this checkout."""

import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.e2e import node
from tests.support.agent import Scrape
from tests.support.programs import REPOSITORY, eventually

URL = "http://127.0.0.1:10410"
SCRAPE_CONFIG = {
    "global": {"scrape_interval": "5s", "scrape_timeout": "5s"},
    "scrape_configs": [
        {
            "job_name": "swaplens",
            "static_configs": [{"targets": ["127.0.0.1:10410"], "labels": {"node": node.NAME}}],
        }
    ],
}
COMMAND = "env PYTHONPATH=/opt/swaplens python3 -m swaplens"
API_FLAGS = ("--kubeconfig", "/etc/kubernetes/kubeconfig", "--node-name", node.NAME)

# Copying into an emulated guest is slow, and the agent imports none of these.
_UNUSED = ("aio*", "pygments", "kubernetes/client/api/*_api.py", "kubernetes/client/models/v*")


def _libraries():
    """The locked dependencies for the guest's Python, fetched once."""
    lock = REPOSITORY / "requirements.lock"
    digest = hashlib.sha256(lock.read_bytes()).hexdigest()[:12]
    folder = Path(tempfile.gettempdir()) / f"swaplens-guest-{digest}"
    if not folder.exists():
        flags = ["--python-version=3.13", "--only-binary=:all:", "--no-deps", "--no-compile", "-q"]
        command = [sys.executable, "-m", "pip", "install", *flags, "--target", folder, "-r", lock]
        subprocess.run(command, check=True)
    return folder


def install():
    skipped = [f"--exclude={pattern}" for pattern in ("__pycache__", *_UNUSED)]
    sources = ["-C", _libraries(), ".", "-C", REPOSITORY / "agent", "swaplens"]
    packed = subprocess.run(["tar", "-c", *skipped, *sources], check=True, capture_output=True)
    node.ssh("mkdir -p /opt/swaplens && tar -xC /opt/swaplens", input=packed.stdout, text=False)
    node.lab("forward", 10410, check=False)


def start(*flags, env=None, name="swaplens", port=10410):
    """Start an agent that, like the chart's, neither swaps nor is an early victim."""
    settings = ["-pOOMScoreAdjust=-997", "-pMemorySwapMax=0", f"--unit={name}", "--collect"]
    settings += [f"--setenv={key}={value}" for key, value in (env or {}).items()]
    arguments = ["serve", f"--listen=127.0.0.1:{port}", *API_FLAGS, *map(str, flags)]
    node.ssh(f"systemd-run -q {shlex.join(settings)} {COMMAND} {shlex.join(arguments)}")
    node.lab("forward", port, check=False)
    eventually(lambda: node.fetch(f"http://127.0.0.1:{port}/readyz"), 300, 1)


def stop(name="swaplens"):
    node.ssh(f"systemctl stop {name}")


def log(name="swaplens"):
    return node.ssh(f"journalctl -q -o cat -u {name}")


def scrape(port=10410):
    return Scrape(node.fetch(f"http://127.0.0.1:{port}/metrics", "--compressed"))


def incidents(port=10410):
    return json.loads(node.fetch(f"http://127.0.0.1:{port}/api/v1/oom"))
