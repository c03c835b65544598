"""The findings that a spec alone gives."""

from collections.abc import Iterator

from msgspec.structs import replace

from swaplens.advise.finding import Finding
from swaplens.advise.servers.host_memory import check_server
from swaplens.advise.spec import (
    MIB,
    PAGE,
    Container,
    MemoryRange,
    Node,
    Resource,
    Workload,
    gpu_count,
    quantity,
    whole_mebibytes,
)
from swaplens.text import size

LEAST_LIMIT_RATIO = 1.3
_CHECK_THE_UNIT = "Check the unit: Mi is mebibytes, m is thousandths of a byte, and none is bytes."


def check_spec(workload: Workload, container: Container, node: Node) -> list[Finding]:
    limit = workload.limit_of(container)
    return [
        *_memory(container.memory.request or 0, limit, node),
        *check_range(container.name, container.memory, container.allowed),
        *_gpus(container),
        *check_server(container.server, limit),
    ]


def check_workload(workload: Workload, node: Node) -> list[Finding]:
    """The findings about the pod as a whole."""
    ranged = check_pod_range(workload)
    return [*workload.findings, *ranged, *_sum(workload, node), *_swap(workload, node)]


def check_pod_range(workload: Workload, *, advised: bool = False) -> Iterator[Finding]:
    allowed = workload.allowed
    if (allowed.most or allowed.ratio) and not any(map(workload.limit_of, workload.containers)):
        reason = "The namespace's LimitRange refuses the pod: it has no memory limit."
        yield Finding("limit_range_refuses", "error", reason, "Set limits.memory.")
    elif allowed != MemoryRange():
        yield from check_range("the pod", workload.memory, allowed, advised=advised)


def check_range(
    name: str, memory: Resource, allowed: MemoryRange, *, advised: bool = False
) -> Iterator[Finding]:
    """A running pod may lack a size because it is older than the range, which would fill it in."""
    request, limit = memory.request or 0, memory.limit or 0
    if allowed.least and 0 < request < allowed.least:
        cause = f"request of {size(request)} is under its minimum of {size(allowed.least)}"
    elif allowed.most and limit > allowed.most:
        cause = f"limit of {size(limit)} is over its maximum of {size(allowed.most)}"
    elif limit and request > limit:  # Only a default can be: a stated limit is bad input.
        cause = f"request of {size(request)} is over its default limit of {size(limit)}"
    elif allowed.ratio and 0 < request * allowed.ratio < limit:
        cause = f"limit of {size(limit)} is over {allowed.ratio:g} times its request"
    else:
        return
    whose = f"{name}'s advised" if advised else f"{name}'s"
    reason = f"The namespace's LimitRange refuses the pod: {whose} {cause}."
    fix = "State a request and a limit within the range, or widen the range."
    yield Finding(
        "limit_range_refuses", "error", reason, "Widen the range first." if advised else fix
    )


def roomier_limit(request: int, limit: int) -> int | None:
    """What to raise a limit to, if it is above the request but by too little."""
    least = request * LEAST_LIMIT_RATIO
    # The kernel reports a limit rounded down to a page.
    return whole_mebibytes(least) if request < limit <= least - PAGE else None


def _sum(workload: Workload, node: Node) -> Iterator[Finding]:
    total = max(workload.totals()[0], workload.pod_memory.request or 0)
    largest = max(container.memory.request or 0 for container in workload.containers)
    if largest <= node.memory < total:  # A container that is too large alone has its own finding.
        yield Finding(
            "request_exceeds_node",
            "error",
            f"The pod requests {size(total)} in all, more than the node's {size(node.memory)}.",
            "Lower the requests, or use a larger node.",
        )


def _swap(workload: Workload, node: Node) -> Iterator[Finding]:
    with_swap = node if node.swap_known else replace(node, swap=node.memory, swap_known=True)
    swapping = [c for c in workload.containers if workload.entitlement(c.memory, with_swap).bytes]
    if swapping and not node.swap_known:
        yield Finding(
            "node_swap_unknown",
            "warning",
            "The node does not report its swap, as before Kubernetes 1.33, so the entitlement is "
            "unknown and no advice relies on it.",
            "Give --node-swap, which may be 0, or --prometheus.",
        )
    if names := ", ".join(c.name for c in swapping if c.autoscaler_recreates):
        yield Finding(
            "autoscaler_recreates_pod",
            "warning",
            f"A VerticalPodAutoscaler recreates the pod at each change to the request of {names}: "
            "a container that may swap is not resized in place. It also takes what was swapped "
            "out for unused, and lowers the request and so the swap.",
            'Set updateMode to "Off" or Initial, or controlledResources to [cpu].',
        )


def _memory(request: int, limit: int | None, node: Node) -> Iterator[Finding]:
    if request > node.memory:
        yield Finding(
            "request_exceeds_node",
            "error",
            f"The request of {size(request)} is more than the node's {size(node.memory)}.",
            "Lower the request, or use a larger node.",
        )
    if 0 < request < MIB <= (limit or MIB):
        yield Finding(
            "request_too_small",
            "error",
            f"A request of {size(request)} reserves nothing, and is entitled to no swap.",
            _CHECK_THE_UNIT,
        )
    if limit is None:
        yield Finding(
            "no_memory_limit",
            "warning",
            "There is no memory limit, so a leak ends only when the node runs out.",
            "Set limits.memory 30% to 50% above steady use.",
        )
    elif limit < MIB:
        yield Finding(
            "limit_too_small",
            "error",
            f"No container starts under a limit of {size(limit)}.",
            _CHECK_THE_UNIT,
        )
    elif roomier := roomier_limit(request, limit):
        yield Finding(
            "limit_close_to_request",
            "warning",
            f"The limit is only {(limit - request) * 100 // request}% above the request, "
            "so ordinary variation goes to swap or is killed.",
            f"Raise limits.memory to {quantity(roomier)}, "
            "or make it equal to the request to opt out of swap.",
        )


def _gpus(container: Container) -> Iterator[Finding]:
    count = gpu_count(container.gpus)
    if count and container.cpu.limit:
        yield Finding(
            "gpu_cpu_limit",
            "warning",
            "A CPU limit throttles the threads that feed the GPU.",
            "Remove limits.cpu and keep requests.cpu.",
        )
    for name, gpu in container.gpus.items():
        if gpu.request != gpu.limit:
            limit = "no limit" if gpu.limit is None else f"a limit of {gpu.limit}"
            yield Finding(
                "gpu_request_differs",
                "error",
                f"The API server refuses a request of {gpu.request} {name} with {limit}.",
                f"Set {name} under limits alone, or to the same number in both.",
            )
    if count > 1 and not container.memory_backed_shm:
        yield Finding(
            "gpu_no_shm",
            "warning",
            f"The workers of {count} GPUs talk through /dev/shm, which is 64 MiB by default.",
            "Mount an emptyDir with medium: Memory at /dev/shm. It counts against the limit.",
        )
