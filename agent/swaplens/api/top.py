"""A snapshot as `swaplens top` and /api/v1/top give it: one row a container, worst first."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

from msgspec import structs

from swaplens.api.schema.top import (
    FORMAT,
    Concern,
    Top,
    TopEvictee,
    TopGpu,
    TopKill,
    TopKillCandidate,
    TopNode,
    TopProblem,
    TopRow,
    TopUnit,
    share,
)
from swaplens.collector import Records
from swaplens.model import thresholds
from swaplens.model.eviction import Outlook
from swaplens.model.incidents.pressure import Blame
from swaplens.model.oom.incident import from_limit, to_limit
from swaplens.model.snapshot import ContainerKey, Gpu, LastKill, Snapshot, Status

_MOST_NEXT = 5
_GRAVITY = {concern: rank for rank, concern in enumerate(reversed(get_args(Concern)), 1)}


def _badness(row: TopRow) -> tuple[bool, bool, bool, int, bool, float]:
    gravity = sum(1 << _GRAVITY[concern] for concern in row.concerns)
    fill = max(row.swap_ratio or 0, row.working_set_ratio or 0)
    is_calm = not (row.concerns or row.is_victim)
    return not row.is_culprit, is_calm, row.is_gone, -gravity, not row.oom_kills, -fill


ORDERS: Mapping[str, Callable[[TopRow], Any]] = {
    "worst": _badness,
    "ram": lambda row: -(row.memory_usage_bytes or 0),
    "swap": lambda row: -(row.swap_usage_bytes or 0),
    "thrash": lambda row: -(row.read_back or 0),
    "stall": lambda row: -(row.worst_stall or 0),
    "vram": lambda row: -(row.gpu_memory_bytes or 0),
    "kill-in": lambda row: math.inf if row.seconds_to_kill is None else row.seconds_to_kill,
    "kills": lambda row: -row.oom_kills,
    "name": lambda row: (row.namespace, row.pod, row.container or ""),
}


def arranged(top: Top, order: str, namespace: str | None = None) -> Top:
    rows = [row for row in top.containers if not namespace or row.namespace == namespace]
    rows.sort(key=ORDERS["name"])
    return structs.replace(top, containers=tuple(sorted(rows, key=ORDERS[order])))


def top_of(
    snapshot: Snapshot,
    node_name: str | None,
    *,
    is_capture: bool = False,
    sinks: Sequence[Status] = (),
    records: Records | None = None,
) -> Top:
    records = records or Records()
    outlook, blame = records.of(Outlook), records.of(Blame)
    memory, kills = snapshot.memory.node, snapshot.kills
    node = TopNode(
        name=node_name,
        memory_total_bytes=memory.total,
        memory_available_bytes=memory.available,
        swap_total_bytes=memory.swap_total,
        swap_free_bytes=memory.swap_free,
        swap_entitled_bytes=memory.swap_entitled,
        thrash_bytes_per_second=memory.thrash,
        stall_ratio=memory.stall_ratio,
        oom_kills=sum(kills.node.values()),
        unnamed_pods=memory.unnamed_pods,
        eviction_headroom_bytes=outlook.headroom,
        eviction_threshold_bytes=outlook.threshold,
    )
    rows = (*_running(snapshot), *_killed_and_stopped(snapshot), *_whole_pods(snapshot))
    top = Top(
        format=FORMAT,
        time=snapshot.time,
        is_recording=is_capture,
        node=node,
        gpus=tuple(map(_gpu, snapshot.gpus.devices)),
        units=_units(snapshot),
        down=tuple(
            TopProblem(s.name, s.up, s.last_success, s.errors, s.problem)
            for s in (*snapshot.sources, *sinks)
            if not s.up
        ),
        containers=tuple(_judged(rows, snapshot, blame)),
        culprits=blame.culprits,
        evicted_next=tuple(
            TopEvictee(pod.namespace, pod.name, working_set, pod.request, pod.priority)
            for pod, working_set in outlook.evicted_next[:_MOST_NEXT]
        ),
        killed_next=tuple(
            TopKillCandidate(*key, held, adjustment)
            for key, held, adjustment in outlook.killed_next[:_MOST_NEXT]
        ),
    )
    return arranged(top, "worst")


def _judged(rows: Sequence[TopRow], snapshot: Snapshot, blame: Blame) -> Iterator[TopRow]:
    pods = {(pod.namespace, pod.name): pod for pod in snapshot.pods if pod.has_spec}
    culprits = {(culprit.namespace, culprit.pod) for culprit in blame.culprits}
    for row in rows:
        request, key = None, (row.namespace, row.pod)
        if pod := pods.get(key):
            spec = pod.container(row.container)
            request = (spec.request or 0) if spec else pod.request
        suffering = blame.suffering.get((*key, row.container or ""))
        yield structs.replace(
            row,
            concerns=_concerns(row, snapshot.time, has_episode=suffering == "swap_thrash"),
            memory_request_bytes=request,
            is_culprit=row.running and key in culprits,
            is_victim=suffering == "node_pressure",
        )


def _gpu(gpu: Gpu) -> TopGpu:
    return TopGpu(
        uuid=gpu.uuid,
        model=gpu.model,
        driver=gpu.driver,
        parent_uuid=gpu.parent_uuid,
        used=gpu.used,
        total=gpu.total,
        reserved=gpu.reserved,
        peak=gpu.peak,
        unattributed=gpu.unattributed,
        utilization=gpu.utilization,
        xid_errors=gpu.xid_errors,
        last_xid=gpu.last_xid,
    )


def _kill(last: LastKill | None) -> TopKill | None:
    return TopKill(last.time, last.boundary, last.swap) if last else None


def _running(snapshot: Snapshot) -> Iterator[TopRow]:
    kills = snapshot.kills
    vram: Counter[ContainerKey] = Counter()
    for (namespace, pod, container, _), held in snapshot.gpus.containers.items():
        vram[namespace, pod, container] += held
    measured = zip(snapshot.memory.containers, snapshot.usage, snapshot.swap, strict=True)
    for memory, usage, swap in measured:
        yield TopRow(
            *memory.key,
            memory_usage_bytes=usage,
            memory_working_set_bytes=memory.working_set,
            memory_limit_bytes=to_limit(memory.limit),
            swap_usage_bytes=swap,
            swap_limit_bytes=to_limit(memory.swap_limit),
            swap_disabled=memory.swap_disabled,
            thrash_bytes_per_second=memory.thrash,
            stall_ratio=memory.stall_ratio,
            file_refault_bytes_per_second=memory.refault_rate,
            io_stall_ratio=memory.io_stall_ratio,
            gpu_memory_bytes=vram.get(memory.key),
            headroom_bytes=memory.headroom,
            seconds_to_kill=share(memory.headroom, memory.growth),
            oom_kills=kills.containers.get(memory.key, 0),
            last_kill=_kill(kills.last_by_container.get(memory.key)),
        )


def _killed_and_stopped(snapshot: Snapshot) -> Iterator[TopRow]:
    """A container in a crash loop has no cgroup for most of the time."""
    kills, running = snapshot.kills, {memory.key for memory in snapshot.memory.containers}
    live_pods = {memory.key for memory in snapshot.memory.pods}
    for key, count in kills.containers.items():
        if count and key not in running:
            last = _kill(kills.last_by_container.get(key))
            yield TopRow(
                *key,
                running=False,
                is_gone=key[:2] not in live_pods,
                oom_kills=count,
                last_kill=last,
            )


def _whole_pods(snapshot: Snapshot) -> Iterator[TopRow]:
    kills = snapshot.kills
    untied = Counter(kills.pods)
    for key, count in kills.containers.items():
        untied[key[:2]] -= count
    with_rows = {memory.key[:2] for memory in snapshot.memory.containers}
    with_rows |= {key[:2] for key, count in kills.containers.items() if count}
    running = {memory.key: memory for memory in snapshot.memory.pods}
    for pod in {*+untied, *kills.last_by_pod, *(running.keys() - with_rows)}:
        last = _kill(kills.last_by_pod.get(pod))
        row = TopRow(
            *pod,
            None,
            pod in running,
            is_gone=pod not in running,
            oom_kills=max(untied[pod], 0),
            last_kill=last,
        )
        if memory := running.get(pod):
            row = structs.replace(
                row,
                memory_usage_bytes=memory.usage,
                memory_limit_bytes=to_limit(memory.limit),
                swap_usage_bytes=memory.swap,
            )
        yield row


def _units(snapshot: Snapshot) -> tuple[TopUnit, ...]:
    swap = {unit.key: unit.swap for unit in snapshot.memory.units if unit.key != ("other",)}
    kills = snapshot.kills.units
    units = (TopUnit(*key, swap.get(key), kills.get(key, 0)) for key in {*swap, *kills})
    notable = (unit for unit in units if unit.swap_usage_bytes or unit.oom_kills)
    return tuple(sorted(notable, key=lambda u: (-u.oom_kills, -(u.swap_usage_bytes or 0), u.unit)))


def _concerns(row: TopRow, now: float, *, has_episode: bool) -> tuple[Concern, ...]:
    """The conditions of the default alerts, without their wait."""
    from_swap = has_episode or _is_thrashing(row.thrash_bytes_per_second, row.worst_stall)
    from_files = _is_thrashing(row.file_refault_bytes_per_second, row.worst_stall)
    holds_much = (row.swap_usage_bytes or 0) > thresholds.HIGH_SWAP_BYTES
    is_stalled = (row.stall_ratio or 0) > thresholds.STALL_RATIO
    holds: dict[Concern, bool] = {
        "killed": row.last_kill is not None
        and now - row.last_kill.time < thresholds.RECENT_SECONDS,
        "thrashing": from_swap,
        "file_thrashing": from_files,
        "kill_soon": _is_kill_soon(row),
        "swap_high": holds_much and (row.swap_ratio or 0) > thresholds.HIGH_SWAP_RATIO,
        "stalled": is_stalled and not from_swap and not from_files,
        "near_limit": _is_near_limit(row),
    }
    return tuple(concern for concern, is_so in holds.items() if is_so)


def _is_thrashing(rate: float | None, stall: float | None) -> bool:
    is_stalled = stall is None or stall > thresholds.STALL_RATIO
    return is_stalled and (rate or 0) > thresholds.THRASH_BYTES_PER_SECOND


def _is_kill_soon(row: TopRow) -> bool:
    left = share(row.headroom_bytes, from_limit(row.memory_limit_bytes))
    if left is None or row.seconds_to_kill is None:
        return False
    is_soon = row.seconds_to_kill < thresholds.KILL_SOON_SECONDS
    return is_soon and left < thresholds.KILL_SOON_HEADROOM_RATIO


def _is_near_limit(row: TopRow) -> bool:
    fill = row.working_set_ratio or 0
    if row.stall_ratio is None:
        return fill > thresholds.NEAR_LIMIT_RATIO_WITHOUT_PSI
    is_stalled = row.stall_ratio > thresholds.NEAR_LIMIT_STALL_RATIO
    return is_stalled and fill > thresholds.NEAR_LIMIT_RATIO
