"""A real inference server in the lab: conda-forge's llama.cpp with SmolLM2-135M (138 MiB)."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.e2e import node, workloads
from tests.support.programs import require

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "swaplens-model-server"
PORT = 8080
_IN_GUEST = "/opt/llama"
_FLAGS = "--host 0.0.0.0 --metrics -t 1 -c 256 -np 1 --no-warmup --cache-ram 0"


def _run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _build():
    """Once for a machine. Gives the server's files, relative to its environment."""
    env, venv = CACHE / "env", CACHE / "venv"
    if not (env / "bin/llama-server").exists():
        _run(require("micromamba"), "create", "-yqp", env, "-c", "conda-forge", "llama.cpp=*=cpu*")
    if not (CACHE / "model.gguf").exists():
        _run(sys.executable, "-m", "venv", venv)
        packages = ("huggingface_hub", "gguf", "safetensors", "numpy", "ml_dtypes")
        _run(venv / "bin/pip", "install", "-q", *packages)
        _run(venv / "bin/python", Path(__file__).with_name("model_gguf.py"), CACHE / "draft.gguf")
        (CACHE / "draft.gguf").rename(CACHE / "model.gguf")
    linked = _run("ldd", env / "bin/llama-server").splitlines()
    return ["bin/llama-server", *(f"lib/{line.split()[0]}" for line in linked if str(env) in line)]


def install():
    """Put the server and its model into the running guest."""
    command = ["tar", "-ch", "-C", CACHE / "env", *_build(), "-C", CACHE, "model.gguf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as packed:
        node.ssh(f"mkdir -p {_IN_GUEST} && tar -xC {_IN_GUEST} && sync", stdin=packed.stdout)


def fresh_copy(name):
    """Give a workload files of its own, none of them cached. Call it before each new pod.

    A cached page stays charged to whoever read it first, so shared files would blur the figures.
    """
    folder = f"{_IN_GUEST}-{name}"
    node.ssh(
        f"{{ test -d {folder} || cp -r {_IN_GUEST} {folder}; }} && sync && "
        f"find {folder} -type f -exec dd if={{}} iflag=nocache count=0 status=none ';'"
    )


def deployment(name, request, limit, *flags, files=None):
    """One replica with the container `server`. It runs on `fresh_copy(files or name)`."""
    server = workloads.container(
        "server",
        "",
        request,
        limit,
        command=[
            *(f"{_IN_GUEST}/bin/llama-server", "-m", f"{_IN_GUEST}/model.gguf"),
            *("--port", str(PORT), *_FLAGS.split(), *flags),
        ],
        ports=[{"name": "http", "containerPort": PORT}],
        readinessProbe={"httpGet": {"path": "/health", "port": "http"}, "timeoutSeconds": 10},
        securityContext={"capabilities": {"add": ["IPC_LOCK"]}},  # For --mlock.
    )
    server["volumeMounts"].append({"name": "llama", "mountPath": _IN_GUEST, "readOnly": True})
    made = workloads.deployment(name, server)
    made["spec"]["strategy"] = {"type": "Recreate"}
    volume = {"name": "llama", "hostPath": {"path": f"{_IN_GUEST}-{files or name}"}}
    made["spec"]["template"]["spec"]["volumes"].append(volume)
    return made


def ready_pod(name):
    """Wait until the Deployment's latest pod serves, and give it."""
    node.kubectl("rollout", "status", f"deployment/{name}", "--timeout=600s")
    (pod,) = (
        pod
        for pod in node.pods().values()
        if pod["metadata"].get("labels", {}).get("app") == name
        and "deletionTimestamp" not in pod["metadata"]
    )
    return pod


def seconds_per_token(name, tokens=4):
    """Have it complete a prompt, and give the server's own timing."""
    url = f"http://{ready_pod(name)['status']['podIP']}:{PORT}/completion"
    request = {"prompt": "The capital of France is", "n_predict": tokens, "ignore_eos": True}
    answer = node.ssh(f"curl -sS --fail --max-time 300 {url} -d {shlex.quote(json.dumps(request))}")
    return json.loads(answer)["timings"]["predicted_per_token_ms"] / 1000
