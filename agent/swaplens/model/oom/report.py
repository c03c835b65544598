"""One decision of the OOM killer, as the kernel log tells it."""

from msgspec import Struct

from swaplens.model.incidents.schema import ProcessUse
from swaplens.model.readings import Stat


class KilledProcess(Struct, frozen=True):
    name: str
    pid: int
    anon: int
    oom_score_adj: int | None = None


class Charged(Struct, frozen=True):
    """The part of memory.stat that explains a kill, in bytes."""

    anon: int | None = None
    file: int | None = None
    shmem: int | None = None
    kernel: int | None = None
    unevictable: int | None = None

    @classmethod
    def of(cls, stat: Stat) -> "Charged":
        return cls(stat.anon, stat.file, stat.shmem, stat.kernel, stat.unevictable)


class Report(Struct, frozen=True):
    """Past 10 reports in 5 s the kernel logs only the victim, and for a group kill its cgroup."""

    sequence: int  # Of the first "Killed process" record.
    uptime: float
    victim: KilledProcess
    node_wide: bool  # Physical memory ran out, and no cgroup's limit was hit.
    path: str | None = None  # The victim's cgroup.
    as_group: bool = False
    counted: int = 1  # What it added to `oom_kill`: one for each "Killed process" record.
    processes: int = 1
    time: float | None = None
    # The cgroup whose limit was hit, and its state at that moment.
    domain: str | None = None
    domain_limit: int | None = None
    domain_swap: int | None = None
    stat: Charged | None = None
    victim_swap: int | None = None
    node_swap_free: int | None = None
    numa_nodes: str | None = None  # Such as "0,2-3", where only those ran out.
    tasks: tuple[
        ProcessUse, ...
    ] = ()  # The largest that are known to be of the victim's container.
