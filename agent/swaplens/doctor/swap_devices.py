"""Checks of how much swap a node has and what holds it, or would."""

import math
from collections.abc import Callable, Mapping

from swaplens.doctor.facts import Disk, Facts, Outcome
from swaplens.text import size, some_of

GIB = 1 << 30
LIMITED_SWAP = (
    "set memorySwap.swapBehavior: LimitedSwap in the kubelet's configuration, then restart the"
    " kubelet and the pods"
)
_GOOD_SHARE, _LEAST_SHARE, _MOST_SHARE = 0.25, 0.125, 1.0  # Of RAM.
_MOST_ZRAM_SHARE = 0.5
_BY_IOPS = "A virtual disk may report this wrongly: go by its rated IOPS."


def advised_swap(ram: int) -> int:
    return math.ceil(ram * _GOOD_SHARE / GIB) * GIB


def _size(facts: Facts) -> Outcome:
    ram, swap = facts.snapshot.memory.node.total, facts.snapshot.memory.node.swap_total
    if not ram or swap is None:
        return Outcome("skip", "the node's memory is unknown")
    good = f"{advised_swap(ram) // GIB} GiB"
    if not swap:
        fix = (
            f"Set failSwapOn: false for the kubelet, add {good} of swap (a quarter of RAM) with"
            f" mkswap and swapon, {LIMITED_SWAP}. Encrypt it, as pods' memory will lie there."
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
        return _disk_to_use(facts)
    if slow := [device.path for device in devices if device.kind == "rotating"]:
        return Outcome(
            "warn",
            f"{some_of(slow)} is on a disk that reports itself as rotating",
            f"Move the swap to a local NVMe disk or SSD. {_BY_IOPS}",
        )
    listed = some_of([f"{device.path} ({device.kind})" for device in devices])
    return Outcome("skip" if any(d.kind == "unknown" for d in devices) else "ok", listed)


def _disk_to_use(facts: Facts) -> Outcome:
    if not facts.disks:
        return Outcome("skip", "there is no swap, and no disk shows under sys/block")
    needed = advised_swap(facts.snapshot.memory.node.total or 0)
    fit = [d for d in facts.disks if d.kind in ("nvme", "ssd") and (d.size or needed) >= needed]
    if fit:
        listed = some_of(list(map(_described, fit)))
        return Outcome("ok", f"swap could go on {listed}, if {size(needed)} of it is free")
    return Outcome(
        "warn",
        f"no local NVMe disk or SSD could hold swap: {some_of(list(map(_described, facts.disks)))}",
        "Add one, or choose a machine type that has one. On a slow or network disk, swapping"
        f" takes the IOPS that the kubelet and the runtime need. {_BY_IOPS}",
    )


def _described(disk: Disk) -> str:
    return f"{disk.name} ({disk.kind}{f', {size(disk.size)}' if disk.size else ''})"


def _compression(facts: Facts) -> Outcome:
    node = facts.snapshot.memory.node
    zram = [device for device in node.devices if device.kind == "zram"]
    if zram and node.is_zswap_on:
        fix = "On the node, and at each boot: echo N >/sys/module/zswap/parameters/enabled"
        return Outcome("warn", "zswap is on in front of zram, so both hold pages in RAM", fix)
    if zram:
        held = _held(sum(d.used for d in zram), sum(d.ram or 0 for d in zram))
        message = f"zram{held}; its RAM is charged to no container, so free swap overstates room"
        if sum(device.size for device in zram) > (node.total or math.inf) * _MOST_ZRAM_SHARE:
            fix = "Keep zram under half of RAM: data that does not compress could fill the node."
            return Outcome("warn", message, fix)
        return Outcome("ok", message)
    if not node.is_zswap_on:
        return Outcome("skip", "neither zswap nor zram is on")
    if not node.swap_total:
        return Outcome("skip", "zswap is on, and does nothing until there is swap")
    held = _held(node.zswapped or 0, node.zswap or 0)
    return Outcome("ok", f"zswap{held}; its pool counts against each container's memory limit")


def _held(original: int, ram: int) -> str:
    return f" holds {size(original)} in {size(ram)}" if original and ram else " is on"


DEVICE_CHECKS: Mapping[str, Callable[[Facts], Outcome]] = {
    "swap size": _size,
    "swap device": _device,
    "compression": _compression,
}
