"""The PromQL that reduces each container's history to a few numbers, on the server.

Each table holds the queries that are asked of the same containers, by the name of their figure.
"""

from collections.abc import Callable, Mapping
from functools import partial

from swaplens.advise.history.scope import LOOKBACK, NODE, Scope
from swaplens.advise.history.usage import PERCENTILE
from swaplens.model.recorder import PEAK_SECONDS
from swaplens.model.thresholds import (
    HIGH_SWAP_BYTES,
    NEAR_LIMIT_RATIO,
    SLOWED_FACTOR,
    STALL_RATIO,
    THRASH_BYTES_PER_SECOND,
)

Query = Callable[[Scope], str]

DEMAND, MAPPED, LIMIT = "demand_peak_bytes", "memory_mapped_bytes", "memory_limit_bytes"
_REFAULTS, _SWAP_INS = "file_refault_bytes_total", "swap_in_bytes_total"
_QUANTILE = f"{PERCENTILE}, "
_BY_NODE = '"node|allocatable"'
_RATE_SECONDS = 120  # As in the alerts.


def _highest(metric: str, *matchers: str) -> Query:
    return lambda s: s.over_samples("max", s.series(metric, *matchers))


def _usual(metric: str) -> Query:
    return lambda s: s.over_samples("quantile", s.series(metric), _QUANTILE)


def _last(metric: str) -> Query:
    return lambda s: s.each_container(f"last_over_time({s.series(metric)}[{s.window}s])")


def _of_pod(function: str, metric: str) -> Query:
    return lambda s: f"max by ({s.pod}) ({function}_over_time({s.of_pods(metric)}[{s.window}s]))"


def _samples(s: Scope) -> str:
    """By revision it counts fine steps, not samples."""
    if s.by_revision:
        return s.over_steps("count", s.series(DEMAND))
    return f"sum by ({s.container}) (count_over_time({s.series(DEMAND)}[{s.window}s]))"


def _new_revision(s: Scope, within: int) -> str:
    return f"({s.series('info')} unless {s.series('info')} offset {within}s)"


def _past_start(s: Scope) -> str:
    """Containers whose peak gauge has forgotten their start. A restart resets the counters."""
    reach = s.startup + PEAK_SECONDS + s.coarse_step
    earlier = s.each_container(f"last_over_time({s.series(DEMAND)}[{LOOKBACK}s] offset {reach}s)")
    restarted = f"resets({s.series('major_faults_total')}[{reach}s]) > 0"
    if s.by_revision:
        restarted += f" or {_new_revision(s, reach)}"
    return f"({earlier} unless on ({s.container}) ({restarted}))"


def _peak(s: Scope, *, at_start: bool) -> str:
    """The highest demand during starts, or outside them."""
    demand, step = s.series(DEMAND), s.fine_step
    if not s.by_revision:  # There it would reach back into the revision before.
        step = s.coarse_step
        demand = f"max_over_time({demand}[{step}s])"
    join = "unless" if at_start else "and"
    return s.over_steps("max", f"{demand} {join} on ({s.container}) {_past_start(s)}", step)


def _steady(s: Scope, metric: str, function: str, first: str = "") -> str:
    outside_starts = f"{s.series(metric)} and on ({s.container}) {_past_start(s)}"
    return s.over_steps(function, outside_starts, s.coarse_step, first)


def _recent(s: Scope, metric: str, *matchers: str) -> str:
    return f"{s.series(metric, *matchers)}[{max(_RATE_SECONDS, s.coarse_step)}s]"


def _read_again(s: Scope, counter: str) -> str:
    rate = s.each_container(f"rate({_recent(s, counter)}) > {THRASH_BYTES_PER_SECOND}")
    if s.by_revision:  # A rate would reach back into the revision before.
        return f"({rate} unless on ({s.container}) {_new_revision(s, LOOKBACK)})"
    return rate


def _fastest(counter: str) -> Query:
    return lambda s: s.over_steps("max", _read_again(s, counter), s.coarse_step)


def _served(s: Scope, record: str) -> str:
    """A figure of the pod's inference server, from the chart's recording rules."""
    return f"max by ({s.pod}) ({s.of_servers(f'pod:swaplens_inference_{record}')})"


def _served_during(s: Scope, record: str, containers: str) -> str:
    """Its 95th percentile while these containers have a value."""
    joined = f"{s.each_container(containers)} * 0 + on ({s.pod}) group_left () {_served(s, record)}"
    return s.over_steps("quantile", joined, s.coarse_step, _QUANTILE)


