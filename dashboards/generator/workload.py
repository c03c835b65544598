"""One workload's VRAM, RAM and swap against their ceilings."""

from dashboards.generator.panels import CLUSTER, board, graph, incident_marks, ranking, variable
from swaplens.model import thresholds

NAMESPACE = f'{CLUSTER}, namespace="$namespace"'
PODS = f'{NAMESPACE}, pod=~"$pod"'
NAME = "{{pod}} {{container}}"


def _of(name, *matchers):
    return f"swaplens_container_{name}{{{', '.join([PODS, *matchers])}}}"


def _its_gpus(name):
    return f"swaplens_gpu_{name}{{{CLUSTER}}} and on (node, gpu_uuid) {_of('gpu_memory_bytes')}"


def _served(name):
    return f"pod:swaplens_inference_{name}{{{PODS}}}"


def _tiers():
    latency = graph(
        "Latency",
        "The inference server's own time for a token (Triton: for a request), against its "
        "baseline. Empty unless Prometheus scrapes the server.",
        "s",
        {"{{pod}}": f"{_served('token_seconds:mean')} or {_served('compute_seconds:mean')}"},
        ceilings={"{{pod}} baseline": _served("baseline_seconds:median")},
    )
    vram = graph(
        "VRAM",
        "VRAM held on each GPU, against the GPU's size. vLLM fills a GPU on purpose.",
        "bytes",
        {f"{NAME} {{{{gpu_uuid}}}}": _of("gpu_memory_bytes")},
        ceilings={"size of {{gpu_uuid}}": _its_gpus("memory_total_bytes")},
    )
    kv_cache = graph(
        "KV cache",
        "How much of the VRAM that the server set aside is in use. When it is full, requests wait "
        "or are preempted.",
        "percentunit",
        {"{{pod}}": _served("kv_cache_usage_ratio:max")},
    )
    ram = graph(
        "RAM",
        "Demand cannot be dropped: above the limit, the rest is in swap. Mapped files, such as "
        "weights, can be dropped, but the server then crawls. A limit should hold the most needed.",
        "bytes",
        {
            f"{NAME} working set": _of("memory_working_set_bytes"),
            f"{NAME} demand": _of("demand_peak_bytes"),
            f"{NAME} mapped": _of("memory_mapped_bytes"),
            f"{NAME} most needed": _of("demand_max_bytes"),
        },
        ceilings={
            "{{container}} limit": f"max by (container) ({_of('memory_limit_bytes')} < +Inf)",
            "{{container}} request": f"max by (container) ({_of('memory_request_bytes')})",
        },
    )
    swap = graph(
        "Swap",
        "Swap in use against the entitlement, which follows from the request and the node.",
        "bytes",
        {NAME: _of("swap_usage_bytes"), f"{NAME} RAM in zswap": _of("zswap_bytes")},
        ceilings={f"{NAME} entitlement": f"{_of('swap_limit_bytes')} < +Inf"},
    )
    return [[latency], [vram], [kv_cache.max(1).height(5)], [ram], [swap]]


def _load():
    tokens = graph(
        "Tokens a second",
        "Latency that rises with throughput is load. With falling throughput it is harm.",
        "none",
        {"{{pod}}": _served("tokens:rate")},
    )
    first_token = graph(
        "Time to first token",
        "The wait in the queue included.",
        "s",
        {"{{pod}}": _served("first_token_seconds:mean")},
    )
    requests = graph(
        "Requests",
        "Running, waiting, and preempted each second for want of KV cache.",
        "none",
        {
            "{{pod}} running": _served("requests_running:sum"),
            "{{pod}} waiting": _served("requests_waiting:sum"),
            "{{pod}} preempted": _served("preemptions:rate"),
        },
    )
    return [[tokens, first_token, requests]]


def _harm():
    thrash = graph(
        "Thrash",
        "Swap-in over the last 30 s.",
        "binBps",
        {NAME: _of("thrash_bytes_per_second")},
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    utilisation = graph(
        "GPU utilisation",
        "Of the GPUs that these pods use. A dip beside thrash is a GPU that waits for the disk.",
        "percentunit",
        {"{{node}} {{gpu_uuid}}": _its_gpus("utilization_ratio")},
    )
    some_stalled = _of("memory_stall_seconds_total", 'kind="some"')
    stall = graph(
        "Waiting for memory or I/O",
        "The share of time in which a task waited. Waits for swap and for files often show only "
        "as I/O. Needs PSI.",
        "percentunit",
        {
            f"{NAME} memory": f"rate({some_stalled}[$__rate_interval])",
            f"{NAME} I/O": f"rate({_of('io_stall_seconds_total')}[$__rate_interval])",
        },
        warn=thresholds.STALL_RATIO,
    )
    cache = graph(
        "Files read again",
        "Files that were dropped for want of RAM and needed again. This needs no swap.",
        "binBps",
        {NAME: f"rate({_of('file_refault_bytes_total')}[$__rate_interval])"},
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    return [[thrash, cache], [stall, utilisation.max(1)]]


def _margin():
    headroom = graph(
        "Headroom",
        "What each container can still allocate before a kill, at best.",
        "bytes",
        {NAME: _of("headroom_bytes")},
    )
    entitlement = graph(
        "Swap entitlement used",
        "It does not fall by itself.",
        "percentunit",
        {NAME: _of("swap_entitlement_used_ratio")},
        warn=thresholds.HIGH_SWAP_RATIO,
    )
    kills = ranking(
        "OOM kills",
        "Since each pod began.",
        "none",
        f"swaplens_pod_oom_kills_total{{{PODS}}}",
        ["pod", "node", "namespace"],
        "kills",
        bad=1,
    )
    no_swap = ranking(
        "Containers without swap",
        "Why the kubelet gives them no entitlement.",
        "none",
        f"count by (container, reason) ({_of('swap_disabled')})",
        ["container", "reason"],
        "pods",
    )
    return [[headroom, entitlement], [kills, no_swap]]


def build():
    info = "swaplens_container_info"
    variables = [
        variable("namespace", f"{info}{{{CLUSTER}}}"),
        # `.*` also takes in the pods whose workload is not known.
        variable("workload", f"{info}{{{NAMESPACE}}}", several=True).all_value(".*"),
        variable("pod", f'{info}{{{NAMESPACE}, workload=~"$workload"}}', several=True),
    ]
    return board(
        "workload",
        "One workload's VRAM, RAM and swap against their ceilings, and what it costs.",
        variables,
        {
            "Latency and memory": _tiers(),
            "Does it hurt?": _harm(),
            "Or is it load?": _load(),
            "How close is a kill?": _margin(),
        },
        marks=incident_marks(PODS, "container", "pod"),
    )
