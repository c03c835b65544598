"""From readings to the figures of containers, pods, units and the node."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from msgspec import structs

from swaplens.model.entitlement import NoSwapReason
from swaplens.model.identity.layout import is_within
from swaplens.model.identity.members import Member, Members, expected_entitlement
from swaplens.model.readings import Events, Reading
from swaplens.model.recorder import Track
from swaplens.model.snapshot import ContainerMemory, Memory, NodeMemory, PodMemory, UnitMemory

_UNREAD = Reading()
_NO_EVENTS = Events(0)
_LEAST_UNEVICTABLE = 8 << 20  # So that an ordinary container costs no series for it.


def derive_memory(
    members: Members,
    containers: Sequence[Member],
    tracks: Mapping[str, Track],
    readings: Mapping[str, Reading],
    events: Mapping[str, Events],
    node: NodeMemory,
    page_size: int,
) -> Memory:
    """`tracks` has the containers' readings, and `readings` those of every other cgroup."""
    rooms = _outer_rooms(members, containers, tracks, readings)
    sizes = NodeMemory(total=node.total, swap_total=node.swap_total)
    reasons = _no_swap_reasons(members, sizes, page_size)
    rows, zram_share = [], _zram_share(node)
    for member, outer_room in zip(containers, rooms, strict=True):
        track, pod = tracks[member.path], readings.get(member.pod_path or "", _UNREAD)
        reason = reasons[member.path] if track.reading.swap_limit == 0 else None
        row = _container(
            member,
            track,
            pod_limit=pod.limit,
            headroom=_headroom(track.reading, outer_room, node, zram_share),
            swap_disabled=reason,
            high_events=events.get(member.path, _NO_EVENTS).high,
            is_zswap_on=node.is_zswap_on,
        )
        rows.append(row)

    pods = _pods(members, readings, events)
    units = _units(members, readings)
    if pods or units:
        holders = [tracks[member.path].reading for member in containers]
        holders += [readings.get(unit.path, _UNREAD) for unit in members.units]
        charged = sum(reading.stat.hugetlb or 0 for reading in holders)
        units.append(_remainder(node, [*pods, *units], charged_hugepages=charged))
    limits = [row.swap_limit for row in rows if row.swap_limit is not None]
    node = structs.replace(
        node,
        swap_entitled=int(sum(filter(math.isfinite, limits))) if limits else None,
        unnamed_pods=members.unnamed_pods,
    )
    return Memory(node, tuple(rows), tuple(pods), tuple(units))


def _outer_rooms(
    members: Members,
    containers: Sequence[Member],
    tracks: Mapping[str, Track],
    readings: Mapping[str, Reading],
) -> list[float]:
    """For each container, what fits under its pod's limit and under that of all pods."""
    in_pods = {member.pod_path or "": 0 for member in containers}
    for member in containers:
        in_pods[member.pod_path or ""] += tracks[member.path].reading.stat.droppable
    by_pod = {
        path: _room(readings.get(path, _UNREAD), known_droppable=droppable)
        for path, droppable in in_pods.items()
    }
    rooms = [by_pod[member.pod_path or ""] for member in containers]
    for root in members.pod_roots:
        inside, root_room = f"{root}/", _room(readings.get(root, _UNREAD))
        rooms = [
            root_room if root_room < room and member.path.startswith(inside) else room
            for member, room in zip(containers, rooms, strict=True)
        ]
    return rooms


def _room(reading: Reading, *, known_droppable: int = 0) -> float:
    """What fits under this cgroup's limit once all is dropped that can be."""
    if reading.limit is None or reading.usage is None:
        return math.inf
    droppable = max(reading.stat.droppable, known_droppable)
    return reading.limit - max(reading.usage - droppable, 0)


def _container(
    member: Member,
    track: Track,
    *,
    pod_limit: float | None,
    headroom: int | None,
    swap_disabled: NoSwapReason | None,
    high_events: int | None,
    is_zswap_on: bool,
) -> ContainerMemory:
    reading = track.reading
    stat, usage, limit = reading.stat, reading.usage, reading.limit
    if limit is not None and pod_limit is not None and pod_limit < limit:
        limit = pod_limit
    working_set = None
    if usage is not None and stat.inactive_file is not None:
        working_set = max(usage - stat.inactive_file, 0)
    rates, mapped = track.rates(), stat.mapped
    return ContainerMemory(
        key=member.key,
        working_set=working_set,
        demand_peak=track.demand_peak,
        need_max=track.need_max,
        unevictable_max=track.unevictable_max
        if track.unevictable_max >= _LEAST_UNEVICTABLE
        else None,
        mapped=None if mapped is None else mapped + (track.borrowed or 0),
        zswap=stat.zswap if is_zswap_on or stat.zswap else None,
        anon=stat.anon,
        file=stat.file,
        shmem=stat.shmem,
        limit=limit,
        swap_peak=reading.swap_peak,
        swap_limit=reading.swap_limit,
        swap_disabled=swap_disabled,
        headroom=headroom,
        growth=rates.growth,
        swap_in=stat.swap_in,
        swap_out=stat.swap_out,
        thrash=rates.thrash,
        stall_some=reading.stall_some,
        stall_full=reading.stall_full,
        stall_ratio=rates.stall,
        io_stall=reading.io_stall,
        io_stall_ratio=rates.io_stall,
        refault_rate=rates.refault,
        major_faults=stat.major_faults,
        file_refault=stat.file_refault,
        high_events=high_events,
        swap_max_events=reading.swap_max_events,
        swap_fail_events=reading.swap_fail_events,
    )


