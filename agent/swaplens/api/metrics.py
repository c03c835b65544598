"""The metric table: each metric of the snapshot, with its name, help and place there."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from swaplens.model.identity.pods import ContainerSpec, Pod
from swaplens.model.series import (
    CONTAINER_LABELS,
    POD_LABELS,
    Family,
    Key,
    Metric,
    Series,
    by_key,
    ones,
    remembered,
)
from swaplens.model.snapshot import LastKill, Snapshot

Getter = Callable[[Snapshot], Iterable[Series]]


class _Family(Family[Snapshot]):
    def kills(self, level: str, help: str, *labels: str) -> Metric[Snapshot]:
        totals = attrgetter(f"kills.{level}")
        return self.metric("oom_kills_total", lambda s: by_key(totals(s)), help, *labels)

    def last_kill(
        self, last: Callable[[Snapshot], Mapping[Any, LastKill]], help: str
    ) -> Metric[Snapshot]:
        def read(snapshot: Snapshot) -> list[Series]:
            kills = last(snapshot).items()
            return by_key({(*key, kill.boundary, kill.swap): kill.time for key, kill in kills})

        return self.metric("last_oom_timestamp_seconds", read, help, "boundary", "swap")


def _per_container(snapshot: Snapshot, values: Sequence[float | None]) -> list[Series]:
    return [Series(_container.keys(snapshot.memory.containers), values)]


def _from_pods(series: Callable[[Pod, ContainerSpec], tuple[Key, int | None]]) -> Getter:
    """A series for each container of a known pod, given its further labels and its value."""

    @remembered
    def columns(pods: Sequence[Pod]) -> list[Series]:
        found = ((p, c, *series(p, c)) for p in pods for c in p.containers)
        return by_key({(p.namespace, p.name, c.name, *more): v for p, c, more, v in found})

    return lambda snapshot: columns(snapshot.pods)


def _entitlement_used(snapshot: Snapshot) -> list[Series]:
    ratios = [
        swap / c.swap_limit
        if swap is not None and c.swap_limit not in (None, 0, math.inf)
        else None
        for c, swap in zip(snapshot.memory.containers, snapshot.swap, strict=True)
    ]
    return _per_container(snapshot, ratios)


def _swap_disabled(snapshot: Snapshot) -> list[Series]:
    return ones((*c.key, c.swap_disabled) for c in snapshot.memory.containers if c.swap_disabled)


_STALL = {"some": "stall_some", "full": "stall_full"}
_STALL_HELP = "Time that some or all tasks waited for memory (PSI)."

_container = _Family("swaplens_container_", CONTAINER_LABELS, attrgetter("memory.containers"))
_pod = _Family("swaplens_pod_", POD_LABELS, attrgetter("memory.pods"))
_unit = _Family("swaplens_unit_", ("unit",), attrgetter("memory.units"))
_node = _Family("swaplens_node_", (), lambda s: [s.memory.node], lambda _: ())
_device = _Family(
    "swaplens_node_swap_device_", ("device",), lambda s: s.memory.node.devices, lambda d: (d.path,)
)
_gpu = _Family("swaplens_gpu_", ("gpu_uuid",), attrgetter("gpus.devices"), lambda g: (g.uuid,))

# One row a metric reads better than the formatter's one argument a line.
# fmt: off
SECTIONS: Mapping[str, Sequence[Metric[Snapshot]]] = {
    "Containers": [
        _container.metric("info",
            _from_pods(lambda p, _: ((p.qos or "", p.workload_kind, p.workload, p.revision), 1)),
            "1 for each container of a known pod, running or not.",
            "qos", "workload_kind", "workload", "revision"),
        _container.metric("memory_usage_bytes", lambda s: _per_container(s, s.usage),
            "RAM in use, page cache included (memory.current)."),
        _container.field("memory_working_set_bytes", "working_set",
            "Usage less inactive page cache."),
        _container.metric("memory_request_bytes", _from_pods(lambda _, c: ((), c.request)),
            "The memory request."),
        _container.field("memory_limit_bytes", "limit",
            "The smaller of the container's and its pod's memory.max."),
        _container.field("demand_peak_bytes", "demand_peak",
            "The highest demand of the last 2 min: what cannot be dropped, in RAM or in swap."),
        _container.field("demand_max_bytes", "need_max",
            "The most demand plus mapped pages since it started. An upper bound."),
        _container.field("unevictable_max_bytes", "unevictable_max",
            "The most locked memory that the agent has seen in it. No series under 8 MiB."),
        _container.field("memory_mapped_bytes", "mapped",
            "File pages that it maps, such as weights and libraries, without shared memory."),
        _container.field("zswap_bytes", "zswap",
            "RAM that its compressed pages take. Only where zswap is on."),
        _container.field("memory_anon_bytes", "anon", "Anonymous memory in RAM: what can swap."),
        _container.field("memory_file_bytes", "file", "Page cache, shared memory included."),
        _container.field("memory_shmem_bytes", "shmem",
            "Shared memory: /dev/shm, memory-backed volumes and pinned buffers."),
        _container.field("headroom_bytes", "headroom",
            "What it can still allocate before a kill, at best."),
        _container.metric("swap_usage_bytes", lambda s: _per_container(s, s.swap),
            "Swap in use (memory.swap.current)."),
        _container.field("swap_peak_bytes", "swap_peak",
            "The most swap it has used (memory.swap.peak)."),
        _container.field("swap_limit_bytes", "swap_limit",
            "The swap entitlement (memory.swap.max)."),
        _container.metric("swap_entitlement_used_ratio", _entitlement_used,
            "Swap usage over a finite entitlement above 0. May pass 1."),
        _container.metric("swap_disabled", _swap_disabled,
            "1 where the entitlement is 0, with the reason.", "reason"),
        _container.field("swap_in_bytes_total", "swap_in",
            "Read back from swap and zswap; anonymous refaults where the kernel lacks pswpin."),
        _container.field("swap_out_bytes_total", "swap_out",
            "Written to swap and zswap; absent where the kernel lacks pswpout."),
        _container.field("thrash_bytes_per_second", "thrash",
            "Swap-in over the last 30 s, with an estimate of any that the refaults miss."),
        _container.fields("memory_stall_seconds_total", "kind", _STALL, _STALL_HELP),
        _container.field("io_stall_seconds_total", "io_stall",
            "Time that some task waited for I/O (PSI), as for swap or a file."),
        _container.field("major_faults_total", "major_faults",
            "Page faults that waited for a file or for swap."),
        _container.field("file_refault_bytes_total", "file_refault",
            "Page cache that was dropped and then read again."),
        _container.fields("memory_events_total", "event", {"high": "high_events"},
            "Times it was throttled at memory.high."),
        _container.fields("swap_events_total", "event",
            {"max": "swap_max_events", "fail": "swap_fail_events"},
            "Swap-outs refused by the entitlement (max), or for any reason (fail)."),
        _container.kills("containers", "OOM kills since the pod began."),
        _container.last_kill(attrgetter("kills.last_by_container"),
            "When the last OOM kill was, with its verdict."),
        _container.metric("gpu_request", _from_pods(lambda _, c: ((), c.gpus or None)),
            "NVIDIA GPUs, or shares of one, that the container requests."),
        _container.metric("gpu_memory_bytes", lambda s: by_key(s.gpus.containers),
            "VRAM held by the container's processes.", "gpu_uuid"),
    ],
    "Pods": [
        _pod.field("memory_usage_bytes", "usage", "RAM in use by the whole pod."),
        _pod.field("memory_limit_bytes", "limit", "The pod's memory.max."),
        _pod.field("swap_usage_bytes", "swap", "Swap in use by the whole pod."),
        _pod.fields("memory_events_total", "event", {"max": "max_events", "oom": "oom_events"},
            "Times the pod or a container reached its limit (max), and reclaim failed (oom)."),
        _pod.kills("pods", "OOM kills in the pod, its containers' included."),
        _pod.last_kill(attrgetter("kills.last_by_pod"),
            "When the last OOM kill was that no container's series shows."),
    ],
    "Units": [
        _unit.field("memory_usage_bytes", "usage", "RAM in use by a cgroup outside the pods."),
        _unit.field("memory_limit_bytes", "limit", "The unit's memory.max."),
        _unit.field("swap_usage_bytes", "swap", "Swap in use by the unit."),
        _unit.field("swap_in_bytes_total", "swap_in", "Read back from swap, as for a container."),
        _unit.kills("units", "OOM kills in the unit."),
        _unit.last_kill(attrgetter("kills.last_by_unit"), "When the unit's last OOM kill was."),
    ],
    "Node": [
        _node.field("memory_total_bytes", "total", "RAM (MemTotal)."),
        _node.field("memory_available_bytes", "available", "Usable without swap (MemAvailable)."),
        _node.field("memory_free_bytes", "free", "RAM that holds nothing (MemFree)."),
        _node.field("memory_hugepages_bytes", "hugepages", "RAM set aside for huge pages."),
        _node.field("swap_total_bytes", "swap_total", "Size of all swap."),
        _node.field("swap_free_bytes", "swap_free", "Unused swap."),
        _node.field("swap_entitled_bytes", "swap_entitled",
            "Sum of the running containers' finite entitlements."),
        _node.field("swap_in_bytes_total", "swap_in", "Read back from swap and zswap."),
        _node.field("swap_out_bytes_total", "swap_out", "Written to swap and zswap."),
        _node.field("thrash_bytes_per_second", "thrash", "Swap-in over the last 30 s."),
        _node.fields("memory_stall_seconds_total", "kind", _STALL, _STALL_HELP),
        _node.field("zswap_bytes", "zswap", "RAM that zswap's compressed pool takes."),
        _node.field("zswapped_bytes", "zswapped", "Size of zswap's pages before compression."),
        _node.field("unnamed_pods", "unnamed_pods",
            "Pod cgroups that no source of pods names, and that so have no series."),
        _node.kills("node", "All OOM kills, by the boundary first found for each.", "boundary"),
        _node.last_kill(lambda s: {(): s.kills.last_on_node} if s.kills.last_on_node else {},
            "When the last OOM kill was that is tied to no pod or unit."),
    ],
    "Swap devices": [
        _device.info("info", {"kind": "kind", "disk": "disk"},
            "1 for each swap area. The kind is nvme, ssd, rotating, zram or unknown."),
        _device.field("size_bytes", "size", "Size of the swap area."),
        _device.field("used_bytes", "used", "Use of the swap area."),
        _device.field("ram_bytes", "ram", "RAM that a zram device takes, charged to no cgroup."),
        _device.field("reads_total", "reads", "Reads from the block device that holds it."),
        _device.field("writes_total", "writes", "Writes to that block device."),
        _device.field("read_bytes_total", "read_bytes", "Read from that block device."),
        _device.field("written_bytes_total", "written_bytes", "Written to that block device."),
        _device.field("busy_seconds_total", "busy", "Time that block device had I/O under way."),
    ],
    "GPUs": [
        _gpu.info("info", {"model": "model", "driver": "driver", "parent_uuid": "parent_uuid"},
            "1 for each GPU, and for each MIG device with its GPU as the parent."),
        _gpu.field("memory_used_bytes", "used", "VRAM in use."),
        _gpu.field("memory_total_bytes", "total", "Size of the VRAM."),
        _gpu.field("memory_reserved_bytes", "reserved", "VRAM that the driver keeps for itself."),
        _gpu.field("memory_peak_bytes", "peak", "The most VRAM in use in the last 2 min."),
        _gpu.field("memory_unattributed_bytes", "unattributed",
            "VRAM in use that is tied to no container."),
        _gpu.field("utilization_ratio", "utilization", "Share of time with a kernel running."),
        _gpu.field("xid_errors_total", "xid_errors", "Critical Xid errors."),
        _gpu.field("last_xid", "last_xid", "The number of the last critical Xid error."),
    ],
}
# fmt: on

METRICS = tuple(metric for section in SECTIONS.values() for metric in section)
