"""The kubelet's LimitedSwap rule."""

from typing import Literal, NamedTuple

Qos = Literal["Guaranteed", "Burstable", "BestEffort"]
NoSwapReason = Literal[
    "node_has_no_swap",
    "critical_pod",
    "guaranteed",
    "best_effort",
    "no_request",
    "request_equals_limit",
    "kubelet_no_swap",
    "unknown",
]

CRITICAL_PRIORITY = 2_000_000_000


class Entitlement(NamedTuple):
    bytes: int
    reason: NoSwapReason | None = None  # Set exactly when `bytes` is 0.


def entitlement(
    *,
    request: int | None,
    limit: int | None,
    qos: Qos,
    critical: bool,
    node_memory: int,
    node_swap: int,
    page_size: int,
) -> Entitlement:
    """The memory.swap.max of a container with this memory request and limit."""
    if not node_swap:
        return Entitlement(0, "node_has_no_swap")
    if critical:
        return Entitlement(0, "critical_pod")
    if qos != "Burstable":
        return Entitlement(0, "guaranteed" if qos == "Guaranteed" else "best_effort")
    if request is None:
        request = limit  # As the API server defaults it.
    if not request:
        return Entitlement(0, "no_request")
    if request == limit:
        return Entitlement(0, "request_equals_limit")
    if request > node_memory:
        return Entitlement(0, "unknown")
    # The kubelet's float64 steps in its order, then the kernel's rounding to a page.
    size = int(float(request) / float(node_memory) * float(node_swap)) // page_size * page_size
    return Entitlement(size, None if size else "unknown")
