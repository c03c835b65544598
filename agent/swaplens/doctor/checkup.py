"""Runs every check on a node or a capture."""

from pathlib import Path

from swaplens.client.agent_api import AgentApi
from swaplens.doctor.access import review_access
from swaplens.doctor.examination import examine
from swaplens.doctor.facts import Check, Facts, Outcome
from swaplens.doctor.source_checks import SOURCE_CHECKS, running_agent
from swaplens.doctor.swap_checks import SWAP_CHECKS
from swaplens.errors import SwaplensError
from swaplens.sampling.live import NodeSettings, open_node
from swaplens.sampling.replay import Replay


def check_node(settings: NodeSettings, *, events: bool) -> list[Check]:
    rights = ["list pods", "watch pods", *(["create events"] if events else [])]
    with open_node(settings, follow=False) as node:
        access = review_access(node.client, rights) if node.client else None
        return _checks(examine(node.inputs.host, next(node.run()), access))


def check_capture(path: Path) -> list[Check]:
    replay = Replay(path)
    return _checks(examine(replay.host, replay.end()))


def check_agent(api: AgentApi) -> Check:
    try:
        outcome = running_agent(api.url, api.top().down)
    except SwaplensError as error:
        outcome = Outcome("warn", str(error), "Check --url, and read the agent's log.")
    return Check("agent", *outcome)


def _checks(facts: Facts) -> list[Check]:
    return [Check(name, *check(facts)) for name, check in {**SOURCE_CHECKS, **SWAP_CHECKS}.items()]
