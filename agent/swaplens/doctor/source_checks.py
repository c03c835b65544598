"""Checks of what the agent can and cannot read on a node."""

from collections.abc import Callable, Mapping, Sequence

from swaplens.api.schema.top import TopProblem
from swaplens.doctor.facts import Facts, Outcome, UserSpaceKiller
from swaplens.kernel.cgroup_tree import TROUBLES
from swaplens.model.identity.census import CgroupTrouble
from swaplens.model.snapshot import Status

_MOUNT_FIX = "Mount the node's /{0} at {0} under --host-root, as the chart does."
_PRIVILEGED = "run as root, or install the chart with --set profile=privileged"
_CGROUP_FIXES: Mapping[CgroupTrouble, str] = {
    "cgroup_v1": "Boot with systemd.unified_cgroup_hierarchy=1.",
    "no_controller": "Boot with cgroup_enable=memory, and without cgroup_disable=memory.",
    "not_mounted": _MOUNT_FIX.format("sys/fs/cgroup"),
}
_KILLER_RECORDS: Mapping[UserSpaceKiller, str] = {
    "systemd-oomd": "`oomctl` shows what it watches, and `journalctl -u systemd-oomd` its kills.",
    "earlyoom": "`journalctl -u earlyoom` shows its kills.",
    "Talos": "From Talos 1.12 on, `talosctl get oomactions` shows its kills.",
}


def _cgroups(facts: Facts) -> Outcome:
    status = facts.source("cgroups")
    if facts.cgroup_trouble:
        return Outcome("fail", TROUBLES[facts.cgroup_trouble], _CGROUP_FIXES[facts.cgroup_trouble])
    if status and status.problem:
        fix = "Report it, with a `swaplens capture`."
        return Outcome("warn" if status.up else "fail", status.problem, fix)
    return Outcome("ok", "v2, with the memory controller")


def _proc(facts: Facts) -> Outcome:
    if (status := facts.source("node")) and status.problem:
        return Outcome("warn" if status.up else "fail", status.problem, _MOUNT_FIX.format("proc"))
    return Outcome("ok", "the node's memory and swap are readable")


def _local_events(facts: Facts) -> Outcome:
    if facts.cgroup_options is None:
        return Outcome("skip", "no mount table shows a cgroup2 mount")
    if "memory_localevents" not in facts.cgroup_options:
        return Outcome("ok", "no memory_localevents: a pod keeps its containers' kills")
    dropped = ("memory_localevents", "ro", "rw", "seclabel")  # A pod's own mount is read-only.
    others = ",".join(["rw", *(each for each in facts.cgroup_options if each not in dropped)])
    return Outcome(
        "warn",
        "cgroup2 is mounted with memory_localevents, so a kill's count goes with its container",
        f"On the node, and at each boot: mount -t cgroup2 -o remount,{others} none /sys/fs/cgroup",
    )


def _other_killers(facts: Facts) -> Outcome:
    if not facts.killers:
        return Outcome("ok", "no systemd-oomd, earlyoom or Talos, whose kills no counter shows")
    return Outcome(
        "warn",
        f"{' and '.join(facts.killers)} may kill from user space. No kernel counter shows that,"
        " so swaplens neither counts nor explains it",
        "Where a container ends with exit code 137 and no kill is reported, look there. "
        + " ".join(_KILLER_RECORDS[killer] for killer in facts.killers),
    )


def _pressure(facts: Facts) -> Outcome:
    memory = facts.snapshot.memory
    if memory.node.stall_some is None:
        return Outcome("warn", "off, so there are no stall figures", "Boot with psi=1.")
    if memory.containers and all(each.stall_some is None for each in memory.containers):
        fix = "Boot without cgroup_disable=pressure."
        return Outcome("warn", "on for the node, but containers have no memory.pressure", fix)
    return Outcome("ok", "on")


def _swap_counters(facts: Facts) -> Outcome:
    snapshot = facts.snapshot
    if not (containers := snapshot.memory.containers):
        return Outcome("skip", "there is no container to tell by")
    if all(swap is None for swap in snapshot.swap):
        return Outcome(
            "fail" if snapshot.memory.node.swap_total else "warn",
            "containers have no memory.swap.current, so their swap is not accounted",
            "Boot with swapaccount=1, on a kernel built with CONFIG_SWAP.",
        )
    if any(each.swap_out is not None for each in containers):
        return Outcome("ok", "the kernel counts swap-in and swap-out by cgroup")
    if any(each.swap_in is not None for each in containers):
        return Outcome("ok", "anonymous refaults stand in for swap-in; no swap-out")
    fix = "Use Linux 5.9 or later."
    return Outcome("warn", "memory.stat has no measure of swap-in, so thrash is unknown", fix)


