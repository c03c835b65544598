"""Checks of how a node's swap is set up."""

import math
from collections.abc import Callable, Mapping, Sequence

from swaplens.doctor.facts import Facts, Outcome, SwapLimit, some_of
from swaplens.text import size

_GOOD_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.25, 0.125, 1.0  # Of RAM.
_NO_SWAP = Outcome("skip", "there is no swap")
_LIMITED_SWAP = (
    "set memorySwap.swapBehavior: LimitedSwap in the kubelet's configuration, then restart the"
    " kubelet and the pods"
)


def _size(facts: Facts) -> Outcome:
    ram, swap = facts.snapshot.memory.node.total, facts.snapshot.memory.node.swap_total
    if not ram or swap is None:
        return Outcome("skip", "the node's memory is unknown")
    good = f"{math.ceil(ram * _GOOD_SHARE / (1 << 30))} GiB"
    if not swap:
        fix = (
            f"Set failSwapOn: false for the kubelet, add {good} of swap (a quarter of RAM) with"
            f" mkswap and swapon, {_LIMITED_SWAP}."
        )
        return Outcome("warn", "there is no swap, so every burst past a limit is a kill", fix)
    message = f"{size(swap)}, {swap / ram:.0%} of RAM"
    fix = f"Resize it to about {good}, a quarter of RAM, then restart the kubelet and the pods."
    if swap < ram * _LEAST_SHARE:
        return Outcome("warn", f"{message}: a request earns little", fix)
    if swap > ram * _MOST_SHARE:
        return Outcome("warn", f"{message}: a leak thrashes for long before it is killed", fix)
    return Outcome("ok", message)


def _device(facts: Facts) -> Outcome:
    if not (devices := facts.snapshot.memory.node.devices):
        return _NO_SWAP
    if slow := [device.path for device in devices if device.kind == "rotating"]:
        return Outcome(
            "warn",
            f"{some_of(slow)} is on a disk that reports itself as rotating",
            "Move the swap to a local NVMe disk or SSD. A virtual disk may report this wrongly:"
            " go by its rated IOPS.",
        )
    listed = some_of([f"{device.path} ({device.kind})" for device in devices])
    return Outcome("skip" if any(d.kind == "unknown" for d in devices) else "ok", listed)


def _swappiness(facts: Facts) -> Outcome:
    node = facts.snapshot.memory.node
    if not node.swap_total:
        return _NO_SWAP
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


def _entitled(facts: Facts) -> Outcome:
    if not facts.snapshot.memory.node.swap_total:
        return _NO_SWAP
    if not (swap_limits := facts.swap_limits):
        return Outcome("skip", "there is no container to tell by")
    if entitled := sum(limit.swap_limit > 0 for limit in swap_limits):
        return Outcome("ok", f"{entitled} of {len(swap_limits)} containers may swap")
    message = "swap is on, but no container may use it"
    earn = "it takes a memory request below the limit, in a pod that is not critical"
    if any(limit.expected and limit.expected.bytes for limit in swap_limits):
        fix = f"Some would earn it: {_LIMITED_SWAP}."
    elif all(limit.expected for limit in swap_limits):
        fix = f"None earns it: {earn}."
    else:
        fix = f"Either none earns it ({earn}), or you need to {_LIMITED_SWAP}."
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
    if not facts.snapshot.memory.node.swap_total:
        return _NO_SWAP
    free = [s for s in facts.services if s.may_swap or (s.may_swap is None and s.swap)]
    if not free:
        if facts.services and all(service.may_swap is False for service in facts.services):
            return Outcome("ok", "none may swap")
        return Outcome("skip", "their swap limits are unknown")
    free.sort(key=lambda service: (-(service.swap or 0), "kubelet" not in service.name))
    names = [f"{s.name} ({size(s.swap)} now)" if s.swap else s.name for s in free]
    commands = (
        f"systemctl set-property {top} MemorySwapMax=0"
        if top.endswith((".slice", ".service"))
        else f"echo 0 >/sys/fs/cgroup/{top}/memory.swap.max"
        for top in sorted({service.slice for service in free})
    )
    return Outcome("warn", f"may swap: {some_of(names)}", f"On the node: {'; '.join(commands)}")


SWAP_CHECKS: Mapping[str, Callable[[Facts], Outcome]] = {
    "swap size": _size,
    "swap device": _device,
    "swappiness": _swappiness,
    "swap granted": _entitled,
    "swap limits": _formula,
    "services": _services,
}
