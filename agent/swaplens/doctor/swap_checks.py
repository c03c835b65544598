"""Checks of who may swap on a node, or would once it has swap."""

import shlex
from collections.abc import Callable, Mapping, Sequence

from swaplens.doctor.facts import Facts, Outcome, SwapLimit
from swaplens.doctor.swap_devices import LIMITED_SWAP, advised_swap
from swaplens.text import size, some_of

_TO_EARN = "it takes a memory request below the limit, in a pod that is not critical"


def _swappiness(facts: Facts) -> Outcome:
    node = facts.snapshot.memory.node
    if node.swappiness is None:
        return Outcome("skip", "vm.swappiness cannot be read")
    if node.swappiness:
        return Outcome("ok", f"vm.swappiness is {node.swappiness}")
    return Outcome(
        "warn",
        "vm.swappiness is 0, so a container at its limit is killed with its entitlement unused",
        "On the node: sysctl -w vm.swappiness=60. Change the line in /etc/sysctl.conf or"
        " /etc/sysctl.d that sets it, too.",
    )


def _prospects(facts: Facts) -> Outcome:
    known = {name: each.bytes for name, each in facts.prospects.items() if each}
    earners = sorted(filter(known.get, known), key=lambda name: -known[name])
    if not earners and (not known or len(known) < len(facts.prospects)):
        return Outcome("skip", "there is no swap, and no known request to tell who would earn it")
    swap = size(advised_swap(facts.snapshot.memory.node.total or 0))
    if not earners:
        message = f"with {swap} of swap, no container would earn any"
        return Outcome("warn", message, f"To earn it, {_TO_EARN}.")
    shares = some_of([f"{name} {size(known[name])}" for name in earners])
    return Outcome(
        "ok",
        f"with {swap} of swap, {len(earners)} of {len(facts.prospects)} containers would earn"
        f" {size(sum(known.values()))} in all: {shares}",
    )


def _entitled(facts: Facts) -> Outcome:
    if not facts.snapshot.memory.node.swap_total:
        return _prospects(facts)
    if not (swap_limits := facts.swap_limits):
        return Outcome("skip", "there is no container to tell by")
    if entitled := sum(limit.swap_limit > 0 for limit in swap_limits):
        return Outcome("ok", f"{entitled} of {len(swap_limits)} containers may swap")
    message = "swap is on, but no container may use it"
    if any(limit.expected and limit.expected.bytes for limit in swap_limits):
        fix = f"Some would earn it: {LIMITED_SWAP}."
    elif all(limit.expected for limit in swap_limits):
        fix = f"None earns it: {_TO_EARN}."
    else:
        fix = f"Either none earns it ({_TO_EARN}), or you need to {LIMITED_SWAP}."
    return Outcome("warn", message, fix)


def _formula(facts: Facts) -> Outcome:
    if not any(limit.swap_limit for limit in facts.swap_limits):
        return Outcome("skip", "no container may swap")
    if not (known := [limit for limit in facts.swap_limits if limit.expected]):
        return Outcome("skip", "the requests are unknown")
    if not (differing := _differing(known, facts.page_size)):
        return Outcome("ok", f"all {len(known)} follow the kubelet's formula")
    return Outcome(
        "warn",
        f"{len(differing)} of {len(known)} differ from the kubelet's formula: {some_of(differing)}",
        "Restart the kubelet, then these pods: a limit is set once, from the swap that the kubelet"
        " saw at its start. If it stays, the runtime ignores it, as cri-dockerd does.",
    )


def _differing(swap_limits: Sequence[SwapLimit], tolerance: int) -> list[str]:
    return [
        f"{container} ({size(limit)}, not {size(expected.bytes)})"
        for container, limit, expected in swap_limits
        if expected and abs(limit - expected.bytes) > tolerance
    ]


def _services(facts: Facts) -> Outcome:
    free = [s for s in facts.services if s.may_swap or (s.may_swap is None and s.swap)]
    if not free:
        if facts.services and all(service.may_swap is False for service in facts.services):
            return Outcome("ok", "none may swap")
        return Outcome("skip", "their swap limits are unknown")
    free.sort(key=lambda service: (-(service.swap or 0), "kubelet" not in service.name))
    names = [f"{s.name} ({size(s.swap)} now)" if s.swap else s.name for s in free]
    commands = (
        f"systemctl set-property {shlex.quote(top)} MemorySwapMax=0"
        if top.endswith((".slice", ".service"))
        else "echo 0 >" + shlex.quote(f"/sys/fs/cgroup/{top}/memory.swap.max")
        for top in sorted({service.slice for service in free})
    )
    verb = "may swap" if facts.snapshot.memory.node.swap_total else "would swap too"
    return Outcome("warn", f"{verb}: {some_of(names)}", f"On the node: {'; '.join(commands)}")


SWAP_CHECKS: Mapping[str, Callable[[Facts], Outcome]] = {
    "swappiness": _swappiness,
    "swap granted": _entitled,
    "swap limits": _formula,
    "services": _services,
}
