"""The stand-in library on the lab node, with the PIDs of real pods."""

import subprocess
import time
from types import SimpleNamespace

import pytest

from tests.e2e import agent, node, workloads
from tests.support import nvml as codes
from tests.support.agent import Scrape
from tests.support.fake_node import GIB, MIB
from tests.support.nvml import StandIn
from tests.support.programs import eventually, require

HELD = "container_gpu_memory_bytes"
FOLDER = "/opt/nvml"  # No library loads from /run, which is mounted noexec.
VARIABLES = {"LD_LIBRARY_PATH": FOLDER, "NVML_STANDIN": FOLDER}
WAIT = "import signal\nsignal.signal(signal.SIGUSR1, lambda *_: None)\nsignal.pause()\n"
EXPECTED = {"vllm": 70 * GIB, "sliced": 3 * GIB, "mps": 5 * GIB, "mig": 7 * GIB, "victim": 9 * GIB}


def holder(name):
    code = f"# holder-{name}\n{WAIT}{workloads.grow(delay=0)}"
    return workloads.container(name, code, "64Mi", "64Mi")


def pids(pattern):
    # The brackets keep the shell that runs pgrep from matching.
    found = node.ssh(f"pgrep -f '[{pattern[0]}]{pattern[1:]}'", check=False)
    return list(map(int, found.split()))


def send(nvml, name="state"):
    move = f"cat >{FOLDER}/draft && mv {FOLDER}/draft {FOLDER}/{name}"
    node.ssh(f"mkdir -p {FOLDER} && {move}", input=(nvml.folder / name).read_bytes(), text=False)


def one_sample(*unshare_flags):
    variables = " ".join(f"{name}={value}" for name, value in VARIABLES.items())
    command = f"{variables} unshare {' '.join(unshare_flags)} {agent.COMMAND} metrics"
    return Scrape(node.ssh(f"{command} 2>{FOLDER}/said")), node.ssh(f"cat {FOLDER}/said")


def is_up():
    return agent.scrape().value("source_up", source="gpu") == 1


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    nvml = StandIn(tmp_path_factory.mktemp("nvml"))
    gpus = [nvml.add_gpu(idle=8 * MIB, utilization=40) for _ in range(8)]
    places = {"vllm": gpus[0], "sliced": gpus[1], "mps": gpus[1], "victim": gpus[2]}
    places["mig"] = gpus[7].add_mig(1)
    with node.booted():
        node.apply(
            workloads.pod("a", holder("vllm"), holder("sliced")),
            workloads.pod("b", holder("mps"), holder("mig")),
            workloads.pod("c", holder("victim"), restartPolicy="Never"),
        )
        agent.install()
        send(nvml, codes.LIBRARY)
        send(nvml)
        agent.start(env=VARIABLES)
        eventually(is_up, 30, 1)
        holders = {}
        for name, size in EXPECTED.items():
            (holders[name],) = eventually(lambda name=name: pids(f"holder-{name}"), 120, 1)
            kinds = ("Compute", "MPSCompute") if name == "mps" else ("Compute",)
            places[name].run(holders[name], size, kinds)
        gpus[0].run(1, 100 * MIB)  # systemd is in no container.
        send(nvml)
        yield SimpleNamespace(nvml=nvml, gpus=gpus, places=places, holders=holders)


def test_each_container_has_its_own_figure(lab):
    eventually(lambda: agent.scrape().by("container", HELD) == EXPECTED, 60, 1)
    scrape = agent.scrape()
    for name, gpu in lab.places.items():
        assert scrape.value(HELD, container=name, gpu_uuid=gpu.uuid) == EXPECTED[name]
    assert scrape.value("gpu_memory_unattributed_bytes", gpu_uuid=lab.gpus[0].uuid) == 108 * MIB
    assert len(scrape.series("gpu_info")) == 9


def test_a_cgroup_namespace_changes_nothing(lab):
    scrape, _ = one_sample("--cgroup")
    assert scrape.by("container", HELD) == EXPECTED


def test_a_pid_namespace_gives_no_container_series(lab):
    scrape, said = one_sample("--pid", "--fork")
    assert not scrape.series(HELD)
    assert "hostPID" in said
    rest = scrape.value("gpu_memory_unattributed_bytes", gpu_uuid=lab.gpus[1].uuid)
    assert rest == 8 * GIB + 8 * MIB


def test_a_kill_shows_the_vram_before_it(lab):
    node.ssh(f"kill -USR1 {lab.holders['victim']}")
    (incident,) = eventually(lambda: [i for i in agent.incidents() if i["container"]], 45, 1)
    assert incident["container"] == "victim"
    assert incident["gpus"] == [
        {"gpu_uuid": lab.gpus[2].uuid, "memory_bytes": 9 * GIB, "utilization_ratio": 0.4}
    ]


def test_no_child_joins_one_in_uninterruptible_sleep(lab, tmp_path):
    """The library's journal goes on a frozen file system, where a write cannot even be killed."""
    image = tmp_path / "disk"
    subprocess.run([require("mke2fs"), "-q", "-t", "ext4", image, "1M"], check=True)
    node.ssh("cat >/run/disk && mount -o loop /run/disk /mnt", input=image.read_bytes(), text=False)
    (child,) = pids("nvml_child")
    node.ssh(f"fsfreeze --freeze /mnt && ln -sf /mnt/journal {FOLDER}/journal")
    try:
        frozen = time.monotonic()
        eventually(lambda: not is_up(), 45, 1)
        print(f"VRAM series vanished after {time.monotonic() - frozen:.0f} s")
        for _ in range(5):  # Long enough for a retry.
            time.sleep(2)
            scrape = agent.scrape()
            left = {sample.name for sample in scrape.samples if "gpu_uuid" in sample.labels}
            assert left == {"swaplens_gpu_info", "swaplens_gpu_xid_errors_total"}
            assert scrape.value("container_memory_usage_bytes", container="vllm")
            assert set(pids("nvml_child")) <= {child}
        assert "D" in node.ssh(f"ps -L -o state= -p {child}")
    finally:
        node.ssh("fsfreeze --unfreeze /mnt")
    thawed = time.monotonic()
    eventually(is_up, 45, 1)
    print(f"and came back {time.monotonic() - thawed:.0f} s after the driver")
    assert agent.scrape().value(HELD, container="vllm") == EXPECTED["vllm"]
