"""What NVML says, and each container's share of it.

`NvmlAnswer` and `Device` are a stored format: captures hold them as JSON, under these field names
and with defaults left out. A field may be added. None may be renamed or given another default.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

_RECOVERY_XID = 154  # Follows a fault, to say what it takes to recover.

Holdings = Mapping[tuple[str, str], int]  # Bytes by a container's cgroup and the device's UUID.


class Device(Struct, frozen=True, omit_defaults=True):
    """A whole GPU, or one MIG device of `parent_uuid`."""

    uuid: str
    model: str = ""
    bus: str = ""  # The PCI address, as the kernel log has it.
    parent_uuid: str = ""
    instance: int | None = None  # MIG devices in the same GPU instance share its memory.
    used: int | None = None
    total: int | None = None
    reserved: int | None = None
    utilization: float | None = None
    processes: dict[int, int] = {}  # Bytes by PID.

    @property
    def pool(self) -> tuple[str, int | None]:
        """Names the memory that `used` is a figure of."""
        return (self.uuid, None) if self.instance is None else (self.parent_uuid, self.instance)


class NvmlAnswer(Struct, frozen=True, omit_defaults=True):
    """One poll of NVML."""

    problem: str = ""  # Why NVML as a whole gave nothing.
    has_library: bool = True
    has_version_mismatch: bool = False  # The library is not of the driver's version.
    driver: str = ""
    devices: tuple[Device, ...] = ()
    faults: tuple[str, ...] = ()  # Of single calls.
    xids: tuple[tuple[str, int], ...] = ()  # By UUID, those raised during the poll.

    @property
    def is_usable(self) -> bool:
        """A device that gives its name and fails every reading does not count."""
        has_figures = (d.used is not None or d.utilization is not None for d in self.devices)
        return any(has_figures) or (bool(self.devices) and not self.faults)


class XidCounts:
    """Xid errors by GPU, from either the kernel log or the polls."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[int, int | None]] = {}

    def add(self, gpu: str, number: int) -> None:
        count, last = self.of(gpu)
        self._counts[gpu] = (count + 1, (last or number) if number == _RECOVERY_XID else number)

    def of(self, gpu: str) -> tuple[int, int | None]:
        """How many there were, and the number of the last fault."""
        return self._counts.get(gpu, (0, None))


def attribute(devices: Sequence[Device], owners: Mapping[int, str | None]) -> Holdings:
    """Add up each container's processes. `owners` gives the container of a PID."""
    held: Counter[tuple[str, str]] = Counter()
    counted = set()
    for device in devices:
        pool = device.pool
        for pid, size in device.processes.items():
            if (owner := owners.get(pid)) and (pool, pid) not in counted:
                counted.add((pool, pid))
                held[owner, device.uuid] += size
    return held


def unattributed(devices: Sequence[Device], held: Holdings) -> dict[str, int]:
    """By UUID. Each byte stands once, so the figures of a node can be summed."""
    pools = {device.uuid: device.pool for device in devices}
    claimed: Counter[tuple[str, int | None]] = Counter()
    for (_, uuid), size in held.items():
        claimed[pools[uuid]] += size
    split = {device.parent_uuid for device in devices}
    first_of_pool = {d.pool: d for d in reversed(devices) if d.uuid not in split}
    return {
        # The device and its processes are read a moment apart.
        device.uuid: max(device.used - claimed[pool], 0)
        for pool, device in first_of_pool.items()
        if device.used is not None
    }
