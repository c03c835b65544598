"""Runs every check on a node or a capture."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from swaplens.api.schema.doctor import FORMAT, DoctorPage, ServedCheck
from swaplens.collector import Published
from swaplens.doctor.access import agent_rights, review_access
from swaplens.doctor.examination import examine
from swaplens.doctor.facts import Check, Facts, Outcome
from swaplens.doctor.source_checks import SOURCE_CHECKS, running_agent
from swaplens.doctor.swap_checks import SWAP_CHECKS
from swaplens.doctor.swap_devices import DEVICE_CHECKS
from swaplens.sampling.live import open_node
from swaplens.sampling.replay import Replay
from swaplens.sampling.settings import NodeSettings

# What decides whether a node with no swap may get some.
_BEFORE_SWAP = ("swap counters", "swap device", "swappiness", "services")


def check_node(settings: NodeSettings, *, events: bool) -> list[Check]:
    with open_node(settings, follow=False) as node:
        access = review_access(node.client, agent_rights(events=events)) if node.client else None
        return checks_of(examine(node.inputs.host, next(node.run()), access))


def check_capture(path: Path) -> list[Check]:
    replay = Replay(path)
    return checks_of(examine(replay.host, replay.end()))


def page_of(checks: Sequence[Check], published: Published) -> bytes:
    statuses = (*published.snapshot.sources, *published.vitals.sink.statuses())
    own = Check("agent", *running_agent([status for status in statuses if not status.up]))
    served = (ServedCheck(c.check, c.status, c.message, c.fix) for c in (own, *checks))
    return msgspec.json.encode(DoctorPage(FORMAT, published.snapshot.time, tuple(served)))


def checks_of(facts: Facts) -> list[Check]:
    table = {**SOURCE_CHECKS, **DEVICE_CHECKS, **SWAP_CHECKS}
    checks = [Check(name, *check(facts)) for name, check in table.items()]
    if facts.snapshot.memory.node.swap_total == 0:
        checks.append(Check("safe to swap", *_is_safe(checks)))
    return checks


def _is_safe(checks: Sequence[Check]) -> Outcome:
    deciding = [check for check in checks if check.check in _BEFORE_SWAP or check.status == "fail"]
    if wrong := [check.check for check in deciding if check.status in ("warn", "fail")]:
        return Outcome("warn", "not yet", f"Before you turn it on, see above: {', '.join(wrong)}.")
    if unknown := [check.check for check in deciding if check.status == "skip"]:
        return Outcome("skip", f"unknown, since these could not be checked: {', '.join(unknown)}")
    return Outcome(
        "ok", "yes, once the kubelet has failSwapOn: false, without which it won't start"
    )
