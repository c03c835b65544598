"""The lab node, and the programs that run beside it."""

import fcntl
import json
import os
import shlex
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import eventually, require, running

LAB = Path(__file__).parent / "lab/lab"
NAME = "lab-node"
FOLDER = Path(os.environ.get("LAB_DIR", "/var/tmp/swap-lab"))
# The tests then use the node that is up, as it is. See docs/development.md.
IS_REUSED = bool(os.environ.get("REUSE_LAB"))


def lab(*arguments, check=True, **options):
    """Run the lab script and return what it printed."""
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    options.setdefault("text", True)
    done = subprocess.run([LAB, *map(str, arguments)], capture_output=True, **options)
    assert not (check and done.returncode), f"{arguments}: {done.stdout}{done.stderr}"
    return done.stdout


@contextmanager
def booted(kernel="new", driver="systemd", *, swap_mib=1024):
    """A fresh node. There is one lab to a machine, so this waits for any other run to end."""
    with open(Path(tempfile.gettempdir()) / "swaplens-lab.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            settings = {"LAB_KERNEL": kernel, "LAB_DRIVER": driver, "LAB_SWAP_MB": str(swap_mib)}
            lab("up", env=os.environ | settings)
            yield
        finally:
            lab("down")


def ssh(command, **options):
    return lab("ssh", command, **options)


def python(code):
    """Run Python in the guest and return what it printed."""
    return ssh(f"python3 -S -c {shlex.quote(code)}")


def kubectl(*arguments, **options):
    return lab("kubectl", *arguments, **options)


def apply(*objects):
    listed = {"apiVersion": "v1", "kind": "List", "items": objects}
    kubectl("apply", "-f", "-", input=json.dumps(listed))


def pods(namespace="default"):
    listed = json.loads(kubectl("get", "pods", "-n", namespace, "-o", "json"))
    return {pod["metadata"]["name"]: pod for pod in listed["items"]}


def delete_pods(*names):
    kubectl("delete", "pod", "--ignore-not-found", "--timeout=300s", *names)


def fetch(url, *curl_flags):
    """GET a URL on the lab's loopback interface."""
    return lab("run", "curl", "-sS", "--fail", "--max-time", "60", *curl_flags, url)


@contextmanager
def beside(command, log):
    """A host program in the lab's network namespace, which ends with the block."""
    with (
        open(log, "a") as output,
        running(["ip", "netns", "exec", "swap-lab", *command], stdout=output, stderr=output) as run,
    ):
        yield run


@contextmanager
def prometheus(folder, config):
    """A real Prometheus on the lab's 127.0.0.1:9090."""
    (folder / "prometheus.json").write_text(json.dumps(config))
    command = [
        require("prometheus"),
        f"--config.file={folder}/prometheus.json",
        f"--storage.tsdb.path={folder}/data",
        "--web.listen-address=127.0.0.1:9090",
    ]
    with beside(command, folder / "prometheus.log"):
        eventually(lambda: fetch("http://127.0.0.1:9090/-/ready"), 60, 0.5)
        yield


def query(promql):
    """An instant query, as a list of (labels, value)."""
    answer = fetch("http://127.0.0.1:9090/api/v1/query", "--data-urlencode", f"query={promql}")
    return [(row["metric"], float(row["value"][1])) for row in json.loads(answer)["data"]["result"]]


def files(*patterns):
    """The guest's files that match these patterns, as text by path."""
    code = (
        "import glob, json\nfound = {}\n"
        f"for path in (p for each in {patterns!r} for p in glob.glob(each)):\n"
        " try: found[path] = open(path).read()\n except OSError: pass\n"
        "print(json.dumps(found))"
    )
    return json.loads(python(code))


def restart_kubelet(**settings):
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in settings.items())
    ssh("cat >>/etc/kubernetes/kubelet.yaml && systemctl restart kubelet", input=lines)


# Each kernel runs with another cgroup driver.
SETUPS = [("new", "systemd"), ("old", "cgroupfs")]
