"""One sentence on which lever to move after a kill."""

from swaplens.model.entitlement import NoSwapReason
from swaplens.model.oom.incident import Incident, from_limit
from swaplens.text import size

_EARN_SWAP: dict[NoSwapReason | None, str] = {
    "node_has_no_swap": "add swap to the node to absorb bursts",
    "guaranteed": "set the request below the limit, since a Guaranteed pod earns no swap",
    "request_equals_limit": "set the request below the limit so that it earns swap",
    "best_effort": "give the container a memory request so that it earns swap",
    "no_request": "give the container a memory request so that it earns swap",
    "kubelet_no_swap": "set the kubelet's swapBehavior to LimitedSwap so that it earns swap",
}


def advice_for(incident: Incident, no_swap: NoSwapReason | None) -> str:
    raise_ceiling = _ceiling_lever(incident)
    memory = incident.memory
    shared = (memory.shmem_bytes or 0) if memory else 0
    if memory and shared > (memory.anon_bytes or 0) and incident.swap != "device_full":
        return (
            f"Most of the memory ({size(shared)}) was /dev/shm or pinned buffers, which swap"
            f" cannot take: shrink those, or {raise_ceiling}."
        )
    sentence = raise_ceiling
    if incident.swap == "none" and no_swap in _EARN_SWAP:
        sentence += f", or {_EARN_SWAP[no_swap]}"
    elif incident.swap == "exhausted" and incident.unit is None:
        earned = size(from_limit(incident.entitlement_bytes) or 0)
        sentence += f", or for short bursts raise the request, which earned only {earned} of swap"
    elif incident.swap == "device_full":
        sentence = f"add swap to the node, which had none left, or {raise_ceiling}"
    elif incident.swap == "unused":
        sentence += ": swap was left but the memory could not go there, so more would not help"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _ceiling_lever(incident: Incident) -> str:
    limit = from_limit(incident.limit_bytes)
    above = f" above {size(limit)}" if isinstance(limit, int) else ""
    return {
        "container": f"raise the container's memory limit{above}",
        "pod": f"raise the limit that the pod's containers share{above}",
        "allocatable": "raise the requests to what the pods use, so that fewer share the node",
        "unit": f"raise the service's MemoryMax{above}",
        "node": "raise the requests and the kubelet's reservations to what is really used",
        "unknown": "compare its peak demand with its limit and raise the limit if they are near",
    }[incident.boundary]
