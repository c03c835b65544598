"""The checks that come from a running agent."""

from swaplens.api.schema.doctor import FORMAT, DoctorPage
from swaplens.client.agent_api import AgentPages
from swaplens.doctor.facts import Check, Outcome
from swaplens.doctor.source_checks import running_agent
from swaplens.errors import SwaplensError


def check_agent(agent: AgentPages) -> Check:
    """Only how the agent is, for beside the checks of a node that this process reads itself."""
    try:
        outcome = running_agent(agent.top().down)
    except SwaplensError as error:
        outcome = Outcome("warn", str(error), "Check --url, and read the agent's log.")
    return Check("agent", *outcome)


def ask_for_checks(agent: AgentPages) -> list[Check]:
    page = agent.page("doctor", DoctorPage, version=FORMAT)
    return [Check(each.check, each.status, each.message, each.fix) for each in page.checks]
