import json
import os

import pynvml
import pytest
import yaml

from tests.support import nvml as codes
from tests.support.agent import serving
from tests.support.api_server import ApiServer
from tests.support.fake_node import GIB, FakeCgroup, FakeNode, write
from tests.support.nvml import StandIn, start_process
from tests.support.programs import eventually, swaplens
from tests.support.terminal import line_of, shown


def well_kept(node):
    node.add_pod("vllm")
    node.cgroups["/system.slice"].set(swap_limit=0)
    return node


@pytest.fixture
def node(node):
    return well_kept(node)


def doctor(*flags, **options):
    """The checks by name, after making sure that the exit status follows from them."""
    done = swaplens("doctor", "-o", "json", *flags, **options)
    checks = {check["check"]: check for check in json.loads(done.stdout)}
    assert done.returncode == any(check["status"] == "fail" for check in checks.values())
    return checks


def complaints(*flags, **options):
    """Each as its status, message and fix."""
    return {
        name: f"{check['status']} {check['message']} " + check["fix"]
        for name, check in doctor(*flags, **options).items()
        if check["status"] in ("warn", "fail")
    }


def put(path, text):
    return lambda node: write(node.root / path, text)


def remove(pattern):
    def damage(node):
        for path in node.root.glob(pattern):
            path.unlink()

    return damage


def limit_swap(limit, beside=None):
    def damage(node):
        node.pods[0]["server"].cgroup.set(swap_limit=limit)
        if beside:
            node.add_pod(beside)

    return damage


def use_cgroup_v1(node):
    (node.root / "sys/fs/cgroup/cgroup.controllers").unlink()
    (node.root / "sys/fs/cgroup/memory").mkdir()


def forget_names(node):
    node.pods.clear()
    node.write_pods()
    (node.root / "var/log").rename(node.root / "var/old")


def test_a_well_kept_node_has_no_complaint(node):
    node.pods[0]["server"].cgroup.set(swap_limit=GIB - 4096)  # The formula is good to a page.
    assert complaints(*node.flags, "--no-gpu") == {}


LOCAL_EVENTS = "cgroup2 /sys/fs/cgroup cgroup2 ro,nsdelegate,memory_localevents 0 0\n"


@pytest.mark.parametrize(
    ("damage", "check", "status", "words"),
    [
        (use_cgroup_v1, "cgroups", "fail", "systemd.unified_cgroup_hierarchy=1"),
        (put("sys/fs/cgroup/cgroup.controllers", "cpu\n"), "cgroups", "fail", "cgroup_enable"),
        (remove("proc/meminfo"), "proc", "fail", "Mount the node's /proc"),
        (remove("sys/**/memory.swap.*"), "swap counters", "fail", "swapaccount=1"),
        (forget_names, "pods", "fail", "--node-name"),
        (put("proc/mounts", LOCAL_EVENTS), "kill counters", "warn", "remount,rw,nsdelegate none"),
        (remove("proc/pressure/memory"), "PSI", "warn", "psi=1"),
        (remove("sys/**/memory.pressure"), "PSI", "warn", "cgroup_disable=pressure"),
        (remove("dev/kmsg"), "kernel log", "warn", "profile=privileged"),
        (put("sys/block/sda/queue/rotational", "1\n"), "swap device", "warn", "/dev/sda2"),
        (put("proc/sys/vm/swappiness", "0\n"), "swappiness", "warn", "vm.swappiness=60"),
        (put("proc/sys/kernel/osrelease", "6.18.1-talos\n"), "other killers", "warn", "talosctl"),
        (
            lambda node: FakeCgroup(node, "/system.slice/systemd-oomd.service"),
            "other killers",
            "warn",
            "journalctl -u systemd-oomd",
        ),
        (limit_swap(0), "swap granted", "warn", "Some would earn it: set memorySwap.swapBehavior"),
        (limit_swap(0, "new"), "swap limits", "warn", "1 of 2 differ"),
        (limit_swap("max"), "swap limits", "warn", "default/vllm/server (unlimited, not 1 GiB)"),
        (
            put("sys/fs/cgroup/system.slice/memory.swap.max", "max\n"),
            "services",
            "warn",
            "systemctl set-property system.slice MemorySwapMax=0",
        ),
    ],
)
def test_each_fault_gets_one_complaint_with_its_fix(node, damage, check, status, words):
    damage(node)
    ((name, text),) = complaints(*node.flags, "--no-gpu").items()
    assert (name, text.split()[0]) == (check, status)
    assert words in text


