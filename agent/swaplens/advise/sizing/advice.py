"""From a container's history to its request and limit."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from swaplens.advise.checks import LEAST_LIMIT_RATIO
from swaplens.advise.history.revisions import ContainerHistory
from swaplens.advise.history.usage import Usage, trouble
from swaplens.advise.sizing.need import Need, need_of
from swaplens.advise.sizing.policy import Policy, tolerates_limit, why_keep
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
from swaplens.model.remedy import resize_command
from swaplens.model.thresholds import HIGH_SWAP_RATIO
from swaplens.text import size

LEAST_REQUEST = 16 * MIB
USUAL_LIMIT_RATIO = 1.5  # The top of the band that starts at LEAST_LIMIT_RATIO.

CEILING_MARGIN = 1.05
LOWERING_MARGIN = 1.1
IN_RAM_MARGIN = 1.2


class Alternative(Struct, frozen=True):
    """More swap on the node, in place of a higher limit."""

    node_swap_bytes: int
    limit_bytes: int


class Advice(Struct, frozen=True):
    request_bytes: int
    limit_bytes: int | None  # None where it has none, and nothing says what would be safe.
    swap_entitlement_bytes: int
    ceiling_bytes: int | None
    planned_peak_bytes: int
    limit_reason: str
    instead: Alternative | None = None
    notes: tuple[str, ...] = ()
    resize_commands: tuple[str, ...] = ()  # One for each running pod that a higher limit mends.

    @property
    def memory(self) -> Resource:
        return Resource(self.request_bytes, self.limit_bytes)


class _Floor(NamedTuple):
    """Something that the limit may not be under."""

    bytes: float
    reason: str


_height = attrgetter("bytes")  # Of equal floors, the first gives the reason.


def usable_swap(workload: Workload, memory: Resource, node: Node) -> int:
    """Under vm.swappiness=0, reclaim at a limit never swaps."""
    return 0 if node.swappiness == 0 else workload.entitlement(memory, node).bytes


def _over_swap(peak: int, swap: int) -> _Floor:
    """A burst takes at most half of the swap, and stays clear of the ceiling."""
    return max(
        _Floor(peak - swap * HIGH_SWAP_RATIO, "the peak less half of its swap"),
        _Floor(peak * CEILING_MARGIN - swap, "the peak plus 5%, less any swap"),
    )


def advise(
    workload: Workload, container: Container, history: ContainerHistory, node: Node, policy: Policy
) -> Advice | None:
    """None where neither a sample nor a kill says what the container needs."""
    return _Sizing(workload, container, history, node, policy).advice()


class _Sizing:
    def __init__(
        self,
        workload: Workload,
        container: Container,
        history: ContainerHistory,
        node: Node,
        policy: Policy,
    ) -> None:
        self.workload, self.container, self.history = workload, container, history
        self.node, self.policy, self.usage = node, policy, history.usage
        # Today's sizes.
        self.request = container.memory.request or 0
        self.limit = workload.limit_of(container) or math.inf
        self.ceiling = self.limit + usable_swap(workload, container.memory, node)

        self.need = self._planned_need()
        # Only a burst that was seen shows how much of it can swap.
        burst_seen = self.need.startup > self.need.after_start * CEILING_MARGIN
        self.swaps_start = policy.profile == "dense" and burst_seen
        self.kept = why_keep(history, policy)
        self.peak = max(self.need.peak, policy.startup_peak or 0)
        # The most that it, or a revision that speaks for it, may have needed. This can count
        # page cache, so it holds a limit up but never raises one.
        self.bound = max(usage.need_max or 0 for usage in (self.usage, *history.witnesses))

    def advice(self) -> Advice | None:
        if not self.need.peak:
            return None
        in_swap = self.request and self.limit < self.peak <= self.ceiling / CEILING_MARGIN
        unharmed = tolerates_limit(self.usage, self.limit) and not self.need.must_fit
        if in_swap and unharmed and self.policy.profile in ("balanced", "dense"):
            swap, reason = int(self.ceiling - self.limit), "kept, as swap did not slow it"
            limit = self.container.memory.limit
            return Advice(self.request, limit, swap, int(self.ceiling), self.peak, reason)
        before = max((self._need(usage).steady for usage in self.history.witnesses), default=0)
        before = max(before, self.need.steady + int(min(self.container.preloaded, self.request)))
        held = self.request if self.kept else min(self.request, whole_mebibytes(before))
        advice = self._sized(max(whole_mebibytes(max(self.need.steady, LEAST_REQUEST)), held))
        if (
            least := self.container.allowed.least_request(advice.limit_bytes)
        ) > advice.request_bytes:
            advice = self._sized(least)
        return replace(
            advice, notes=tuple(self._notes(advice)), resize_commands=self._resize(advice)
        )

    def _sized(self, request: int) -> Advice:
        floor = max(self._floors(), key=_height)
        if self.policy.profile == "latency" and math.isfinite(floor.bytes):
            in_ram = _Floor(self.peak * IN_RAM_MARGIN, "the peak plus 20%")
            floor = max(floor, in_ram, _Floor(request, "the request"))
            both = self._rounded(floor) or request
            advice = Advice(both, both, 0, both, self.peak, floor.reason)
        elif request == self.limit >= max(floor.bytes, self.peak * CEILING_MARGIN):
            # It opted out of swap, and nothing says that it needs more.
            advice = Advice(request, request, 0, request, self.peak, floor.reason)
        else:
            advice = self._with_swap(request, floor)
        return advice

    def _planned_need(self) -> Need:
        """Its own need, and what its own history cannot have shown."""
        need, usage, server = self._need(self.usage), self.usage, self.container.server
        if usage.kills.count or usage.swap_ins.limit or usage.refaults.limit:
            # Its limit cut its need short. A revision that was well shows what that may be.
            for well in (before for before in self.history.witnesses if not trouble(before)):
                known = self._need(well)
                peak = max(need.peak, known.peak, well.need_max or 0)
                need = need._replace(steady=max(need.steady, known.steady), peak=peak)
        if 0 < need.peak < (pinned := sum(b.bytes for b in server.buffers if b.pinned)):
            # The spec has buffers that the server did not have when it ran.
            need = need._replace(
                steady=need.steady + pinned, peak=need.peak + server.pinned, must_fit=True
            )
        return need

    def _need(self, usage: Usage) -> Need:
        ceiling = int(self.ceiling) if math.isfinite(self.ceiling) else None
        return need_of(usage, ceiling=ceiling, node_memory=self.node.memory)

    def _rounded(self, floor: _Floor) -> int | None:
        if math.isinf(floor.bytes):
            return None
        return int(self.limit) if floor.bytes == self.limit else whole_mebibytes(floor.bytes)

    def _floors(self) -> Iterator[_Floor]:
        need, usage, profile = self.need, self.usage, self.policy.profile
        yield _Floor(self.container.server.least_limit, "what the server pins")
        yield _Floor(need.mending_limit, "above the limit at which it thrashed")
        if self.kept:
            yield _Floor(self.limit, f"kept, as {self.kept}")
        if profile == "training" or need.must_fit:
            yield _Floor(self.peak * IN_RAM_MARGIN, "the peak plus 20%, all of it in RAM")
        if growing := sum(b.bytes for b in self.container.server.buffers if not b.pinned):
            yield self._no_lower(need.steady + growing, "its need once the server's cache is full")
        if preloaded := self.container.preloaded:
            whole = max(self.bound, self.peak) + preloaded
            yield self._no_lower(whole, "its need and what init containers leave in memory")
        on_gpu = usage.vram or gpu_count(self.container.gpus)  # It reads its weights only once.
        if self.swaps_start:
            # Shared memory and a server's buffers may be pinned, and pinned pages cannot swap.
            pinned = max(usage.shmem or 0, self.container.server.pinned)
            pinned += 2 * (usage.locked or 0)
            later = max(self._need(u).after_start for u in (usage, *self.history.witnesses))
            # Nor can files, which it may want again.
            files = 0 if on_gpu else (usage.mapped_peak or 0) - (usage.mapped or 0)
            held = min(self.bound, later + pinned + max(files, 0))
            yield self._no_lower(held, "what it needs in RAM")
            return
        yield _Floor(max(need.startup, self.policy.startup_peak or 0), "the start-up peak")
        whose = "it" if self.bound == usage.need_max else "an earlier revision"
        yield self._no_lower(self.bound, f"the most that {whose} has needed")
        # Nothing tells cache that is read again from cache that is not, short of taking it away.
        if (usage.resident or 0) > self.peak and (profile == "training" or not on_gpu):
            cache = self._no_lower(usage.resident or 0, "its RAM with page cache")
            yield min(cache, _Floor(self.request, cache.reason)) if profile == "latency" else cache

    def _no_lower(self, needed: float, what: str) -> _Floor:
        """A floor that holds today's limit up, but never raises it."""
        if needed * LOWERING_MARGIN > self.limit:
            return _Floor(self.limit, f"kept, for {what}")
        return _Floor(needed * LOWERING_MARGIN, f"10% above {what}")

    def _with_swap(self, request: int, floor: _Floor) -> Advice:
        """Raises the limit from `floor` until the swap is enough for the burst above it."""
        workload, node, peak = self.workload, self.node, self.peak
        # A request under its limit makes a pod Burstable, unless pod-level resources decide.
        if workload.pod_memory == Resource():
            workload = replace(workload, qos="Burstable")
        swap = usable_swap(workload, Resource(request), node)
        floor = max(floor, _Floor(request * LEAST_LIMIT_RATIO, "30% above the request"))
        if self.policy.profile == "training":
            # A checkpoint is a second copy of the state, often pinned, and maybe not in the window.
            floor = max(floor, _Floor(2 * request, "twice the request, for a checkpoint"))
        usual = max(request * USUAL_LIMIT_RATIO, floor.bytes)
        floor = max(
            floor,
            _over_swap(peak, swap),
            min(
                _over_swap(self.bound, swap), _Floor(self.limit, "kept, for the most it has needed")
            ),
            # A lower request has less swap, and the limit must make up for what was in use.
            _Floor(min(self.bound, self.ceiling) - swap, "the most it has needed, less its swap"),
            key=_height,
        )
        limit, instead = self._rounded(floor), None
        if limit == self.limit and not self.container.memory.limit:
            limit = None  # Its pod's limit stays the only one.
        may_swap = workload.qos == "Burstable" and not workload.critical and node.swappiness != 0
        if may_swap and floor.bytes > usual:
            lower = whole_mebibytes(usual)
            most = max(peak, self.bound)
            needed = max((most - lower) / HIGH_SWAP_RATIO, most * CEILING_MARGIN - lower)
            node_swap = whole_mebibytes(whole_mebibytes(needed) / request * node.memory)
            if limit and lower < limit and node_swap <= node.memory:
                instead = Alternative(node_swap, lower)
        entitlement = workload.entitlement(Resource(request), node).bytes
        return Advice(
            request, limit, entitlement, limit and limit + swap, peak, floor.reason, instead
        )

    def _resize(self, advice: Advice) -> tuple[str, ...]:
        usage, limit = self.usage, advice.limit_bytes
        at_limit = self.need.mending_limit or (usage.kills.count and not usage.kills.by_node)
        if not (at_limit and limit and limit > self.limit) or self.workload.pod_memory.limit:
            return ()
        return tuple(
            resize_command(
                namespace=run.workload.namespace,
                pod=run.pod,
                container=run.container,
                limit=limit,
                guaranteed=run.qos == "Guaranteed",
                sidecar=self.container.role == "sidecar",
            )
            for run in self.history.running
            if run.memory.limit and run.memory.limit < limit
        )

    def _notes(self, advice: Advice) -> Iterator[str]:
        memory = advice.memory
        if self.usage.kills.count:
            yield f"After the kill, the peak is taken to be {size(advice.planned_peak_bytes)}."
        burst = max(self.peak, self.bound) - (memory.limit or math.inf)
        if self.policy.profile == "dense" and not self.swaps_start:
            yield "No start-up burst is in the window, so none is moved to swap."
        elif self.swaps_start and burst > 0:
            yield f"About {size(burst)} goes to swap at its peak."
        if instead := advice.instead:
            behavior = "" if self.node.kubelet_swaps else " and LimitedSwap on the kubelet"
            yield (
                f"With {size(instead.node_swap_bytes)} of swap on the node{behavior}, "
                f"swap would take the peak above {quantity(instead.limit_bytes)}."
            )
        if memory.request != self.request:
            yield "Changing the request restarts the container."
        if self.workload.qos == "Guaranteed" and memory.request != memory.limit:
            yield "A request under the limit ends Guaranteed QoS; --profile latency keeps it."
