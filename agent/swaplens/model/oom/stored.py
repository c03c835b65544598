"""Kills as they are kept between runs.

The private structs are the stored format, so their fields are never renamed, and a new one has a
default. The records that the model works on are free to change.
"""

import msgspec
from msgspec import Struct

from swaplens.model.journal import Entry, pack
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import Attribution, Count, Kill, Ledger
from swaplens.model.oom.report import Charged, KilledProcess, Report
from swaplens.model.oom.tally import KillAccount, LatestKill, Tally
from swaplens.model.snapshot import Boundary, LastKill, SwapVerdict

COLLECTOR = "kills"
CAUSE = "oom_kill"


class _Victim(Struct):
    name: str
    pid: int
    anon_bytes: int
    oom_score_adj: int | None


class _Stat(Struct):
    anon: int | None
    file: int | None
    shmem: int | None
    kernel: int | None
    unevictable: int | None


class _Report(Struct):
    sequence: int
    uptime: float
    victim: _Victim
    node_wide: bool
    path: str | None
    as_group: bool
    counted: int
    processes: int
    time: float | None
    domain: str | None
    domain_limit: int | None
    domain_swap: int | None
    stat: _Stat | None
    victim_swap: int | None
    node_swap_free: int | None
    numa_nodes: str | None = None


class _Kill(Struct):
    id: str
    path: str
    seen: float
    time: float | None
    booked_at: str
    booked: tuple[int, int]  # `oom_kill` and `oom_group_kill`.
    report: _Report | None
    ended: str
    approximate: bool
    number: int
    counted_on: tuple[str | None, str | None, str | None] | None = None  # Unit, pod UID, container.


class _Ledger(Struct):
    boot_id: str
    kills: list[_Kill]
    bookings: dict[str, tuple[int, int]]
    last_sequence: int
    counted_containers: dict[str, None]
    most_statuses: int = 0
    boot_time: float | None = None


class _Verdict(Struct):
    time: float
    boundary: Boundary
    swap: SwapVerdict


class _Last(Struct):
    incident: str
    kill: _Verdict


class _Account(Struct):
    active: float
    name: tuple[str, str] | None
    total: int
    containers: dict[str, int]
    last: dict[str, _Last]


class _Tally(Struct):
    node: dict[Boundary, int]
    pods: dict[str, _Account]
    units: dict[str, _Account]
    last_on_node: dict[str, _Last]


class _State(Struct):
    ledger: _Ledger
    tally: _Tally


def entry_of(incident: Incident) -> Entry:
    name = incident.workload or incident.pod
    owner = f"{incident.namespace}/{name}" if name else incident.subject
    time = incident.time.timestamp() if incident.time else None
    packed = pack(msgspec.json.encode(incident))
    return Entry(incident.id, CAUSE, owner, time, end=time, packed=packed)


def decode_incident(text: bytes) -> Incident:
    return msgspec.json.decode(text, type=Incident)


def encode_state(ledger: Ledger, tally: Tally) -> bytes:
    state = _State(
        _Ledger(
            ledger.boot_id,
            list(map(_store_kill, ledger.kills)),
            {path: (count.kills, count.groups) for path, count in ledger.bookings.items()},
            ledger.last_sequence,
            ledger.counted_containers,
            ledger.most_statuses,
            ledger.boot_time,
        ),
        _Tally(
            tally.node,
            _store_accounts(tally.pods),
            _store_accounts(tally.units),
            _store_last(tally.last_on_node),
        ),
    )
    return msgspec.json.encode(state)


def decode_state(text: bytes) -> tuple[Ledger, Tally]:
    """Raises ValueError on a malformed one."""
    state = msgspec.json.decode(text, type=_State)
    ledger = Ledger(
        boot_id=state.ledger.boot_id,
        kills=list(map(_load_kill, state.ledger.kills)),
        bookings={path: Count(*count) for path, count in state.ledger.bookings.items()},
        last_sequence=state.ledger.last_sequence,
        counted_containers=state.ledger.counted_containers,
        most_statuses=state.ledger.most_statuses,
        boot_time=state.ledger.boot_time,
    )
    return ledger, Tally(
        node=state.tally.node,
        pods=_load_accounts(state.tally.pods),
        units=_load_accounts(state.tally.units),
        last_on_node=_load_last(state.tally.last_on_node),
    )


def _store_kill(kill: Kill) -> _Kill:
    on = kill.counted_on
    return _Kill(
        id=kill.id,
        path=kill.path,
        seen=kill.seen,
        time=kill.time,
        booked_at=kill.booked_at,
        booked=(kill.booked.kills, kill.booked.groups),
        report=_store_report(kill.report) if kill.report else None,
        ended=kill.ended,
        approximate=kill.approximate,
        number=kill.number,
        counted_on=(on.unit, on.pod_uid, on.container) if on else None,
    )


def _load_kill(kill: _Kill) -> Kill:
    return Kill(
        id=kill.id,
        path=kill.path,
        seen=kill.seen,
        time=kill.time,
        booked_at=kill.booked_at,
        booked=Count(*kill.booked),
        report=_load_report(kill.report) if kill.report else None,
        ended=kill.ended,
        approximate=kill.approximate,
        number=kill.number,
        counted_on=Attribution(*kill.counted_on) if kill.counted_on else None,
    )


def _store_report(report: Report) -> _Report:
    victim, stat = report.victim, report.stat
    return _Report(
        report.sequence,
        report.uptime,
        _Victim(victim.name, victim.pid, victim.anon, victim.oom_score_adj),
        report.node_wide,
        report.path,
        report.as_group,
        report.counted,
        report.processes,
        report.time,
        report.domain,
        report.domain_limit,
        report.domain_swap,
        _Stat(stat.anon, stat.file, stat.shmem, stat.kernel, stat.unevictable) if stat else None,
        report.victim_swap,
        report.node_swap_free,
        report.numa_nodes,
    )


def _load_report(report: _Report) -> Report:
    victim, s = report.victim, report.stat
    return Report(
        sequence=report.sequence,
        uptime=report.uptime,
        victim=KilledProcess(victim.name, victim.pid, victim.anon_bytes, victim.oom_score_adj),
        node_wide=report.node_wide,
        path=report.path,
        as_group=report.as_group,
        counted=report.counted,
        processes=report.processes,
        time=report.time,
        domain=report.domain,
        domain_limit=report.domain_limit,
        domain_swap=report.domain_swap,
        stat=Charged(s.anon, s.file, s.shmem, s.kernel, s.unevictable) if s else None,
        victim_swap=report.victim_swap,
        node_swap_free=report.node_swap_free,
        numa_nodes=report.numa_nodes,
    )


def _store_accounts(accounts: dict[str, KillAccount]) -> dict[str, _Account]:
    return {
        key: _Account(a.active, a.name, a.total, a.containers, _store_last(a.last))
        for key, a in accounts.items()
    }


def _load_accounts(accounts: dict[str, _Account]) -> dict[str, KillAccount]:
    return {
        key: KillAccount(a.active, a.name, a.total, a.containers, _load_last(a.last))
        for key, a in accounts.items()
    }


def _store_last(last: dict[str, LatestKill]) -> dict[str, _Last]:
    return {
        key: _Last(each.incident, _Verdict(each.kill.time, each.kill.boundary, each.kill.swap))
        for key, each in last.items()
    }


def _load_last(last: dict[str, _Last]) -> dict[str, LatestKill]:
    return {
        key: LatestKill(each.incident, LastKill(each.kill.time, each.kill.boundary, each.kill.swap))
        for key, each in last.items()
    }
