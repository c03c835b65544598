"""Where one node's RAM, swap and VRAM go."""

from dashboards.generator.panels import CLUSTER, board, graph, incident_marks, ranking, variable
from swaplens.model import thresholds

NODE = f'{CLUSTER}, node="$node"'
CONTAINER = "{{namespace}}/{{pod}} {{container}}"


def _of(name):
    return f"swaplens_{name}{{{NODE}}}"


def _rate(name):
    return f"rate({_of(name)}[$__rate_interval])"


def _memory():
    ledger = graph(
        "RAM ledger",
        "Pods, system, huge pages and free memory add up to the total. Usage includes page cache.",
        "bytes",
        {
            "pods": f"sum({_of('pod_memory_usage_bytes')})",
            "system": f"sum({_of('unit_memory_usage_bytes')})",
            "huge pages": _of("node_memory_hugepages_bytes"),
            "free": _of("node_memory_free_bytes"),
        },
        ceilings={
            "total": _of("node_memory_total_bytes"),
            "not reclaimable": (
                f"{_of('node_memory_total_bytes')} - {_of('node_memory_available_bytes')}"
            ),
        },
        stacked=True,
    )
    stall = graph(
        "Waiting for memory",
        "The share of time in which some, or all, tasks waited for memory. Needs PSI.",
        "percentunit",
        {"{{kind}}": _rate("node_memory_stall_seconds_total")},
        warn=thresholds.STALL_RATIO,
    )
    pods = ranking(
        "RAM by pod",
        "Page cache included.",
        "bytes",
        _of("pod_memory_usage_bytes"),
        ["namespace", "pod"],
        "RAM",
    )
    units = ranking(
        "RAM by system service",
        "`other` is memory that no cgroup is charged for, most of it the kernel's.",
        "bytes",
        _of("unit_memory_usage_bytes"),
        ["unit"],
        "RAM",
    )
    rereaders = graph(
        "Who reads files again",
        "Files that were dropped for want of RAM and needed again, by container.",
        "binBps",
        {CONTAINER: f"{_rate('container_file_refault_bytes_total')} > 0"},
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    eviction = graph(
        "Left before an eviction",
        "By the kubelet's own formula, to its hard threshold. Below 0 it evicts. Empty where it "
        "has none.",
        "bytes",
        {"headroom": _of("node_eviction_headroom_bytes")},
    )
    return [[ledger, stall, rereaders], [eviction, pods, units]]


def _swap():
    ledger = graph(
        "Swap ledger",
        "Who holds the swap, against what the containers may use and what there is.",
        "bytes",
        {
            "{{namespace}}/{{pod}}": f"{_of('pod_swap_usage_bytes')} > 0",
            "system": f"sum({_of('unit_swap_usage_bytes')})",
        },
        ceilings={
            "entitlements": _of("node_swap_entitled_bytes"),
            "size": _of("node_swap_total_bytes"),
        },
        stacked=True,
    )
    traffic = graph(
        "Swap traffic",
        "Swap-out alone is cold pages leaving. Steady swap-in is thrashing.",
        "binBps",
        {"in": _rate("node_swap_in_bytes_total"), "out": _rate("node_swap_out_bytes_total")},
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    readers = graph(
        "Who reads back",
        "Swap-in by container and by system service.",
        "binBps",
        {
            CONTAINER: f"{_of('container_thrash_bytes_per_second')} > 0",
            "{{unit}}": f"{_rate('unit_swap_in_bytes_total')} > 0",
        },
        warn=thresholds.THRASH_BYTES_PER_SECOND,
    )
    return [[ledger, traffic, readers]]


def _devices():
    full = graph(
        "Swap areas",
        "How full each swap file or partition is.",
        "percentunit",
        {
            "{{device}} ({{kind}})": (
                f"{_of('node_swap_device_used_bytes')} / {_of('node_swap_device_size_bytes')}"
                f" * on (device) group_left (kind) topk by (device) (1, "
                f"{_of('node_swap_device_info')})"
            )
        },
        warn=1 - thresholds.NODE_SWAP_FREE_RATIO,
    )
    busy = graph(
        "Disk busy",
        "Time with I/O under way on the disk that holds the swap, other traffic included.",
        "percentunit",
        {"{{device}}": _rate("node_swap_device_busy_seconds_total")},
        warn=thresholds.DISK_BUSY_RATIO,
    )
    operations = graph(
        "Disk operations",
        "Hold these against the disk's rated IOPS.",
        "iops",
        {
            "{{device}} reads": _rate("node_swap_device_reads_total"),
            "{{device}} writes": _rate("node_swap_device_writes_total"),
        },
    )
    compressed = graph(
        "RAM that swap takes",
        "Compressed pages. zswap's are charged to their containers, and zram's to no one.",
        "bytes",
        {"zswap": _of("node_zswap_bytes"), "{{device}}": _of("node_swap_device_ram_bytes")},
        stacked=True,
    )
    return [[full, compressed], [busy, operations]]


def _gpus():
    holders = graph(
        "VRAM by container",
        "On all of the node's GPUs. Unattributed VRAM is tied to no container.",
        "bytes",
        {
            CONTAINER: f"sum by (namespace, pod, container) ({_of('container_gpu_memory_bytes')})",
            "unattributed": f"sum({_of('gpu_memory_unattributed_bytes')})",
        },
        stacked=True,
    )
    full = graph(
        "VRAM used",
        "vLLM fills a GPU on purpose. A full GPU is a risk only where pods share it.",
        "percentunit",
        {"{{gpu_uuid}}": f"{_of('gpu_memory_used_bytes')} / {_of('gpu_memory_total_bytes')}"},
        warn=1 - thresholds.GPU_FREE_RATIO,
    )
    busy = graph(
        "GPU utilisation",
        "The share of time with a kernel running. MIG devices do not report it.",
        "percentunit",
        {"{{gpu_uuid}}": _of("gpu_utilization_ratio")},
    )
    return [[holders, full, busy.max(1)]]


def build():
    return board(
        "node",
        "Where one node's RAM, swap and VRAM go.",
        [variable("node", f"swaplens_build_info{{{CLUSTER}}}")],
        {"RAM": _memory(), "Swap": _swap(), "Swap devices": _devices(), "GPUs": _gpus()},
        marks=incident_marks(NODE, "container", "pod", "unit", "node"),
    )
