"""One decision of the OOM killer, as the kernel log tells it."""

from msgspec import Struct

from swaplens.model.readings import Stat


class Victim(Struct, frozen=True):
    name: str
    pid: int
    anon_bytes: int
    oom_score_adj: int | None = None


class Report(Struct, frozen=True):
    """In a storm the kernel leaves out all but the victim, and for a group kill its cgroup."""

    sequence: int  # Of the first "Killed process" record.
    uptime: float
    victim: Victim
    node_wide: bool
    path: str | None = None  # The victim's cgroup.
    as_group: bool = False
    counted: int = 1  # What it added to `oom_kill`: one for each "Killed process" record.
    processes: int = 1
    time: float | None = None
    # The cgroup whose limit was hit, and its state at that moment.
    domain: str | None = None
    domain_limit: int | None = None
    domain_swap: int | None = None
    stat: Stat | None = None
    victim_swap: int | None = None
    node_swap_free: int | None = None