def _headroom(
    reading: Reading, outer_room: float, node: NodeMemory, zram_share: float
) -> int | None:
    if reading.limit is None or reading.demand is None:
        return None
    swap_room = 0.0
    can_swap = node.swappiness != 0  # At 0, reclaim at a limit never swaps.
    if can_swap and node.swap_free and reading.swap_limit is not None and reading.swap is not None:
        swap_room = max(min(reading.swap_limit - reading.swap, node.swap_free), 0)
    room = max(min(_room(reading), outer_room), 0) + swap_room
    if node.available is not None:  # It already counts the cache that can be dropped.
        room = min(room, node.available + swap_room * (1 - zram_share))
    return None if room == math.inf else int(room)


def _zram_share(node: NodeMemory) -> float:
    """The share of a swapped page that stays in the node's RAM, going by those so far."""
    used = sum(device.used for device in node.devices)
    return min(sum(device.ram or 0 for device in node.devices) / used, 1) if used else 0


@lru_cache(maxsize=1)  # They change only with the pods, or the size of RAM or swap.
def _no_swap_reasons(
    members: Members, sizes: NodeMemory, page_size: int
) -> Mapping[str, NoSwapReason]:
    """By cgroup: what to say of each container if its entitlement is 0."""
    return {member.path: _why_no_swap(member, sizes, page_size) for member in members.containers}


def _why_no_swap(member: Member, node: NodeMemory, page_size: int) -> NoSwapReason:
    expected = expected_entitlement(member.pod, member.spec, node, page_size)
    return "unknown" if expected is None else expected.reason or "kubelet_no_swap"


def _pods(
    members: Members, readings: Mapping[str, Reading], events: Mapping[str, Events]
) -> list[PodMemory]:
    strays: dict[str, list[Reading]] = {}
    for cgroup in members.strays:
        strays.setdefault(cgroup.pod_uid, []).append(readings.get(cgroup.path, _UNREAD))
    rows = []
    for pod in members.pods:
        path = members.pod_paths.get(pod.uid)
        own = readings.get(path, _UNREAD) if path else _UNREAD
        counts = events.get(path, _NO_EVENTS) if path else _NO_EVENTS
        usage, swap = own.usage, own.swap
        if parts := strays.get(pod.uid):
            usage, swap = _sum(p.usage for p in parts), _sum(p.swap for p in parts)
            counts = _NO_EVENTS  # The pod's cgroup is empty and counts nothing.
        key = (pod.namespace, pod.name)
        rows.append(PodMemory(key, usage, own.limit, swap, counts.max, counts.oom))
    return rows


def _units(members: Members, readings: Mapping[str, Reading]) -> list[UnitMemory]:
    rows = []
    for cgroup in members.units:
        own = readings.get(cgroup.path, _UNREAD)
        held = [
            readings.get(c.path, _UNREAD) for c in members.strays if is_within(c.path, cgroup.path)
        ]
        rows.append(
            UnitMemory(
                key=(cgroup.unit,),
                usage=_less(own.usage, (part.usage for part in held)),
                swap=_less(own.swap, (part.swap for part in held)),
                limit=own.limit,
                swap_limit=own.swap_limit,
                # The counter keeps the share of containers that are gone, so it cannot be split.
                swap_in=None if held else own.stat.swap_in,
            )
        )
    return rows


def _remainder(
    node: NodeMemory, rows: Sequence[PodMemory | UnitMemory], *, charged_hugepages: int
) -> UnitMemory:
    """What closes the node's ledger: the kernel, unnamed pods and charges of removed cgroups."""
    usage = swap = None
    if node.free is not None:
        hugepages = _less(node.hugepages, [charged_hugepages])  # Those are in the rows.
        usage = _less(node.total, (node.free, hugepages, *(row.usage for row in rows)))
    if node.swap_free is not None:
        swap = _less(node.swap_total, (node.swap_free, *(row.swap for row in rows)))
    return UnitMemory(("other",), usage, swap)


def _sum(parts: Iterable[int | None]) -> int | None:
    known = [part for part in parts if part is not None]
    return sum(known) if known else None


def _less(whole: int | None, parts: Iterable[int | None]) -> int | None:
    return None if whole is None else max(whole - sum(filter(None, parts)), 0)
