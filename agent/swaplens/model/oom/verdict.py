"""Which ceiling a kill hit, and why swap did not prevent it."""

import math

from msgspec import Struct

from swaplens.model.identity.pods import ContainerSpec
from swaplens.model.oom.limit_hits import Domain
from swaplens.model.oom.report import Charged, Report
from swaplens.model.readings import Reading
from swaplens.model.snapshot import Boundary, SwapVerdict

EXHAUSTED = 0.9
_FULL_SHARE, _FULL_BYTES = 0.02, 128 << 20
_SANDBOX_SWAP = 512 << 10
_PAGE_ROUNDING = 1 << 16


class Scene(Struct, frozen=True):
    """What the agent had seen of the victim and its surroundings."""

    domain: Domain | None = None  # By the counters.
    reading: Reading = Reading()  # The victim's last full reading.
    pod_limit: float | None = None
    swap: int | None = None  # Of the victim, in the last seconds before the kill.
    siblings_swap: int | None = None
    pod_swap_peak: int | None = None
    entitlement_refused: bool = False
    node_swap_total: int | None = None
    node_swap_free_before: int | None = None
    node_swap_free_after: int | None = None
    swappiness: int | None = None


def boundary_of(
    domain: Domain | None,
    spec: ContainerSpec | None,
    own_limit: float | None,
    pod_limit: float | None,
) -> Boundary:
    """`spec` is what the victim's container declares, where the API has told."""
    if domain in ("container", "pod", "below"):
        if spec and spec.limit is None:
            return "pod"
        if domain == "container":
            return "container"
        if own_limit is None or pod_limit is None:
            return "unknown"
        if abs(own_limit - pod_limit) < _PAGE_ROUNDING:
            return "container"
        return "pod" if domain == "pod" else "unknown"
    names: dict[Domain | None, Boundary] = {"pods": "allocatable", "node": "node", None: "unknown"}
    return names.get(domain, "unit")


def swap_bounds(
    report: Report | None,
    domain: Domain | None,
    scene: Scene,
    entitlement: float | None,
    siblings_entitled: float,
) -> tuple[float, float]:
    """The least and the most swap that the victim can have held."""
    least = max(scene.swap or 0, (report.victim_swap or 0) if report else 0)
    most = math.inf if scene.pod_swap_peak is None else scene.pod_swap_peak
    if scene.swap is not None and scene.node_swap_free_before is not None:
        most = min(most, scene.swap + scene.node_swap_free_before)
    if report is None or report.domain_swap is None:
        return least, max(least, most)
    if domain in ("container", "unit"):
        return report.domain_swap, report.domain_swap
    if domain != "pod":
        return least, max(least, min(most, report.domain_swap))
    # The log's figure is the whole pod's. Shared memory outlives a container, so swap that the
    # victim does not map may be an earlier run's. It surely is if it exceeds all entitlements.
    is_unmapped = report.victim_swap is not None and 2 * report.victim_swap < report.domain_swap
    if is_unmapped and _is_mostly_shared_or_locked(report.stat):
        possible = (entitlement or math.inf) + siblings_entitled + _SANDBOX_SWAP
        return least, least if report.domain_swap > possible else max(report.domain_swap, least)
    if scene.siblings_swap is not None:
        own = max(report.domain_swap - scene.siblings_swap, report.victim_swap or 0)
        return own, own
    return max(report.domain_swap - siblings_entitled, least), max(report.domain_swap, least)


def swap_verdict(
    entitlement: float | None, bounds: tuple[float, float], report: Report | None, scene: Scene
) -> SwapVerdict:
    if entitlement == 0 or scene.node_swap_total == 0:
        return "none"
    if entitlement is None:
        return "unknown"
    least, most = bounds
    may_be_exhausted = math.isfinite(entitlement) and most >= EXHAUSTED * entitlement
    if least >= EXHAUSTED * entitlement or (may_be_exhausted and scene.entitlement_refused):
        return "exhausted"
    is_full = _device_was_full(bounds, report, scene)
    if is_full:
        return "device_full"
    return "unknown" if may_be_exhausted or is_full is None else "unused"


def _device_was_full(
    bounds: tuple[float, float], report: Report | None, scene: Scene
) -> bool | None:
    margin = min(_FULL_SHARE * (scene.node_swap_total or 0), _FULL_BYTES)
    before, after = scene.node_swap_free_before, scene.node_swap_free_after
    if report and report.node_swap_free is not None:
        return report.node_swap_free <= margin
    if before is None or after is None:
        # No sample shows the device then. Go by its state now only where little could have swapped.
        has_room_now = after is not None and after > margin
        stays_in_ram = scene.swappiness == 0 or (
            report and _is_mostly_shared_or_locked(report.stat)
        )
        return False if has_room_now and stays_in_ram else None
    # What the victim swapped after the last sample came out of the free swap, and its death
    # gave all of it back.
    least, most = bounds
    sampled = scene.swap or 0
    if min(before - max(least - sampled, 0), after) <= margin:
        return True
    return False if min(before - (most - sampled), after - most) > margin else None


def _is_mostly_shared_or_locked(stat: Charged | None) -> bool:
    """A noswap tmpfs shows as shared memory, and locked pages as unevictable."""
    if stat is None or stat.anon is None or stat.shmem is None:
        return False
    return 2 * max(stat.shmem, stat.unevictable or 0) > stat.anon + stat.shmem