@pytest.mark.parametrize("swap", [0, 2 * GIB, 128 * GIB])
def test_a_quarter_of_ram_is_advised(tmp_path, swap):
    node = well_kept(FakeNode(tmp_path / "other", swap=swap))
    ((name, text),) = complaints(*node.flags, "--no-gpu").items()
    assert name == "swap size"
    assert "16 GiB" in text


def test_with_no_swap_it_says_who_would_earn_how_much(tmp_path):
    node = well_kept(FakeNode(tmp_path / "other", swap=0))  # 4 of 64 GiB earns 1 of 16.
    node.add_pod("database", qos="Guaranteed", server={"request": GIB, "limit": GIB})
    checks = doctor(*node.flags, "--no-gpu")
    assert checks["swap granted"]["message"] == (
        "with 16 GiB of swap, 1 of 2 containers would earn 1 GiB in all: default/vllm/server 1 GiB"
    )
    assert checks["safe to swap"]["status"] == "ok"


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        (put("sys/block/sda/queue/rotational", "1\n"), "swap device"),
        (put("sys/block/sda/device/model", "PersistentDisk  \n"), "swap device"),
        (put("sys/block/sda/size", f"{8 * GIB // 512}\n"), "swap device"),
        (put("proc/sys/vm/swappiness", "0\n"), "swappiness"),
        (put("sys/fs/cgroup/system.slice/memory.swap.max", "max\n"), "services"),
    ],
)
def test_swap_is_not_safe_to_turn_on_until_each_obstacle_is_gone(tmp_path, damage, check):
    node = well_kept(FakeNode(tmp_path / "other", swap=0))
    damage(node)
    found = complaints(*node.flags, "--no-gpu")
    assert found.keys() == {"swap size", check, "safe to swap"}
    assert found["safe to swap"].endswith(f"see above: {check}.")


@pytest.mark.parametrize(
    ("zram_gib", "zswap", "status", "words"),
    [
        (0, "Y", "ok", "zswap is on; its pool counts"),
        (16, "N", "ok", "zram holds 1 GiB in 256 MiB"),
        (48, "N", "warn", "charged to no container"),
        (16, "Y", "warn", "in front of zram"),
    ],
)
def test_it_knows_zswap_and_zram(node, zram_gib, zswap, status, words):
    write(node.root / "sys/module/zswap/parameters/enabled", f"{zswap}\n")
    if zram_gib:
        area = f"/dev/zram0 partition {zram_gib << 20} {1 << 20} 100"
        write(node.root / "proc/swaps", f"Filename Type Size Used Priority\n{area}\n")
        write(node.root / "sys/block/zram0/mm_stat", f"{GIB} {GIB // 5} {GIB // 4} 0 0 0 0 0 0\n")
    compression = doctor(*node.flags, "--no-gpu")["compression"]
    assert compression["status"] == status
    assert words in compression["message"]


def test_with_a_url_alone_it_reports_the_agents_node(node, tmp_path):
    write(node.root / "proc/sys/vm/swappiness", "17\n")
    with serving(tmp_path / "agent", *node.flags) as agent:
        remote = doctor("--url", agent.url)
        assert doctor(env=os.environ | {"SWAPLENS_URL": agent.url}) == remote
    assert remote["swappiness"]["message"] == "vm.swappiness is 17"
    assert remote.pop("agent")["status"] == "ok"
    assert remote == doctor(*node.flags)
    unreachable = swaplens("doctor", "--url", agent.url)
    assert (unreachable.returncode, unreachable.stdout) == (1, "")


