"""What `top` asks of a cluster: every node, or that of one pod."""

from collections.abc import Iterator

from msgspec import structs

from swaplens.api.schema.top import Top
from swaplens.client.agent_api import AgentPages
from swaplens.client.cluster.answers import Answers
from swaplens.client.cluster.fleet import Fleet, Question, some_answer
from swaplens.client.pod_top import pod_top
from swaplens.errors import SwaplensError


def ask_for_tops(fleet: Fleet, pod: str | None, namespace: str | None) -> Answers[Top]:
    answers = some_answer(fleet.ask(*_asked(fleet, pod, namespace, may_wait=True)))
    if pod and answers.is_complete and not any(top.containers for top in answers.by_node.values()):
        raise SwaplensError(f"no pod named {pod} runs, according to {answers.coverage}")
    return answers


def follow_tops(fleet: Fleet, pod: str | None, namespace: str | None) -> Iterator[Answers[Top]]:
    return fleet.follow(*_asked(fleet, pod, namespace, may_wait=False))


def _asked(
    fleet: Fleet, pod: str | None, namespace: str | None, *, may_wait: bool
) -> tuple[Question[Top], tuple[str, ...]]:
    """The question, and the nodes to put it to."""
    if not pod:
        return AgentPages.top, ()
    where = fleet.locate(pod, namespace)
    name = f"{where.namespace}/{pod}" if where.namespace and "/" not in pod else pod

    def question(agent: AgentPages) -> Top:
        top = agent.top()
        if not any(name in (row.pod, f"{row.namespace}/{row.pod}") for row in top.containers):
            return structs.replace(top, containers=())
        return pod_top(lambda: top, name, agent.processes, is_live=may_wait)

    return question, () if fleet.settings.nodes else where.nodes