def _thrashing(s: Scope, counter: str) -> str:
    """A server's own latency decides. Without it the stall does, and without PSI the rate."""
    memory = _recent(s, "memory_stall_seconds_total", 'kind="some"')
    io = _recent(s, "io_stall_seconds_total")
    calm = f"rate({memory}) <= {STALL_RATIO} unless on ({s.container}) rate({io}) > {STALL_RATIO}"
    reading, slowdown = _read_again(s, counter), _served(s, "slowdown:ratio")
    slowed = f"{reading} and on ({s.pod}) {slowdown} >= {SLOWED_FACTOR}"
    stalled = f"{reading} unless on ({s.container}) ({calm}) unless on ({s.pod}) {slowdown}"
    return f"(({slowed}) or ({stalled}))"


def _stalled(s: Scope, counter: str) -> str:
    return s.over_steps("max", _thrashing(s, counter), s.coarse_step)


def _thrashed_under(s: Scope, counter: str) -> str:
    """The limit that it had reached at the time, which may since have been raised in place."""
    limit = s.each_container(f"min_over_time({_recent(s, LIMIT)})")
    usage = s.each_container(f"max_over_time({_recent(s, 'memory_usage_bytes')})")
    reached = f"({limit} < {usage} / {NEAR_LIMIT_RATIO}) and {_thrashing(s, counter)}"
    return s.over_steps("max", reached, s.coarse_step)


def _new_kills(s: Scope) -> str:
    """Kills at each step. `increase` would miss a counter that first appears above 0."""
    now, step = s.each_container(s.series("oom_kills_total")), s.fine_step
    before = f"last_over_time(({now})[1h:{step}s] offset {step}s)"
    return f"((({now} - {before} >= 0) or {now}) > 0)"


def _at_kills(s: Scope, metric: str) -> str:
    # A container has no such series while it waits to restart.
    finite = s.each_container(f"{s.series(metric)} < Inf")
    return s.over_steps("max", f"last_over_time({finite}[1h:{s.fine_step}s]) and {_new_kills(s)}")


def _verdict(*matchers: str) -> Query:
    return lambda s: s.over_steps("count", s.series("last_oom_timestamp_seconds", *matchers))


def current(s: Scope, metric: str) -> str:
    """Its value now. An agent whose last scrape failed is taken at its last word."""
    series, agents = s.series(metric), s.selector("node_memory_total_bytes")
    missed = f"last_over_time({series}[{LOOKBACK}s]) unless on ({NODE}) {agents}"
    return f"{s.each_container(series)} or {s.each_container(missed)}"


def gpus_held(s: Scope) -> str:
    held = f"max_over_time({s.series('gpu_memory_bytes')}[{s.window}s])"
    return f"max by ({s.container}, gpu_uuid) ({held})"


def _held(s: Scope, offset: str = "") -> str:
    return f"max by ({s.container}, gpu_uuid) ({s.series('gpu_memory_bytes')}{offset})"


def _gpu(s: Scope, metric: str) -> str:
    return f"max by (gpu_uuid) ({s.of_gpus(f'gpu_memory_{metric}_bytes')})"


def _of_gpu(holders: str, per_gpu: str) -> str:
    """Gives each holder of a GPU that GPU's value."""
    return f"(({holders}) * 0 + on (gpu_uuid) group_left () ({per_gpu}))"


def _on_gpus(s: Scope, function: str, per_gpu: str) -> str:
    """A value of each GPU while the container held it, folded over its GPUs and over time."""
    folded = f"{function} by ({s.container}) ({_of_gpu(_held(s), per_gpu)})"
    return s.over_steps(function, folded, s.coarse_step)


def _gpu_free(s: Scope) -> str:
    """The least VRAM free. A GPU's peak may be a predecessor's, so it counts only later."""
    step, held = s.coarse_step, _held(s)
    reach = step + PEAK_SECONDS + 60  # And a scrape interval.
    settled = f"{held} and {_held(s, f' offset {reach}s')}"
    if s.by_revision:
        settled += f" unless on ({s.container}) {_new_revision(s, reach)}"
    usable = f"{_gpu(s, 'total')} - {_gpu(s, 'reserved')} or {_gpu(s, 'total')}"
    peak = f"max by (gpu_uuid) (max_over_time({s.of_gpus('gpu_memory_peak_bytes')}[{step}s]))"
    taken = f"{_of_gpu(settled, peak)} or {_of_gpu(held, _gpu(s, 'used'))}"
    free = f"-({taken}) + on (gpu_uuid) group_left () ({usable})"
    return s.over_steps("min", f"min by ({s.container}) ({free})", step)


