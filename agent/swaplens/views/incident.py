"""The explanation of one kill."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from swaplens.api.schema.top import share
from swaplens.model.oom.advice import swappiness_forbids_swap
from swaplens.model.oom.incident import History, Incident, Limit, Witness
from swaplens.model.snapshot import Boundary, SwapVerdict
from swaplens.text import duration, size, timestamp
from swaplens.views.chart import SECONDS, chart_lines
from swaplens.views.terminal import FAINT, Page, outside, paragraph

_INDENT = 11
_BOUNDARIES: dict[Boundary, str] = {
    "container": "it hit its own memory limit{of}",
    "pod": "it hit the limit{of} that the pod's containers share",
    "allocatable": "all pods together hit the node's allocatable memory",
    "unit": "the service hit its memory limit{of}",
    "node": "the node ran out of RAM",
    "unknown": "the evidence does not show which limit was hit",
}
_SWAP: dict[SwapVerdict, str] = {
    "none": "it had no entitlement",
    "exhausted": "its entitlement was used up",
    "device_full": "the node's swap was full",
    "unused": "swap was left, and the memory could not go there",
    "unknown": "the evidence does not show why swap did not save it",
}
_WITNESSES: dict[Witness, str] = {
    "kernel_log": "the kernel log",
    "counters": "cgroup counters",
    "pod_status": "the pod's status",
}


def when(time: float | None, now: float) -> str:
    if time is None:
        return "at an unknown time"
    return f"at {timestamp(time)}, {duration(max(now - time, 0))} ago"


def incident_lines(incident: Incident, now: float, page: Page) -> Iterator[Text]:
    title = outside(f"OOM kill in {incident.subject}", "bold")
    yield from paragraph(title, page)
    place = f" on {incident.node}" if incident.node else ""
    time = when(incident.time.timestamp() if incident.time else None, now)
    yield from paragraph(outside(f"{time}{place}", FAINT), page)
    yield Text()
    history = incident.history
    yield from fact_lines({**kill_facts(incident), "Evidence": _evidence(incident)}, page)
    yield Text()
    if history:
        yield from chart_lines(incident, history, page)
    else:
        yield Text("No chart: no agent had sampled it before the kill.", FAINT)
    if incident.advice:
        yield Text()
        yield from fact_lines({"Change": incident.advice}, page, "bold")


def kill_facts(incident: Incident) -> dict[str, str]:
    """By label. A fact that is not known is empty."""
    return {
        "Boundary": f"{incident.boundary}: {_boundary(incident)}",
        "Swap": f"{incident.swap}: {_swap(incident)}",
        "Workload": _workload(incident),
        "Victim": _victim(incident),
        "Memory": _make_up(incident),
        "GPU": _gpus(incident),
        "Last min": _last_minute(incident.history) if incident.history else "",
    }


def fact_lines(facts: Mapping[str, str], page: Page, style: str = "") -> Iterator[Text]:
    for label, fact in facts.items():
        if fact:
            yield from paragraph(outside(fact, style), page, Text(label, "bold"), _INDENT)


def _of(limit: Limit) -> str:
    return f" of {size(limit)}" if isinstance(limit, int) else ""


def _boundary(incident: Incident) -> str:
    if incident.limit_cgroup:
        return f"it hit the memory limit{_of(incident.limit_bytes)} on {incident.limit_cgroup}"
    text = _BOUNDARIES[incident.boundary].format(of=_of(incident.limit_bytes))
    if incident.numa_nodes:
        text = f"NUMA node {incident.numa_nodes}, to which the allocation was bound, ran out of RAM"
    if "{of}" not in _BOUNDARIES[incident.boundary] and isinstance(incident.limit_bytes, int):
        text += f" (its own limit was {size(incident.limit_bytes)})"
    return text


def _swap(incident: Incident) -> str:
    used, entitlement = incident.swap_used_bytes, incident.entitlement_bytes
    text = _SWAP[incident.swap]
    if incident.swap == "unused" and swappiness_forbids_swap(incident):
        text = "swap was left, but vm.swappiness is 0"
    if not isinstance(entitlement, int) or not entitlement:
        return f"{text} ({size(used)} in swap)" if used else text
    if used is None:
        return f"{text} (it was entitled to {size(entitlement)})"
    return f"{text} ({size(used)} of {size(entitlement)}, {used / entitlement:.0%})"


def _workload(incident: Incident) -> str:
    owner = " ".join(filter(None, (incident.workload_kind, incident.workload)))
    request = incident.request_bytes and f"request {size(incident.request_bytes)}"
    return ", ".join(filter(None, (owner, incident.qos, request or "")))


def _victim(incident: Incident) -> str:
    if (victim := incident.victim) is None:
        return ""
    others = (incident.processes or 1) - 1
    rest = f"; {others} more died with it" if others else ""
    return f"{victim.name} (PID {victim.pid}), with {size(victim.anon_bytes)} anonymous{rest}"


def _make_up(incident: Incident) -> str:
    if (memory := incident.memory) is None:
        return ""
    parts = {
        "anonymous": memory.anon_bytes,
        "shared": memory.shmem_bytes,
        "cache": max((memory.file_bytes or 0) - (memory.shmem_bytes or 0), 0),
        "kernel": memory.kernel_bytes,
    }
    text = ", ".join(f"{size(count)} {kind}" for kind, count in parts.items() if count)
    return text + (
        f"; {size(locked)} of it unevictable" if (locked := memory.unevictable_bytes) else ""
    )


def _gpus(incident: Incident) -> str:
    return "; ".join(
        f"{size(gpu.memory_bytes)} on {gpu.gpu_uuid}"
        + ("" if gpu.utilization_ratio is None else f", {gpu.utilization_ratio:.0%} busy")
        for gpu in incident.gpus
    )


def _last_minute(history: History) -> str:
    swap_in = _rate(history.counter_seconds, history.swap_in_bytes_total)
    stall = _rate(history.counter_seconds, history.stall_seconds_total)
    parts = [] if swap_in is None else [f"{size(round(swap_in))}/s read back from swap"]
    parts += [] if stall is None else [f"stalled {stall:.0%} of the time"]
    return ", ".join(parts)


def _rate(times: Sequence[float], totals: Sequence[float | None]) -> float | None:
    known = [(t, total) for t, total in zip(times, totals, strict=False) if total is not None]
    if not (recent := [point for point in known if point[0] >= -SECONDS]):
        return None
    (start, first), (end, last) = recent[0], recent[-1]
    return share(max(last - first, 0), end - start)


def _evidence(incident: Incident) -> str:
    text = " and ".join(_WITNESSES[witness] for witness in incident.witnesses)
    doubt = "approximate: the counters would also fit more kills" if incident.approximate else ""
    return "; ".join(filter(None, (text, doubt, f"ID {incident.id}")))