def test_swap_that_no_pod_earns_is_not_blamed_on_the_kubelet(node):
    node.pods[0].delete()
    node.add_pod("database", qos="Guaranteed", server={"request": GIB, "limit": GIB})
    assert "None earns it" in complaints(*node.flags)["swap granted"]


def test_the_stand_in_for_swap_counters_is_no_complaint(tmp_path):
    node = well_kept(FakeNode(tmp_path / "other", pswpin=False))
    counters = doctor(*node.flags)["swap counters"]
    assert counters["status"] == "ok"
    assert "refaults" in counters["message"]


def test_nvml_and_host_pids(node, tmp_path):
    nvml, server = StandIn(tmp_path / "nvml"), node.pods[0]["server"]
    nvml.add_gpu().run(start_process(server), GIB)
    checks = doctor(*node.flags, env=nvml.env)
    assert (checks["NVML"]["status"], checks["host PIDs"]["status"]) == ("ok", "ok")
    write(server.cgroup.folder / "cgroup.procs", "0\n")
    assert "hostPID: true" in complaints(*node.flags, env=nvml.env)["host PIDs"]
    nvml.fail(codes.DRIVER_NOT_LOADED, "nvmlInitWithFlags")
    assert "gpu.access" in complaints(*node.flags, env=nvml.env)["NVML"]
    nvml.fail(pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH, "nvmlInitWithFlags")
    assert "Delete the agent's pod" in complaints(*node.flags, env=nvml.env)["NVML"]


def test_rights_are_asked_of_a_real_api_server(node, tmp_path):
    def grant(name, *rules):
        rbac, named = "/apis/rbac.authorization.k8s.io/v1", {"metadata": {"name": name}}
        api.call("POST", f"{rbac}/clusterroles", named | {"rules": rules})
        binding = {"roleRef": {"kind": "ClusterRole", "name": name}}
        binding["subjects"] = [{"kind": "User", "name": "agent"}]
        api.call("POST", f"{rbac}/clusterrolebindings", named | binding)

    with ApiServer(tmp_path) as api:
        flags = ["--host-root", node.root, "--no-gpu", "--node-name", node.name]
        flags += ["--kubeconfig", api.kubeconfig("agent")]
        ((name, text),) = complaints(*flags).items()
        assert name == "RBAC"
        assert "may not list pods, watch pods, get nodes, create events" in text

        # The fix is applied as it is printed.
        only_pods = complaints(*flags, "--no-events")["RBAC"].partition("rules: ")[2]
        grant("pods", *yaml.safe_load(f"[{only_pods}]"))
        eventually(lambda: complaints(*flags, "--no-events") == {})
        assert "may not create events" in complaints(*flags)["RBAC"]
        api.stop()
        ((name, text),) = complaints(*flags).items()
        assert name == "API server"
        assert f"cannot reach {api.url}" in text


def test_in_the_agents_pod_it_also_asks_the_agent(node, tmp_path):
    (tmp_path / "file").touch()
    with serving(tmp_path / "agent", *node.flags, "--state-dir", tmp_path / "file") as agent:
        env = os.environ | {"SWAPLENS_URL": agent.url}
        assert "store: " in complaints(*node.flags, env=env)["agent"]
    assert "cannot reach" in complaints(*node.flags, env=env)["agent"]


def test_a_check_is_one_line_in_a_pipe_and_wraps_on_a_terminal(recording, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    piped = shown("doctor", "--recording", recording, columns=None)
    assert line_of(piped, "kubelet.service (12 MiB now)").startswith("warn services")
    assert piped.endswith("swaplens can run here, with 1 warning.\n")
    narrow = shown("doctor", "--recording", recording, columns=60)
    assert narrow.split() == piped.split()
    assert max(map(len, narrow.splitlines())) <= 60