def _while_on_gpu(s: Scope, record: str) -> str:
    served = f"max_over_time({s.of_servers(f'pod:swaplens_inference_{record}')}[{s.coarse_step}s])"
    holders = s.each_container(s.series("gpu_memory_bytes"))
    joined = f"{holders} * 0 + on ({s.pod}) group_left () max by ({s.pod}) ({served})"
    return s.over_steps("max", joined, s.coarse_step)


def running_utilization(s: Scope) -> str:
    """The value is in a label. It has no effect where the cache's size is given in bytes."""
    info = s.of_servers("vllm:cache_config_info", 'kv_cache_memory_bytes=~"None|"')
    return f"max by ({s.pod}, gpu_memory_utilization) ({info})"


def _gpu_holders(s: Scope) -> str:
    """Containers on the same GPU. Over 1 GiB that is tied to none counts as one more."""
    everyone = f"max by ({s.container}, gpu_uuid) ({s.of_gpus('container_gpu_memory_bytes')})"
    holders = f"count by (gpu_uuid) ({everyone} or {_gpu(s, 'unattributed')} > 2^30)"
    return _on_gpus(s, "max", holders)


OF_ALL: Mapping[str, Query] = {
    "samples": _samples,
    "p95": _usual(DEMAND),
    "peak": _highest(DEMAND),
    "startup_peak": partial(_peak, at_start=True),
    "mapped": _highest(MAPPED),
    "resident": _usual("memory_usage_bytes"),
    "need_max": _highest("demand_max_bytes"),
    "shmem": _highest("memory_shmem_bytes"),
    "locked": _highest("unevictable_max_bytes"),
    "swapped": _highest("swap_usage_bytes"),
    "refault_rate": _fastest(_REFAULTS),
    "swap_in_rate": _fastest(_SWAP_INS),
    "killed": lambda s: f"{_highest('oom_kills_total')(s)} > 0",
    "critical": _highest("swap_disabled", 'reason="critical_pod"'),
}
OF_STARTED: Mapping[str, Query] = {
    "steady_p95": lambda s: _steady(s, DEMAND, "quantile", _QUANTILE),
    # The highest: an idle server's pages can be unmapped, and it needs them for its next request.
    "steady_mapped": lambda s: _steady(s, MAPPED, "max"),
    "steady_peak": partial(_peak, at_start=False),
}
OF_REFAULTING: Mapping[str, Query] = {
    "refault_stalled": partial(_stalled, counter=_REFAULTS),
    "refault_limit": partial(_thrashed_under, counter=_REFAULTS),
    "refault_slowdown": lambda s: _served_during(s, "slowdown:ratio", _read_again(s, _REFAULTS)),
    "mapped_files": _highest("mapped_files_bytes"),
}
OF_SWAPPING_IN: Mapping[str, Query] = {
    "swap_in_stalled": partial(_stalled, counter=_SWAP_INS),
    "swap_in_slowdown": lambda s: _served_during(s, "slowdown:ratio", _read_again(s, _SWAP_INS)),
    "swap_in_limit": partial(_thrashed_under, counter=_SWAP_INS),
}
OF_SWAPPED: Mapping[str, Query] = {
    "slowdown_in_swap": lambda s: _served_during(
        s, "slowdown:ratio", f"{s.series('swap_usage_bytes')} >= {HIGH_SWAP_BYTES}"
    ),
}
OF_KILLED: Mapping[str, Query] = {
    "kills": lambda s: s.over_steps("sum", _new_kills(s)),
    "limit_at_kill": partial(_at_kills, metric=LIMIT),
    "swap_at_kill": partial(_at_kills, metric="swap_limit_bytes"),
    "by_node": _verdict(f"boundary=~{_BY_NODE}"),
    "by_limit": _verdict(f"boundary!~{_BY_NODE}"),
    "swap_unused": _verdict(f"boundary!~{_BY_NODE}", 'swap="unused"'),
}
OF_GPU_HOLDERS: Mapping[str, Query] = {
    "vram_peak": _highest("gpu_memory_bytes"),
    "vram_total": lambda s: _on_gpus(s, "min", _gpu(s, "total")),
    "vram_free": _gpu_free,
    "vram_holders": _gpu_holders,
    "kv_cache": lambda s: _while_on_gpu(s, "kv_cache_usage_ratio:max"),
    "preemptions": lambda s: _while_on_gpu(s, "preemptions:rate"),
}
OF_ENDED: Mapping[str, Query] = {
    "request": _last("memory_request_bytes"),
    "limit": _last(LIMIT),
    "pod_limit": _of_pod("last", "pod_memory_limit_bytes"),
}
EVICTED_AT = _of_pod("max", "pod_last_eviction_timestamp_seconds")
