"""Gives a kill an ID that is the same whichever agent finds it, and whenever.

The one thing that all agents see alike is the kernel's counters. So a kill is named after its boot,
its pod or service, and the value that the counter had just before it.
"""

import math
import zlib
from collections.abc import Collection, Mapping

from swaplens.model.identity.layout import kubernetes_cgroup, lineage, parent
from swaplens.model.oom.ledger import NOTHING, Count, Kill, Ledger
from swaplens.model.readings import Events


def name_new_kills(ledger: Ledger, events: Mapping[str, Events], taken: Collection[str]) -> None:
    new = sorted((k for k in ledger.kills if not k.id), key=lambda k: k.time or -math.inf)
    if not new:
        return
    # Take the new kills off the bookings, and put them back one by one in the order of their times.
    before = dict(ledger.bookings)
    for kill in new:
        _add(before, kill, -1)
    used = {*taken, *(kill.id for kill in ledger.kills)}
    counts_groups = any(each.oom_group_kill is not None for each in events.values())
    has_cgroups = bool(events.keys() - {""})
    for kill in new:
        owner, counter = _owner_and_counter(kill.path)
        count, boot = before.get(counter, NOTHING), ledger.boot_id[:8] or "boot"
        if kill.booked == NOTHING:  # Only a status tells of it, maybe from an earlier boot.
            boot, owner, place = "status", kill.ended, 0
        elif kill.report and not has_cgroups:
            owner, place = "log", kill.report.sequence
        elif kill.booked.groups and counts_groups:
            owner, place = f"{owner} group", count.groups
        else:
            place = count.kills
        while (name := f"{boot}-{zlib.crc32(f'{owner} {place}'.encode()):08x}") in used:
            place += 1  # A cgroup that is made anew counts from 0 again.
        kill.id = name
        used.add(name)
        _add(before, kill, 1)


def _add(counts: dict[str, Count], kill: Kill, times: int) -> None:
    for path in lineage(kill.booked_at):
        if path in counts:
            counts[path] = counts[path].plus(kill.booked, times)


def _owner_and_counter(path: str) -> tuple[str, str]:
    """A pod's cgroup outlives its containers, and a top-level slice outlives its services."""
    cgroup = kubernetes_cgroup(path)
    if cgroup and cgroup.pod_uid:
        return cgroup.pod_uid, cgroup.path if cgroup.kind == "pod" else parent(cgroup.path)
    return path, "/".join(path.split("/")[:2])
