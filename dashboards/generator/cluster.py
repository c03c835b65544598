"""Who is worst now. Reads only recording rules, so its cost does not grow with the cluster."""

from dashboards.generator.panels import CLUSTER, board, graph, number, ranking
from swaplens.model import thresholds

CONTAINER = ["namespace", "workload", "pod", "container", "node"]
VICTIM = ["namespace", "pod", "container", "unit", "node", "boundary", "swap"]
LAST_KILLS = f"victim:swaplens_last_oom_timestamp_seconds:top50{{{CLUSTER}}}"


def _total(name):
    return f"sum(cluster:swaplens_{name}{{{CLUSTER}}})"


def _kills(window):
    return f"boundary:swaplens_oom_kills:increase{window}{{{CLUSTER}}}"


def _worst(title, description, unit, record, value, **levels):
    series = f"container:swaplens_{record}:top20{{{CLUSTER}}}"
    query = f"topk(20, max by ({', '.join(CONTAINER)}) ({series}))"
    return ranking(title, description, unit, query, CONTAINER, value, **levels)


def _nodes(record):
    return f"max by (node) (node:swaplens_{record}:top20{{{CLUSTER}}})"


SWAP_TOTAL = _total("swap_total_bytes:sum")
SWAP_USED = f"{SWAP_TOTAL} - {_total('swap_free_bytes:sum')}"


def _headline():
    return [
        number(
            "OOM kills, last hour",
            "Decisions of the kernel, however many processes each took.",
            "none",
            f"sum({_kills('1h')})",
            bad=1,
        ),
        number(
            "Reading back from swap",
            "Swap-in on all nodes. Spilling cold pages is harmless; reading them back is not.",
            "binBps",
            _total("thrash_bytes_per_second:sum"),
            warn=thresholds.THRASH_BYTES_PER_SECOND,
        ),
        number(
            "Swap in use",
            "Of all the nodes' swap.",
            "percentunit",
            f"({SWAP_USED}) / ({SWAP_TOTAL} > 0)",
            warn=1 - thresholds.NODE_SWAP_FREE_RATIO,
        ),
        number("Agents", "Nodes whose agent answers.", "none", _total("agents:count")),
        number(
            "Agents impaired",
            "Nodes whose agent is down or cannot read a source.",
            "none",
            _total("agents_impaired:count"),
            warn=1,
        ),
        number(
            "Swap entitlements",
            "The sum of the running containers' entitlements. At 0, no pod may swap.",
            "bytes",
            _total("swap_entitled_bytes:sum"),
        ),
    ]


def _worst_now():
    thrashing = _worst(
        "Thrashing",
        "The containers that read the most back from swap. These are being slowed now.",
        "binBps",
        "thrash_bytes_per_second",
        "swap-in",
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    stalled = _worst(
        "Waiting for memory",
        "The share of time in which a task waited for swap, reclaim or dropped cache. Needs PSI.",
        "percentunit",
        "memory_stall_ratio",
        "stall",
        warn=thresholds.STALL_RATIO,
    )
    rereading = _worst(
        "File thrashing",
        "The containers that read the most files again, such as weights that do not fit.",
        "binBps",
        "file_refault_bytes_per_second",
        "read again",
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    waiting = _worst(
        "Waiting for I/O",
        "The share of time in which a task waited for a disk. A model load does so too. Needs PSI.",
        "percentunit",
        "io_stall_ratio",
        "stall",
        warn=thresholds.STALL_RATIO,
    )
    swapped = _worst(
        "Swap entitlement used",
        "Headroom that is gone. It does not come back by itself, and need not hurt.",
        "percentunit",
        "swap_entitlement_used_ratio",
        "used",
        warn=thresholds.HIGH_SWAP_RATIO,
    )
    full = _worst(
        "Memory limit used",
        "The working set over the limit. Swapping lowers it.",
        "percentunit",
        "memory_limit_used_ratio",
        "used",
        warn=thresholds.NEAR_LIMIT_RATIO,
    )
    return [[thrashing, rereading], [stalled, waiting], [swapped, full]]


def _kills_by_cause():
    by_boundary = graph(
        "Kills by the ceiling that was hit",
        "Kills in the 10 minutes before each point.",
        "none",
        {"{{boundary}}": f"sum by (boundary) ({_kills('10m')})"},
        stacked=True,
    ).decimals(0)
    by_swap = graph(
        "Victims by why swap did not help",
        "Victims of the 10 minutes before each point, up to 50. none: no entitlement. exhausted: "
        "entitlement used up. device_full: the node's swap was full. unused: it could not swap.",
        "none",
        {"{{swap}}": f"count by (swap) ({LAST_KILLS} > time() - {thresholds.RECENT_SECONDS})"},
        stacked=True,
    ).decimals(0)
    latest = ranking(
        "Latest kills",
        "The last kill of each victim in the time range, with its verdict.",
        "dateTimeFromNow",
        f"topk(50, 1000 * max by ({', '.join(VICTIM)}) "
        f"(max_over_time({LAST_KILLS}[$__range]) > time() - $__range_s))",
        VICTIM,
        "killed",
    )
    return [[by_boundary, by_swap], [latest]]


def _across_nodes():
    total = graph(
        "Swap in the cluster",
        "Swap in use, against what the containers may use and what there is.",
        "bytes",
        {"used": SWAP_USED},
        ceilings={"entitlements": _total("swap_entitled_bytes:sum"), "size": SWAP_TOTAL},
    )
    thrash = graph(
        "Swap-in by node",
        "The 20 nodes that read the most back from swap.",
        "binBps",
        {"{{node}}": _nodes("thrash_bytes_per_second")},
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    swap = ranking(
        "Fullest swap",
        "On a node whose swap is full, entitlements are worth nothing.",
        "percentunit",
        _nodes("swap_used_ratio"),
        ["node"],
        "swap used",
        warn=1 - thresholds.NODE_SWAP_FREE_RATIO,
    )
    memory = ranking(
        "Fullest RAM",
        "RAM that is neither free nor easy to reclaim.",
        "percentunit",
        _nodes("memory_used_ratio"),
        ["node"],
        "RAM used",
    )
    return [[total, thrash], [swap, memory]]


def build():
    rows = {
        "Now": [_headline()],
        "Worst containers": _worst_now(),
        "OOM kills": _kills_by_cause(),
        "Swap across nodes": _across_nodes(),
    }
    return board("cluster", "Who is worst now, kills by cause, and swap across nodes.", [], rows)
