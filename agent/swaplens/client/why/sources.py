"""Puts an inquiry to an agent, a capture, a node, a log or a cluster."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from swaplens.client.incident_log import open_log, read_incidents
from swaplens.client.origins import AgentOrigin, CaptureOrigin, NodeOrigin, Origin
from swaplens.client.why.accounts import Account, Inquiry, ask_agent, read_logged, read_published
from swaplens.client.why.answer import Findings

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Answers
    from swaplens.client.cluster.fleet import Fleet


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


def ask_log(
    path: Path, inquiry: Inquiry, progress: Callable[[Iterable[str], str, str], Iterator[str]]
) -> Findings:
    source = "standard input" if path == Path("-") else str(path)
    with open_log(path) as lines:
        about = inquiry.name, inquiry.namespace
        logged = read_incidents(progress(lines, "Reading", "lines"), source, about)
    return Findings(inquiry, source, [read_logged(logged, inquiry)])


def ask_cluster(fleet: "Fleet", inquiry: Inquiry) -> tuple[Findings, "Answers[Account]"]:
    from msgspec.structs import replace

    from swaplens.client.cluster.fleet import some_answer

    if inquiry.name:
        where = fleet.locate(inquiry.name, inquiry.namespace)
        inquiry = inquiry._replace(namespace=inquiry.namespace or where.namespace)
        answers = fleet.ask_about(
            where, lambda agent: ask_agent(agent, inquiry), has_news=lambda a: bool(a.incidents)
        )
    else:
        answers = fleet.ask(lambda agent: ask_agent(agent, inquiry))
    accounts = [replace(each, node=node) for node, each in some_answer(answers).by_node.items()]
    return Findings(inquiry, answers.coverage, accounts, answers.is_complete), answers
