"""The agent's image, built from the Dockerfile with no container registry and no daemon."""

import os
import subprocess
from pathlib import Path

from tests.e2e import node
from tests.support.programs import REPOSITORY, require

NAME = "localhost/swaplens:0.2.0"
BASE_FILES = node.FOLDER / "image-base.tar"
AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"
# The machine's own authorities go in, so that pip trusts a package mirror if the machine does.
BASE = f"""
FROM scratch
ADD {BASE_FILES.name} /
ENV PATH=/usr/sbin:/usr/bin PIP_CERT={AUTHORITIES}
"""


def _bootstrap_base():
    """A small Debian with Python, standing in for python:slim."""
    sources = Path("/etc/apt/sources.list.d/debian.sources").read_text()
    mirror = sources.partition("URIs:")[2].split()[0]
    unfinished = BASE_FILES.with_suffix(".new.tar")
    BASE_FILES.parent.mkdir(parents=True, exist_ok=True)
    command = [
        require("mmdebstrap"),
        "--quiet",
        "--variant=essential",
        "--include=python3-venv",
        '--aptopt=Acquire::Check-Valid-Until "false"',
        *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale")),
        '--customize-hook=rm -rf "$1"/usr/share/doc "$1"/usr/share/locale "$1"/usr/lib/*/gconv',
        f"--customize-hook=upload {AUTHORITIES} {AUTHORITIES}",
        "trixie",
        unfinished,
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} trixie main",
    ]
    subprocess.run(command, check=True)
    unfinished.rename(BASE_FILES)


def build(folder):
    """Build the image and return the path of an archive for `ctr images import`."""
    if not BASE_FILES.exists():
        _bootstrap_base()
    storage = [f"--root={folder}/storage", f"--runroot={folder}/run", "--storage-driver=vfs"]

    def buildah(*arguments):
        environment = {**os.environ, "BUILDAH_ISOLATION": "chroot"}
        command = [require("buildah"), *storage, *arguments]
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)

    base, archive = folder / "base", folder / "image.tar"
    base.mkdir()
    (base / "Dockerfile").write_text(BASE)
    (base / BASE_FILES.name).write_bytes(BASE_FILES.read_bytes())
    buildah("build", "--quiet", "--tag=base", base)
    buildah("build", "--quiet", f"--tag={NAME}", "--build-arg=BASE=localhost/base", REPOSITORY)
    buildah("push", "--quiet", NAME, f"docker-archive:{archive}:{NAME}")
    buildah("rmi", "--all", "--force")
    return archive
