"""Which lever to move after a kill."""

from swaplens.model.entitlement import NoSwapReason
from swaplens.model.oom.incident import Incident, MakeUp, from_limit
from swaplens.text import size

_ENTITLE: dict[NoSwapReason | None, str] = {
    "node_has_no_swap": "add swap to the node to absorb bursts",
    "guaranteed": "set the request below the limit, since a Guaranteed pod earns no swap",
    "request_equals_limit": "set the request below the limit so that it earns swap",
    "best_effort": "give the container a memory request so that it earns swap",
    "no_request": "give the container a memory request so that it earns swap",
    "kubelet_no_swap": "set the kubelet's swapBehavior to LimitedSwap so that it earns swap",
}
_RAISE_SWAPPINESS = "raise vm.swappiness above 0, at which nothing is swapped at a limit"
_NOTABLE_SHARE = 0.25  # Of the memory. A volume that takes this much can kill the next run too.


def advice_for(incident: Incident, no_swap: NoSwapReason | None) -> str:
    """`no_swap` is why the victim has no entitlement, if it has none."""
    levers, (shared, whole) = _levers(incident, no_swap), _shared_and_whole(incident.memory)
    advice = f"{levers[0].upper()}{levers[1:]}."
    if 2 * shared > whole:
        advice = (
            f"Most of the memory ({size(shared)}) was shared, as /dev/shm and tmpfs files are:"
            f" shrink that, or {levers}."
        )
    if (volumes := incident.memory_volumes) and shared > _NOTABLE_SHARE * whole:
        advice += (
            f" Files in a memory-backed volume ({', '.join(volumes)}) outlive the container and"
            " still count after its restart: to free them, the pod must be deleted."
        )
    return advice


def _shared_and_whole(memory: MakeUp | None) -> tuple[int, int]:
    if memory is None:
        return 0, 0
    shared = memory.shmem_bytes or 0
    files = max(memory.file_bytes or 0, shared)  # The kernel counts shared memory among them.
    return shared, (memory.anon_bytes or 0) + files + (memory.kernel_bytes or 0)


def swappiness_forbids_swap(incident: Incident) -> bool:
    """At 0 the kernel still swaps when the node runs short, but never at a cgroup's limit."""
    return incident.swappiness == 0 and incident.boundary != "node"


def _levers(incident: Incident, no_swap: NoSwapReason | None) -> str:
    ceiling, is_forbidden = _ceiling_lever(incident), swappiness_forbids_swap(incident)
    if incident.numa_nodes:
        return ceiling
    if incident.swap == "none":
        if no_swap not in _ENTITLE:
            return ceiling
        return f"{ceiling}, or {_ENTITLE[no_swap]}" + f", and {_RAISE_SWAPPINESS}" * is_forbidden
    if is_forbidden:
        return f"{ceiling}, or {_RAISE_SWAPPINESS}"
    if incident.swap == "exhausted" and incident.unit is None:
        entitled = size(from_limit(incident.entitlement_bytes) or 0)
        return (
            f"{ceiling}, or for short bursts raise the request,"
            f" which earned only {entitled} of swap"
        )
    if incident.swap == "device_full":
        return f"add swap to the node, which had none left, or {ceiling}"
    if incident.swap == "unused":
        return f"{ceiling}: swap was left but the memory could not go there, so more would not help"
    return ceiling


def _ceiling_lever(incident: Incident) -> str:
    limit = from_limit(incident.limit_bytes)
    above = f" above {size(limit)}" if isinstance(limit, int) else ""
    if incident.numa_nodes:
        return (
            f"let it use memory beyond NUMA node {incident.numa_nodes} (its cpuset, its memory"
            " policy or the kubelet's memory manager binds it), or move other work off that node"
        )
    if incident.limit_cgroup:
        return f"raise the MemoryMax of {incident.limit_cgroup.rpartition('/')[2]}{above}"
    return {
        "container": f"raise the container's memory limit{above}",
        "pod": f"raise the limit that the pod's containers share{above}",
        "allocatable": "raise the requests to what the pods use, so that fewer share the node",
        "unit": f"raise the service's MemoryMax{above}",
        "node": "raise the requests and the kubelet's reservations to what is really used",
        "unknown": "compare its peak demand with its limit and raise the limit if they are near",
    }[incident.boundary]
