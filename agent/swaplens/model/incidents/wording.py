"""An episode as an incident: its figures, what happened, and which lever to move."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from swaplens.model.identity.members import Member
from swaplens.model.incidents.episode import Episode
from swaplens.model.incidents.schema import Culprit, MemoryIncident, VolumeDetails, clock_time
from swaplens.model.oom.incident import to_limit
from swaplens.model.remedy import mending_limit, need_when_starved
from swaplens.text import size


class Circumstances(NamedTuple):
    pod_limit: float | None
    node_memory: int | None
    mapped_files: int | None
    culprits: Sequence[Culprit]


def episode_id(episode: Episode, member: Member) -> str:
    start = episode.first.at.wall
    return f"{episode.cause}-{member.pod.uid[:8]}-{member.spec.name}-{start:.0f}"


def episode_incident(episode: Episode, member: Member, around: Circumstances) -> MemoryIncident:
    change, reading, first = episode.change, episode.last.reading, episode.first.at
    last_seen = clock_time(first.wall + change.seconds)  # The wall clock may have been set since.
    is_pressed = episode.cause == "node_pressure"
    if episode.level and member.pod.has_spec and member.spec.limit is None:
        # The kubelet copies the pod's limit to a container that has none.
        episode = structs.replace(episode, level="pod")
    limit = around.pod_limit if episode.level == "pod" else reading.limit
    suggested = None
    if is_pressed:
        advice = _pressure_advice(member, around.culprits)
    elif episode.cause == "throttled":
        advice = (
            "Raise its memory request and limit, from which the kubelet's MemoryQoS derives"
            " memory.high, or raise the kubelet's memoryThrottlingFactor."
        )
    else:
        suggested, advice = _limit_advice(episode, limit, around)
    return MemoryIncident(
        id=episode_id(episode, member),
        cause=episode.cause,
        time=clock_time(first.wall),
        end=last_seen if episode.ending else None,
        ending=episode.ending,
        last_seen=last_seen,
        pod_uid=member.pod.uid,
        container=member.spec.name,
        culprits=tuple(around.culprits) if is_pressed else (),
        culprits_sought=is_pressed,
        advice=advice,
        summary=_summary(episode, limit),
        boundary="node" if is_pressed else episode.level,
        limit_bytes=to_limit(limit),
        suggested_limit_bytes=suggested if episode.level == "container" else None,
        demand_bytes=reading.demand,
        mapped_bytes=reading.stat.mapped,
        swap_read_bytes=change.swap_read,
        file_read_bytes=change.file_read,
        stall_seconds=None if change.stall is None else round(change.stall, 3),
        io_stall_seconds=None if change.io_stall is None else round(change.io_stall, 3),
    )


def _summary(episode: Episode, limit: float | None) -> str:
    change = episode.change
    if episode.cause == "throttled":
        share = f" for {change.stall / change.seconds:.0%} of the time" if change.stall else ""
        return f"The kernel held it back at memory.high{share}."
    swap, files = change.swap_read or 0, change.file_read or 0
    is_swap = swap >= files if episode.cause == "node_pressure" else episode.cause == "swap_thrash"
    rate = size((swap if is_swap else files) / change.seconds)
    read = f"{rate}/s back from swap" if is_swap else f"{rate}/s of its files again"
    if episode.cause == "node_pressure":
        return f"Under its own limit, it read {read} because the node ran short of memory."
    whose = "its pod's" if episode.level == "pod" else "its"
    return f"At {whose} memory limit{f' of {size(limit)}' if limit else ''}, it read {read}."


def _limit_advice(
    episode: Episode, limit: float | None, around: Circumstances
) -> tuple[int | None, str]:
    lever = "the pod's memory limit" if episode.level == "pod" else "its memory limit"
    if not limit or math.isinf(limit):
        return None, f"Raise {lever}."
    reading, node_memory = episode.last.reading, around.node_memory
    need = reading.need
    if episode.cause == "file_thrash":
        need = need_when_starved(
            demand=reading.demand or 0,
            mapped_files=around.mapped_files,
            limit=int(limit),
            node_memory=node_memory or 0,
        )
    wanted = mending_limit(need=None if episode.level == "pod" else need, limit=int(limit))
    if node_memory and wanted > node_memory:
        return None, f"It may need {size(wanted)}, more than this node has: move it or shrink it."
    return wanted, f"Raise {lever} to {size(wanted)}, so that what it works on fits in RAM."


def _pressure_advice(member: Member, culprits: Sequence[Culprit]) -> str:
    if not culprits:
        return (
            "No one stands out, so the node is too full as a whole: raise requests to what pods"
            " use, or move some away; a higher limit would not help."
        )
    first = culprits[0]
    if (first.namespace, first.pod) == member.key[:2]:
        return (
            f"It took the node's memory itself: request the {size(first.usage_bytes)} that it"
            " uses, so that it gets a node with room."
        )
    if first.unit:
        lever = f"Cap the service {first.unit}, or reserve memory for it in the kubelet"
    elif first.over_request_bytes == 0:
        lever = f"{first.subject} grew within its request, so reserve more memory for the system"
    else:
        lever = f"Limit {first.subject}, or have it request the {size(first.usage_bytes)} it uses"
    return f"{lever}; a higher limit here would not help."


def volume_wording(volume: VolumeDetails, *, is_default: bool) -> tuple[str, str]:
    """The summary and the advice."""
    name = volume.name if is_default else f"The memory-backed volume {volume.name}"
    if volume.bound == "memory_limit":
        return (
            f"{name} holds {size(volume.used_bytes)}, which counts against a memory limit that is"
            " nearly reached, and outlives an OOM kill.",
            "Delete files from it, or raise the memory limit by what it must hold.",
        )
    lever = (
        "Mount an emptyDir with `medium: Memory` and a larger sizeLimit at /dev/shm"
        if is_default
        else "Delete files from it, or raise its sizeLimit"
    )
    return (
        f"{name} holds {size(volume.used_bytes)} of its {size(volume.size_bytes)}; once it is"
        " full, writes fail or end in a bus error.",
        f"{lever}, and leave room for it in the memory limit.",
    )