def _kernel_log(facts: Facts) -> Outcome:
    if (status := facts.source("kernel_log")) is None:
        return Outcome("skip", "switched off: kills are counted, and some verdicts stay unknown")
    if status.up:
        return Outcome("ok", "readable")
    return Outcome("warn", status.problem, f"To read /dev/kmsg, {_PRIVILEGED}.")


def _pods(facts: Facts) -> Outcome:
    memory, cgroups = facts.snapshot.memory, facts.source("cgroups")
    if cgroups and not cgroups.up:
        return Outcome("skip", "there are no cgroups to find them by")
    if not facts.has_kubelet:
        fix = "Run this on a Kubernetes node, or try `swaplens demo`."
        return Outcome("warn", "no kubelet has made pod cgroups here", fix)
    if not (unnamed := memory.node.unnamed_pods):
        return Outcome("ok", f"{len(memory.pods)} running, all named")
    return Outcome(
        "warn" if memory.pods else "fail",
        f"nothing names {unnamed} of {unnamed + len(memory.pods)}, so they have no series",
        "Check that --node-name is this node's name and that the API server answers;"
        " or give --pods-file, or mount /var/log/pods.",
    )


def _api_server(facts: Facts) -> Outcome:
    status, access = facts.source("pods"), facts.access
    if status is None:
        fix = "Outside the agent's pod, give --kubeconfig FILE --node-name NAME."
        return Outcome("warn", "not used, so requests and workloads are unknown", fix)
    if access is None and status.up:
        return Outcome("skip", "the pods come from a file")
    if access is None or access.problem:
        fix = "Check the credentials, and that no network policy or firewall blocks the way."
        return Outcome("warn", access.problem if access else status.problem, fix)
    if not status.up and access.allowed["list pods"]:
        return Outcome("warn", status.problem, "Try again: the API server may be overloaded.")
    return Outcome("ok", f"{access.server} answers")


def _rbac(facts: Facts) -> Outcome:
    if (access := facts.access) is None or access.problem:
        return Outcome("skip", "there is no API server to ask")
    if not (denied := [right for right, is_allowed in access.allowed.items() if not is_allowed]):
        return Outcome("ok", f"may {', '.join(access.allowed)}")
    rules = ", ".join(
        f'{{apiGroups: [""], resources: [{resource}], verbs: [{verb}]}}'
        for verb, resource in map(str.split, denied)
    )
    fix = f"Reapply the chart, or bind a ClusterRole with these rules: {rules}"
    return Outcome("warn", f"may not {', '.join(denied)}", fix)


def _nvml(facts: Facts) -> Outcome:
    if not facts.gpu.is_read:
        return Outcome("skip", "switched off")
    if not facts.gpu.is_present:
        return Outcome("skip", "this node has no NVIDIA GPU")
    if facts.gpu.has_version_mismatch:
        fix = (
            "The driver was upgraded, and this pod keeps the old library. Delete the agent's pod:"
            " restarting its container is not enough. If nvidia-smi fails too, reboot the node."
        )
        return Outcome("warn", facts.gpu.problem, fix)
    if facts.gpu.problem:
        fix = (
            "If nvidia-smi works on the node, set the chart's gpu.access to toolkit, operator or"
            " gke (docs/install.md#gpus). If it does not, repair the driver."
        )
        return Outcome("warn", facts.gpu.problem, fix)
    if (status := facts.source("gpu")) and status.problem:
        return Outcome("warn", status.problem, "Look for the cause with nvidia-smi and dmesg.")
    devices = facts.snapshot.gpus.devices
    driver = "".join(f", driver {device.driver}" for device in devices[:1])
    return Outcome("ok", f"devices: {len(devices)}{driver}")


def _host_pids(facts: Facts) -> Outcome:
    if not facts.gpu.is_present:
        return Outcome("skip", "needed only for GPUs")
    if facts.gpu.sees_host_pids is None:
        return Outcome("skip", "there is no process to tell by")
    if facts.gpu.sees_host_pids:
        return Outcome("ok", "visible")
    fix = "Give the pod hostPID: true, as the chart's privileged profile does."
    return Outcome("warn", "not visible, so VRAM is tied to no container", fix)


SOURCE_CHECKS: Mapping[str, Callable[[Facts], Outcome]] = {
    "cgroups": _cgroups,
    "proc": _proc,
    "kill counters": _local_events,
    "other killers": _other_killers,
    "PSI": _pressure,
    "swap counters": _swap_counters,
    "kernel log": _kernel_log,
    "pods": _pods,
    "API server": _api_server,
    "RBAC": _rbac,
    "NVML": _nvml,
    "host PIDs": _host_pids,
}


def running_agent(down: Sequence[TopProblem | Status]) -> Outcome:
    """An agent can be in a state that a new process would not get into."""
    if not down:
        return Outcome("ok", "it answers, and all its sources work")
    problems = "; ".join(f"{status.name}: {status.problem}" for status in down)
    return Outcome(
        "warn", problems, "If no check here fails for that, read its log and restart it."
    )
