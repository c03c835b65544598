"""Need, headroom and refaults of a real model server and of bursts, against the guest's files."""

import json
import os
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e import agent, model_server, node, workloads
from tests.support.agent import Scrape
from tests.support.programs import eventually, swaplens

MIB = 1 << 20
WEIGHTS = 136 * MIB  # The model's file, less its vocabulary.
SERVERS = {"mapped": (), "unmapped": ("--no-mmap",), "locked": ("--mlock",)}

_BURST = "held = bytearray(b'x') * (150 << 20); time.sleep({seconds}); del held\n"
_DONE = "print('done', flush=True); time.sleep(1e6)"
_FILL_CACHE = (
    "file = open('/data/file', 'rb', 0)\nwhile file.read(1 << 20): time.sleep(0.02)\n"
    "time.sleep(12)\n"
)
BURST = f"import time\n{_BURST.format(seconds=0)}{_DONE}"
READER = f"import time\n{_FILL_CACHE}{_DONE}"
BURST_IN_CACHE = f"import time\n{_FILL_CACHE}{_BURST.format(seconds=2)}{_DONE}"


@pytest.fixture(scope="module", autouse=True)
def setup():
    with node.booted():
        agent.install()
        model_server.install()
        agent.start()
        for name, flags in SERVERS.items():
            model_server.fresh_copy(name)
            node.apply(model_server.deployment(name, "256Mi", "512Mi", *flags))
        yield


def run_once(name, code):
    """In a pod with a limit of 256 MiB, and an uncached file of 320 MiB of its own."""
    data = f"/var/tmp/{name}"
    node.ssh(f"dd if=/dev/zero of={data} bs=4M count=80 oflag=direct status=none")
    container = workloads.container("server", code, "128Mi", "256Mi")
    container["volumeMounts"].append({"name": "data", "mountPath": "/data/file"})
    pod = workloads.pod(name, container)
    pod["spec"]["volumes"].append({"name": "data", "hostPath": {"path": data}})
    node.apply(pod)
    eventually(lambda: "done" in node.kubectl("logs", name), 300, 3)
    return node.pods()[name]


def kernel(pod):
    """The container's memory.stat, with its `current`, `peak` and `swap.max`."""
    container_id = pod["status"]["containerStatuses"][0]["containerID"][-64:]
    names = ("stat", "current", "peak", "swap.max")
    found = node.files(*(f"/sys/fs/cgroup/*/*/*/*{container_id}*/memory.{n}" for n in names))
    texts = {path.rpartition("/memory.")[2]: text for path, text in found.items()}
    pairs = [*map(str.split, texts.pop("stat").splitlines()), *texts.items()]
    return {key: int(value) for key, value in pairs}


def figures(pod, scrape=None):
    prefix = "swaplens_container_"
    return {
        sample.name.removeprefix(prefix): sample.value
        for sample in (scrape or agent.scrape()).samples
        if sample.labels.get("pod") == pod["metadata"]["name"] and sample.name.startswith(prefix)
    }


def holds(check, pod):
    """Once the agent has had its next full pass."""

    def attempt():
        seen, files = figures(pod), kernel(pod)
        check(seen, files)
        return seen, files

    seen, files = eventually(attempt, 90, 3)
    names = ("memory_mapped", "demand_peak", "demand_max", "headroom", "mapped_files")
    print({name: round(seen.get(f"{name}_bytes", 0) / MIB) for name in names}, end=" ")
    print({key: round(files[key] / MIB) for key in ("anon", "file_mapped", "current", "peak")})


@pytest.mark.parametrize("name", SERVERS)
def test_the_weights_count_once_however_they_are_held(name):
    def check(seen, files):
        # The guest's own libraries are mapped too, and charged to whoever read them first.
        assert -MIB < seen["memory_mapped_bytes"] - files["file_mapped"] < 8 * MIB
        assert (files["file_mapped"] > WEIGHTS) == (name != "unmapped")
        assert (seen["demand_peak_bytes"] > WEIGHTS) == (name != "mapped")
        held = files["anon"] + files["file_mapped"]
        assert WEIGHTS < held <= seen["demand_max_bytes"] < held + 48 * MIB
        in_ram = files["anon"] + (WEIGHTS if name == "locked" else 0)
        room = 512 * MIB + files["swap.max"] - in_ram
        assert seen["headroom_bytes"] == pytest.approx(room, abs=12 * MIB)
        assert "mapped_files_bytes" not in seen

    print("seconds a token:", model_server.seconds_per_token(name))
    holds(check, model_server.ready_pod(name))


