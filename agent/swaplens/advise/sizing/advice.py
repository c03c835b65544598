"""From a container's history to its request and limit."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.checks import LEAST_LIMIT_RATIO
from swaplens.advise.history.usage import Usage
from swaplens.advise.spec import (
    MIB,
    Container,
    Node,
    Resource,
    Workload,
    gpu_count,
    quantity,
    whole_mebibytes,
)
from swaplens.model.thresholds import HIGH_SWAP_RATIO
from swaplens.text import size

Profile = Literal["balanced", "latency", "training"]

LEAST_REQUEST = 16 * MIB
USUAL_LIMIT_RATIO = 1.5  # The top of the band that starts at LEAST_LIMIT_RATIO.

AFTER_KILL = 1.5
CEILING_MARGIN = 1.05
IN_RAM_MARGIN = 1.2
TOO_SHORT_TO_LOWER = 3600


class Policy(Struct, frozen=True):
    profile: Profile = "balanced"
    window: float = 48 * 3600
    startup_peak: int | None = None  # Given by the user.


class Alternative(Struct, frozen=True):
    """More swap on the node, in place of a higher limit."""

    node_swap_bytes: int
    limit_bytes: int


class Advice(Struct, frozen=True):
    request_bytes: int
    limit_bytes: int
    swap_entitlement_bytes: int
    planned_peak_bytes: int
    limit_reason: str
    instead: Alternative | None = None
    notes: tuple[str, ...] = ()

    @property
    def memory(self) -> Resource:
        return Resource(self.request_bytes, self.limit_bytes)


class _Floor(NamedTuple):
    """Something that the limit may not be under."""

    bytes: float
    reason: str


def advise(
    workload: Workload, container: Container, usage: Usage, node: Node, policy: Policy
) -> Advice | None:
    """None where neither a sample nor a kill says what the container needs."""
    peak = _planned_peak(workload, container, usage, node)
    if peak is None:
        return None
    floors = _floors(container, usage, policy)
    if policy.profile == "latency":
        floor = max(*floors, _Floor(max(peak * IN_RAM_MARGIN, LEAST_REQUEST), "the peak plus 20%"))
        both = whole_mebibytes(floor.bytes)
        advice = Advice(both, both, 0, peak, floor.reason)
    else:
        steady = (container.memory.request or 0) if usage.p95 is None else usage.p95
        request = whole_mebibytes(max(steady, LEAST_REQUEST))
        floors += _profile_floors(policy.profile, request, peak, usage)
        advice = _with_swap(workload, node, request, peak, max(floors))
    return replace(advice, notes=_notes(workload, container, usage, advice, node))


def _with_swap(workload: Workload, node: Node, request: int, peak: int, floor: _Floor) -> Advice:
    """Raises the limit from `floor` until the entitlement is twice the burst above it."""
    # A request under its limit makes a pod Burstable, unless pod-level resources decide.
    if workload.pod_memory == Resource():
        workload = replace(workload, qos="Burstable")
    earned = workload.entitlement(Resource(request), node).bytes
    usual = whole_mebibytes(max(request * USUAL_LIMIT_RATIO, floor.bytes))
    floor = max(
        floor,
        _Floor(peak - earned * HIGH_SWAP_RATIO, "the peak less half of the entitlement"),
        _Floor(peak * CEILING_MARGIN - earned, "the peak plus 5%, less any entitlement"),
    )
    instead = None
    if floor.bytes > usual and workload.qos == "Burstable" and not workload.critical:
        needed = whole_mebibytes(
            max((peak - usual) / HIGH_SWAP_RATIO, peak * CEILING_MARGIN - usual)
        )
        instead = Alternative(whole_mebibytes(needed / request * node.memory + 1), usual)
    return Advice(request, whole_mebibytes(floor.bytes), earned, peak, floor.reason, instead)


def _planned_peak(workload: Workload, container: Container, usage: Usage, node: Node) -> int | None:
    """A kill cuts the record short: the true peak is above both it and the ceiling that was hit."""
    kills = usage.kills
    if not kills.count:
        return usage.peak
    ceiling = kills.ceiling
    if ceiling is None and not kills.by_node and (limit := workload.limit_of(container)):
        ceiling = limit + workload.entitlement(container.memory, node).bytes
    known = max(usage.peak or 0, ceiling or 0)
    return math.ceil(known * AFTER_KILL) or None


def _floors(container: Container, usage: Usage, policy: Policy) -> list[_Floor]:
    startup = max(usage.startup_peak or 0, policy.startup_peak or 0)
    floors = [
        _Floor(startup, "the start-up peak"),
        _Floor(container.server.least_limit, "what vLLM pins"),
    ]
    today = container.memory.limit or 0
    if usage.observed < min(TOO_SHORT_TO_LOWER, policy.window / 2):
        floors.append(_Floor(today, "kept, as there is too little history to lower it"))
    elif not startup and (usage.vram or gpu_count(container.gpus)):
        floors.append(_Floor(today, "kept, as no model load was seen"))
    return floors


def _profile_floors(profile: Profile, request: int, peak: int, usage: Usage) -> list[_Floor]:
    floors = [_Floor(request * LEAST_LIMIT_RATIO, "30% above the request")]
    if profile == "training":
        # A checkpoint is a second copy of the state, often pinned, and maybe not in the window.
        floors.append(_Floor(2 * request, "twice the request, for a checkpoint"))
    if profile == "training" or usage.kills.swap_unused:
        floors.append(_Floor(peak * IN_RAM_MARGIN, "the peak plus 20%, as it may not swap"))
    return floors


def _notes(
    workload: Workload, container: Container, usage: Usage, advice: Advice, node: Node
) -> tuple[str, ...]:
    notes, memory = [], advice.memory
    if usage.kills.count:
        notes.append(f"After the kill, the peak is taken to be {size(advice.planned_peak_bytes)}.")
    if instead := advice.instead:
        behavior = "" if node.kubelet_swaps else " and LimitedSwap on the kubelet"
        notes.append(
            f"With {size(instead.node_swap_bytes)} of swap on the node{behavior}, "
            f"a limit of {quantity(instead.limit_bytes)} would do instead."
        )
    if memory.request != container.memory.request:
        notes.append("Changing the request restarts the container.")
    if workload.qos == "Guaranteed" and memory.request != memory.limit:
        notes.append("A request under the limit ends Guaranteed QoS; --profile latency keeps it.")
    return tuple(notes)
