"""The PromQL that reduces each container's history to a few numbers, on the server."""

import json
import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

CONTAINER = "namespace, pod, container"
NODE = "node, instance"
LOOKBACK = 300  # How long Prometheus keeps a sample current.
PEAK_MEMORY = 180  # The 2 min that a peak gauge remembers, and a scrape interval.
DEMAND = "demand_peak_bytes"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def each_container(expression: str) -> str:
    """Drops target labels, which merges Prometheus replicas and restarted agents."""
    return f"max by ({CONTAINER}) ({expression})"


class Scope(Struct, frozen=True):
    """Some containers over a window. Each query gives a row for each of them.

    A pod has one revision for life, so its samples are normally read as they lie. A StatefulSet
    reuses its pods' names, and `by_revision` then asks at each step whose the sample is. That
    join is too slow to do for everything.
    """

    window: int
    matchers: tuple[str, ...] = ()  # For every metric.
    container_matchers: tuple[str, ...] = ()
    by_revision: bool = False

    @property
    def coarse_step(self) -> int:
        """A multiple of the fine step, and never so long that a lingering pod is missed."""
        return self.fine_step * 5

    @property
    def fine_step(self) -> int:
        """Half of the 2 min that a peak gauge remembers, or less in a short window."""
        return max(2, min(60, self.window // 2880))

    def of_pods(self, names: Iterable[str]) -> "Scope":
        # re.escape would also escape "-", and Prometheus then no longer sees a set of names.
        pattern = "|".join(
            re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", n) for n in sorted(set(names))
        )
        matchers = (*self.container_matchers, f"pod=~{literal(pattern)}")
        return replace(self, container_matchers=matchers, by_revision=True)

    def other(self, metric: str, *matchers: str) -> str:
        return f"swaplens_{metric}{{{', '.join((*matchers, *self.matchers))}}}"

    def series(self, metric: str, *matchers: str) -> str:
        return self.other(f"container_{metric}", *matchers, *self.container_matchers)

    def over_steps(self, function: str, expression: str, step: int = 0, first: str = "") -> str:
        """`function`_over_time of an expression, with `first` as its leading argument."""
        if self.by_revision:
            info = f"max by ({CONTAINER}, revision) ({self.series('info')})"
            expression = f"{info} * on ({CONTAINER}) group_left () {each_container(expression)}"
        steps = f"({expression})[{self.window}s:{step or self.fine_step}s]"
        return f"max by ({CONTAINER}, revision) ({function}_over_time({first}{steps}))"

    def over_samples(self, function: str, series: str, first: str = "") -> str:
        if self.by_revision:
            return self.over_steps(function, series, first=first)
        return each_container(f"{function}_over_time({first}{series}[{self.window}s])")

    def seen(self, function: str) -> str:
        """When each container was first (min) or last (max) listed, with all that names it."""
        times = f"({self.series('info')} * time())[{self.window}s:{self.coarse_step}s]"
        labels = f"{CONTAINER}, workload_kind, workload, revision, qos, {NODE}, exported_pod"
        return f"{function} by ({labels}) ({function}_over_time({times}))"

    def observed(self) -> str:
        step = self.coarse_step
        return f"{self.over_steps('count', self.series(DEMAND), step)} * {step}"

    def startup_peak(self, startup: int) -> str:
        """Demand soon after the series began, or after a restart reset the kernel's counters."""
        demand, step = self.series(DEMAND), self.coarse_step
        recent = demand
        if not self.by_revision:  # There it would reach back into the revision before.
            recent = f"max_over_time({demand}[{step}s])"
        reach = startup + step
        earlier = each_container(f"last_over_time({demand}[{LOOKBACK}s] offset {reach}s)")
        restarted = f"resets({self.series('major_faults_total')}[{reach}s]) > 0"
        if self.by_revision:
            restarted += f" or {self._new_revision(reach)}"
            step = self.fine_step
        running = f"{earlier} unless on ({CONTAINER}) ({restarted})"
        return self.over_steps("max", f"{recent} unless on ({CONTAINER}) ({running})", step)

    def new_kills(self) -> str:
        """KillsSeen at each step. `increase` would miss a counter that first appears above 0."""
        now = each_container(self.series("oom_kills_total"))
        step = self.fine_step
        before = f"last_over_time(({now})[1h:{step}s] offset {step}s)"
        return f"((({now} - {before} >= 0) or {now}) > 0)"

    def ceiling_at_kills(self) -> str:
        limit = each_container(f"{self.series('memory_limit_bytes')} < Inf")
        swap = each_container(f"{self.series('swap_limit_bytes')} < Inf")
        ceiling, step = f"({limit} + {swap} or {limit})", self.fine_step
        # A container has no limit series while it waits to restart.
        known = f"last_over_time({ceiling}[1h:{step}s])"
        return self.over_steps("max", f"{known} and {self.new_kills()}")

    def gpu_total(self) -> str:
        return self._on_gpus("min", self._gpu("total"))

    def gpu_free(self) -> str:
        """The least VRAM free. A GPU's peak may be a predecessor's, so it counts only later."""
        step, held = self.coarse_step, self._held()
        reach = step + PEAK_MEMORY
        settled = f"{held} and {self._held(f' offset {reach}s')}"
        if self.by_revision:
            settled += f" unless on ({CONTAINER}) {self._new_revision(reach)}"
        total = self._gpu("total")
        usable = f"{total} - {self._gpu('reserved')} or {total}"
        peak = f"max by (gpu_uuid) (max_over_time({self.other('gpu_memory_peak_bytes')}[{step}s]))"
        taken = f"{_of_gpu(settled, peak)} or {_of_gpu(held, self._gpu('used'))}"
        free = f"-({taken}) + on (gpu_uuid) group_left () ({usable})"
        return self.over_steps("min", f"min by ({CONTAINER}) ({free})", step)

    def gpu_holders(self) -> str:
        """Containers on the same GPU. Over 1 GiB that is tied to none counts as one more."""
        everyone = f"max by ({CONTAINER}, gpu_uuid) ({self.other('container_gpu_memory_bytes')})"
        holders = f"count by (gpu_uuid) ({everyone} or {self._gpu('unattributed')} > 2^30)"
        return self._on_gpus("max", holders)

    def _new_revision(self, within: int) -> str:
        return f"({self.series('info')} unless {self.series('info')} offset {within}s)"

    def _held(self, offset: str = "") -> str:
        return f"max by ({CONTAINER}, gpu_uuid) ({self.series('gpu_memory_bytes')}{offset})"

    def _gpu(self, metric: str) -> str:
        return f"max by (gpu_uuid) ({self.other(f'gpu_memory_{metric}_bytes')})"

    def _on_gpus(self, function: str, per_gpu: str) -> str:
        """A value of each GPU while the container held it, folded over its GPUs and over time."""
        folded = f"{function} by ({CONTAINER}) ({_of_gpu(self._held(), per_gpu)})"
        return self.over_steps(function, folded, self.coarse_step)


def _of_gpu(holders: str, per_gpu: str) -> str:
    """Gives each holder of a GPU that GPU's value."""
    return f"(({holders}) * 0 + on (gpu_uuid) group_left () ({per_gpu}))"
