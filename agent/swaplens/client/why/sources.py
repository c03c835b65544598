"""Puts an inquiry to an agent, a capture, a node, a log or a cluster."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from swaplens.client.agent_api import AgentPages
from swaplens.client.incident_log import LineProgress, log_name, open_log, read_incidents
from swaplens.client.origins import AgentOrigin, Origin
from swaplens.client.selection import has_the_latest
from swaplens.client.why.accounts import Account, Inquiry, ask_agent, read_logged, read_published
from swaplens.client.why.answer import Findings
from swaplens.client.why.fetching import Allowance
from swaplens.client.why.window import Window, period_of

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Answers
    from swaplens.client.cluster.fleet import Fleet
    from swaplens.client.cluster.whereabouts import Whereabouts

_OTHERS_SPARED = (
    "this pod is over a day old, so no other node was asked about earlier pods of its name;"
    " --since 30d reaches further back"
)


def ask_origin(origin: Origin, inquiry: Inquiry) -> Findings:
    if isinstance(origin, AgentOrigin):
        account = ask_agent(origin.api, inquiry)
    else:
        from swaplens.client.sampled import CaptureOrigin, NodeOrigin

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
    from swaplens.client.cluster.fleet import some_answer

    if inquiry.name:
        where = fleet.locate(inquiry.name, inquiry.namespace)
        inquiry = inquiry._replace(namespace=inquiry.namespace or where.namespace)
        answers = _ask_about(fleet, where, inquiry)
    else:
        needs_details = lists_each or inquiry.window.at is not None
        inquiry = inquiry._replace(window=_or_last_day(inquiry.window), needs_details=needs_details)
        allowance = Allowance(is_brief=not needs_details)
        answers = fleet.ask(lambda agent: ask_agent(agent, inquiry, allowance))
    answers = some_answer(answers).doubting(lambda account: account.is_stuck, "incidents")
    accounts = [replace(each, node=node) for node, each in answers.by_node.items()]
    return Findings(inquiry, answers.coverage, accounts, answers.is_complete), answers


def _ask_about(fleet: "Fleet", where: "Whereabouts", inquiry: Inquiry) -> "Answers[Account]":
    window = inquiry.window
    is_one_pod = where.is_pod and where.namespace
    allowance = None if is_one_pod else Allowance(is_brief=False)

    def has_the_answer(account: Account) -> bool:
        ends = [period_of(each, account.now).end for each in account.incidents]
        return has_the_latest(ends, account.named_pods) if window.at is None else bool(ends)

    def has_kept_its_name(account: Account) -> bool:
        """For all of the time asked about, so that no other node can know of it."""
        start = _or_last_day(window).period(account.now).start
        return where.is_pod and any(0 < pod.created < start for pod in account.named_pods)

    def question(agent: AgentPages) -> Account:
        account = ask_agent(agent, inquiry, allowance)
        spares_others = has_kept_its_name(account) and not has_the_answer(account)
        is_noted = spares_others and where.may_have_moved and window == Window()
        return replace(account, caveat=_OTHERS_SPARED) if is_noted else account

    return fleet.ask_about(
        where, question, has_news=lambda each: has_the_answer(each) or has_kept_its_name(each)
    )


def _or_last_day(window: Window) -> Window:
    return Window(since=timedelta(days=1)) if window == Window() else window