def test_weights_that_another_pod_read_first_still_count():
    def check(seen, files):
        assert files["file_mapped"] < 8 * MIB
        assert seen["memory_mapped_bytes"] > WEIGHTS
        assert 0 < seen["demand_max_bytes"] - files["anon"] - WEIGHTS < 48 * MIB

    model_server.ready_pod("mapped")
    node.apply(model_server.deployment("second", "256Mi", "512Mi", files="mapped"))
    model_server.seconds_per_token("second")
    holds(check, model_server.ready_pod("second"))


@pytest.mark.parametrize(
    ("name", "code", "least", "most"),
    [("burst", BURST, 150, 180), ("reader", READER, 3, 48), ("both", BURST_IN_CACHE, 150, 190)],
    ids=["burst", "reader", "burst in a full cache"],
)
def test_the_need_has_every_burst_and_no_cache(name, code, least, most):
    def check(seen, files):
        assert files["anon"] < 16 * MIB
        assert (files["peak"] > 250 * MIB) == (name != "burst")
        assert least * MIB < seen["demand_max_bytes"] < most * MIB

    holds(check, run_once(name, code))


@contextmanager
def generating(name):
    stop = threading.Event()

    def ask():
        while not stop.is_set():
            print("seconds a token:", model_server.seconds_per_token(name))

    (thread := threading.Thread(target=ask)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_starved_server_thrashes_on_files_and_shows_what_it_needs(tmp_path):
    """With RECORD_TO set to a folder, this is also how fixtures/model-server.tar.gz is made."""

    def check(seen, files):
        assert files["file_mapped"] < 32 * MIB
        assert WEIGHTS < seen.get("mapped_files_bytes", 0) < installed + 8 * MIB  # With libc.

    installed = int(node.ssh("du -sb /opt/llama").split()[0])
    model_server.fresh_copy("starved")
    node.apply(model_server.deployment("starved", "37Mi", "49Mi"))
    pod = model_server.ready_pod("starved")
    archive = Path(os.environ.get("RECORD_TO", tmp_path)) / "model-server.tar.gz"
    with generating("starved"):
        holds(check, pod)
        command = f"{agent.COMMAND} capture {' '.join(agent.API_FLAGS)} --duration 25s -o -"
        archive.write_bytes(node.ssh(command, text=False))
    top = json.loads(swaplens("top", "-o", "json", "--recording", archive, check=True).stdout)
    print(worst := top["containers"][0])
    assert [row for row in top["containers"] if "file_thrashing" in row["concerns"]] == [worst]
    assert worst["pod"] == pod["metadata"]["name"]
    replayed = Scrape(swaplens("metrics", "--recording", archive, check=True).stdout)
    check(figures(pod, replayed), kernel(pod))


def test_under_swappiness_0_the_headroom_is_what_fits_before_the_kill():
    def has_started(seen, files):
        """The agent's first readings are of the runtime's init process, which is larger."""
        assert MIB < files["anon"] < 4 * MIB
        assert seen.get("memory_anon_bytes") == files["anon"]

    grow = "held = []\nwhile True: held.append(b'x' * (1 << 20)); print(len(held), flush=True)"
    wait = "import os, time\nwhile not os.path.exists('/dev/shm/go'): time.sleep(1)\n"
    container = workloads.container("server", wait + grow, "120Mi", "128Mi")  # Earns 31 MiB.
    node.ssh("sysctl -w vm.swappiness=0")
    try:
        node.apply(workloads.pod("no-swap", container, restartPolicy="Never"))
        node.kubectl("wait", "--for=condition=Ready", "pod/no-swap", "--timeout=300s")
        pod = node.pods()["no-swap"]
        eventually(lambda: agent.scrape().value("node_swappiness") == 0, 60, 2)
        holds(has_started, pod)
        headroom = figures(pod)["headroom_bytes"]
        assert kernel(pod)["swap.max"] > 24 * MIB
        node.ssh(f"cd /var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/*/shm && touch go")
        eventually(lambda: node.pods()["no-swap"]["status"]["phase"] == "Failed", 120, 2)
    finally:
        node.ssh("sysctl -w vm.swappiness=60")
    allocated = int(node.kubectl("logs", "no-swap", "--tail=1")) * MIB
    print("headroom and allocated:", headroom / MIB, allocated / MIB)
    assert allocated == pytest.approx(headroom, abs=8 * MIB)
