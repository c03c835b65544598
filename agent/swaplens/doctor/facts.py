"""What `swaplens doctor` knows of a node, and what it says of each thing that it checks."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from swaplens.model.entitlement import Entitlement
from swaplens.model.identity.census import CgroupTrouble
from swaplens.model.snapshot import Snapshot, Status

# Only "fail" means that the agent cannot report swap and kills by container.
Verdict = Literal["ok", "skip", "warn", "fail"]

UserSpaceKiller = Literal["systemd-oomd", "earlyoom", "Talos"]


class Check(Struct, frozen=True):
    check: str
    status: Verdict
    message: str
    fix: str | None = None


class Outcome(NamedTuple):
    """A check without its name."""

    status: Verdict
    message: str
    fix: str | None = None


class SwapLimit(NamedTuple):
    container: str
    swap_limit: float
    expected: Entitlement | None  # By the kubelet's formula.


class Disk(NamedTuple):
    name: str
    kind: Literal["nvme", "ssd", "rotating", "network"]
    size: int | None


class Service(NamedTuple):
    name: str
    slice: str  # The top-level cgroup that it is, or lies in.
    swap: int | None
    may_swap: bool | None  # By its own memory.swap.max and those above it.


class Access(NamedTuple):
    """What the API server says that the credentials may do."""

    server: str
    allowed: Mapping[str, bool]  # By verb and resource, such as "list pods".
    problem: str = ""


class GpuFacts(NamedTuple):
    is_read: bool = False
    is_present: bool = False
    problem: str = ""
    sees_host_pids: bool | None = None
    has_version_mismatch: bool = False


class Facts(Struct, frozen=True):
    snapshot: Snapshot
    page_size: int
    cgroup_trouble: CgroupTrouble | None
    cgroup_options: Sequence[str] | None  # None where no mount table shows cgroup2.
    has_kubelet: bool
    swap_limits: Sequence[SwapLimit]
    prospects: Mapping[str, Entitlement | None]  # By container, on a node with no swap yet.
    disks: Sequence[Disk]  # Only on such a node.
    services: Sequence[Service]
    killers: Sequence[UserSpaceKiller]
    gpu: GpuFacts
    access: Access | None

    def source(self, name: str) -> Status | None:
        return next((status for status in self.snapshot.sources if status.name == name), None)
