"""An eviction for memory as an incident, with the lever that keeps it from happening again."""

from collections.abc import Sequence

from msgspec import Struct, json

from swaplens.model.identity.pods import Eviction, Pod
from swaplens.model.incidents.schema import Culprit, EvictionDetails, MemoryIncident, clock_time
from swaplens.text import size

COLLECTOR = "evictions"


class EvictionCount(Struct):
    """Stored, so a field is never renamed, and a new one has a default."""

    total: int = 0
    uids: list[str] = []  # Counted, oldest first. An evicted pod may stay listed for months.


def decode_count(text: bytes) -> EvictionCount:
    """Raises ValueError for a damaged one."""
    return json.decode(text, type=EvictionCount)


def eviction_id(pod: Pod) -> str:
    return f"eviction-{pod.uid}"


def eviction_incident(pod: Pod, time: float | None, suspects: Sequence[Culprit]) -> MemoryIncident:
    told, when = pod.eviction or Eviction(), None if time is None else clock_time(time)
    left = ""
    if told.available is not None and told.threshold is not None:
        left = f": {size(told.available)} was left, and its threshold is {size(told.threshold)}"
    return MemoryIncident(
        id=eviction_id(pod),
        cause="eviction",
        time=when,
        end=when,
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.uid,
        workload_kind=pod.workload_kind,
        workload=pod.workload,
        qos=pod.qos,
        request_bytes=pod.request,
        summary=f"The kubelet evicted {pod.namespace}/{pod.name} for memory{left}.",
        advice=f"{_advice(pod, told, suspects)} A higher limit would not have saved it.",
        eviction=EvictionDetails(
            threshold_bytes=told.threshold,
            available_bytes=told.available,
            usage_bytes=dict(told.usage),
            priority=pod.priority,
        ),
    )


def _advice(pod: Pod, told: Eviction, suspects: Sequence[Culprit]) -> str:
    sentences = []
    first = suspects[0] if suspects else None
    if first and first.unit:
        sentences.append(f"{first.unit} took the memory: cap it, or reserve it for the system.")
    elif first and (first.namespace, first.pod) != (pod.namespace, pod.name):
        sentences.append(f"{first.subject} took the memory: set its request and limit to its need.")
    if told.usage:
        requests = {each.name: each.request or 0 for each in pod.containers}
        name, usage = max(told.usage, key=lambda each: each[1] - requests.get(each[0], 0))
        request = f"a request of {size(requests[name])}" if requests.get(name) else "no request"
        sentences.append(
            f"Its container {name} used {size(usage)} with {request}, and pods over their"
            " requests go first: raise the request to what it needs."
        )
    return " ".join(sentences) or (
        "The kubelet names no container of it as over its request. Give it a higher priority,"
        " or reserve more for the system with the kubelet's systemReserved."
    )
