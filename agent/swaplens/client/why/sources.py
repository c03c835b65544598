"""Puts an inquiry to an agent, a capture, a node, a log or a cluster."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from swaplens.client.agent_api import AgentPages
from swaplens.client.incident_log import LineProgress, log_name, open_log, read_incidents
from swaplens.client.origins import AgentOrigin, CaptureOrigin, NodeOrigin, Origin
from swaplens.client.selection import has_the_latest
from swaplens.client.why.accounts import Account, Inquiry, ask_agent, read_logged, read_published
from swaplens.client.why.answer import Findings
from swaplens.client.why.fetching import Allowance
from swaplens.client.why.window import Window, period_of

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Answers
    from swaplens.client.cluster.fleet import Fleet

_CLUSTER_LIST = Window(since=timedelta(days=1))


def ask_origin(origin: Origin, inquiry: Inquiry) -> Findings:
    if isinstance(origin, AgentOrigin):
        account = ask_agent(origin.api, inquiry)
    else:
        assert isinstance(origin, CaptureOrigin | NodeOrigin)
        is_capture = isinstance(origin, CaptureOrigin)
        account = read_published(origin.published(), inquiry, is_capture=is_capture)
    return Findings(
        inquiry, origin.name + " (a recording)" * (account.witnessed == "capture"), [account]
    )


def ask_log(path: Path, inquiry: Inquiry, progress: LineProgress) -> Findings:
    source = log_name(path)
    with open_log(path) as lines:
        about = inquiry.name, inquiry.namespace
        logged = read_incidents(progress(lines, "Reading", "lines"), source, about)
    return Findings(inquiry, source, [read_logged(logged, inquiry)])


def ask_cluster(
    fleet: "Fleet", inquiry: Inquiry, *, lists_each: bool
) -> tuple[Findings, "Answers[Account]"]:
    from msgspec.structs import replace

    from swaplens.client.cluster.fleet import some_answer

    is_about_a_moment = inquiry.window.at is not None

    def has_news(account: Account) -> bool:
        ends = [period_of(each, account.now).end for each in account.incidents]
        return bool(ends) if is_about_a_moment else has_the_latest(ends, account.named_pods)

    def question(agent: AgentPages) -> Account:
        return ask_agent(agent, inquiry, allowance)

    needs_details = bool(inquiry.name) or lists_each or is_about_a_moment
    allowance: Allowance | None = Allowance(is_brief=not needs_details)
    if inquiry.name:
        where = fleet.locate(inquiry.name, inquiry.namespace)
        inquiry = inquiry._replace(namespace=inquiry.namespace or where.namespace)
        if where.is_pod and where.namespace:
            allowance = None  # One pod has been on few nodes.
        answers = fleet.ask_about(where, question, has_news=has_news)
    else:
        window = _CLUSTER_LIST if inquiry.window == Window() else inquiry.window
        inquiry = inquiry._replace(window=window, needs_details=needs_details)
        answers = fleet.ask(question)
    answers = some_answer(answers).doubting(lambda account: account.is_stuck, "incidents")
    accounts = [replace(each, node=node) for node, each in answers.by_node.items()]
    return Findings(inquiry, answers.coverage, accounts, answers.is_complete), answers
