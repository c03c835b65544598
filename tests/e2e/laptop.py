"""An operator's laptop: an install from a git URL, and a kubeconfig with only the chart's Role."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.e2e import node
from tests.support.programs import REPOSITORY, require

SUBJECT = {"kind": "ServiceAccount", "name": "operator", "namespace": "default"}


def install(folder):
    """What is committed, into a new environment."""
    subprocess.run([sys.executable, "-m", "venv", "--clear", folder / "venv"], check=True)
    pip = folder / "venv/bin/pip"
    subprocess.run([pip, "install", "-q", f"git+{REPOSITORY.as_uri()}"], check=True)


def log_in(folder):
    node.kubectl("create", "serviceaccount", SUBJECT["name"])
    token = node.kubectl("create", "token", SUBJECT["name"], "--duration=6h").strip()
    config = json.loads(node.kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"token": token}
    (folder / "kubeconfig").write_text(json.dumps(config))


class Laptop:
    def __init__(self, folder):
        self._folder = folder
        self._path = f"PATH={folder}/venv/bin:{Path(require('kubectl')).parent}:/usr/bin"

    def run(self, line, **options):
        """Type a line as the operator. With RECORD_TO set, the screen is kept there."""
        settings = (self._path, f"KUBECONFIG={self._folder}/kubeconfig", f"HOME={self._folder}")
        command = ("env", "-i", *settings, "LANG=C.UTF-8", "COLUMNS=100", "sh", "-c", line)
        shown = node.lab("run", *command, **options)
        if "-o json" not in line:
            print(screen := f"$ {line}\n{shown}")
            if folder := os.environ.get("RECORD_TO"):
                with Path(folder, "screens.txt").open("a") as file:
                    print(screen, file=file)
        return shown

    def incidents(self, line):
        return json.loads(self.run(f"{line} -o json"))

    def paste_as_administrator(self, screen):
        """Paste the commands of a fix, with the comments between them. Gives the commands."""
        lines = [line for line in screen.splitlines() if line.startswith(("# ", "kubectl "))]
        print(node.lab("run", "env", self._path, "sh", "-e", input="\n".join(lines)))
        return [line for line in lines if line.startswith("kubectl ")]
