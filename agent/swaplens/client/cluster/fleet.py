"""Asks one node's agent, or all of them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread
from typing import Any, NamedTuple

from swaplens.client.agent_api import AgentPages, OlderAgentError
from swaplens.client.cluster.agents import ROLE_HINT, AgentList, find_agents
from swaplens.client.cluster.answers import Answer, Answers, Gap, described
from swaplens.client.cluster.connection import NoAnswerError, PodConnection, PodPort
from swaplens.client.cluster.fan_out import fan_out, most_connections
from swaplens.client.cluster.whereabouts import Whereabouts, locate
from swaplens.client.incident_log import MAX_SIZE
from swaplens.errors import SwaplensError
from swaplens.kube.client import ApiError, KubeClient

Question = Callable[[AgentPages], Answer]
Progress = Callable[[Iterator[Any], int], Iterable[Any]]  # From the answers, and their count.

_LEAST_PAUSE_SECONDS = 2.0
_FOLLOWED_A_SECOND = 50  # Nodes. A larger cluster is refreshed less often.
_RELIST_SECONDS = 15.0
_HEAD_START = 0.2  # Of the timeout.


class FleetSettings(NamedTuple):
    nodes: Sequence[str] = ()  # Empty for all.
    agent_namespace: str | None = None
    all_namespaces: bool = False
    timeout: float = 10.0  # For all that one node is asked.


class _ForwardedAgent(AgentPages):
    def __init__(self, connection: PodConnection, deadline: float) -> None:
        self.name = str(connection.target)
        self._connection, self._deadline = connection, deadline

    def fetch(self, path: str) -> tuple[int, bytes]:
        return self._connection.request(path, deadline=self._deadline, limit=MAX_SIZE)


class Fleet:
    """A question runs on a thread for each node. Its SwaplensError becomes that node's `Gap`."""

    def __init__(
        self, client: KubeClient, settings: FleetSettings, progress: Progress | None = None
    ) -> None:
        self.client, self.settings = client, settings
        self._progress = progress

    def ask(self, question: Question[Answer], nodes: Sequence[str] = ()) -> Answers[Answer]:
        """Ask `nodes`, or else all that the settings allow."""
        return self._ask(question, self._find(nodes), progress=self._progress)

    def locate(self, name: str, namespace: str | None) -> Whereabouts:
        return locate(self.client, name, namespace, all_namespaces=self.settings.all_namespaces)

    def ask_about(
        self, where: Whereabouts, question: Question[Answer], *, has_news: Callable[[Answer], bool]
    ) -> Answers[Answer]:
        """Ask a pod's own node. Ask all for a workload and for a pod that is gone.

        All are also asked where the pod's node has no news, and its name may have moved there.
        That node only has a head start, so that its timeout and theirs do not add up.
        """
        if self.settings.nodes or not (where.is_pod and where.nodes):
            return self.ask(question).needing(where.nodes)
        if not where.may_have_moved:
            return self.ask(question, where.nodes)
        near = _in_background(lambda: self._ask(question, self._find(where.nodes)))

        def is_enough() -> bool:
            return any(map(has_news, near.result().by_node.values()))

        if wait([near], self.settings.timeout * _HEAD_START).done and is_enough():
            return near.result()
        far = self._ask(question, _without(self._find(), where.nodes), progress=self._progress)
        return near.result() if is_enough() else _joined(near.result(), far)

    def follow(
        self, question: Question[Answer], nodes: Sequence[str] = ()
    ) -> Iterator[Answers[Answer]]:
        """Ask again and again. Nodes that fail are tried apart, so that they hold up no other."""
        kept: dict[PodPort, PodConnection] = {}
        agents = self._find(nodes)
        answers = some_answer(self._ask(question, agents, kept, self._progress))
        retry: Future[tuple[AgentList, Answers[Answer]]] | None = None
        next_retry = time.monotonic() + _RELIST_SECONDS
        while True:
            yield answers
            time.sleep(max(len(answers.by_node) / _FOLLOWED_A_SECOND, _LEAST_PAUSE_SECONDS))
            if retry and retry.done():
                try:
                    agents, late = retry.result()
                    answers = _updated(answers, late, agents)
                except SwaplensError as error:
                    gap = Gap(None, "error", f"a new node would go unnoticed: {error}")
                    answers = Answers(answers.by_node, [gap, *(g for g in answers.gaps if g.node)])
                retry, next_retry = None, time.monotonic() + _RELIST_SECONDS
            elif not retry and time.monotonic() >= next_retry:
                retry = _in_background(
                    partial(self._ask_the_rest, question, nodes, list(answers.by_node))
                )
            well = {node: agents.by_node[node] for node in answers.by_node}
            for target in kept.keys() - well.values():
                kept.pop(target).close()
            answers = self._ask(question, AgentList(well, list(answers.gaps)), kept)

    def _ask_the_rest(
        self, question: Question[Answer], nodes: Sequence[str], well: Sequence[str]
    ) -> tuple[AgentList, Answers[Answer]]:
        agents = self._find(nodes)
        rest = _without(agents, well)._replace(gaps=agents.gaps)
        return agents, self._ask(question, rest, most=most_connections() // 4)

    def _find(self, nodes: Sequence[str] = ()) -> AgentList:
        return find_agents(self.client, self.settings.agent_namespace, nodes or self.settings.nodes)

    def _ask(
        self,
        question: Question[Answer],
        agents: AgentList,
        kept: dict[PodPort, PodConnection] | None = None,
        progress: Progress | None = None,
        most: int | None = None,
    ) -> Answers[Answer]:
        """Connections stay open in `kept`, where there are descriptors enough."""
        room = most_connections() * (4 if kept is None else 3) // 4 or 1
        pool = kept if len(agents.by_node) <= room else None

        def ask_one(node: str) -> Answer | Gap:
            target = agents.by_node[node]
            connection = PodConnection(self.client, target)
            connection = connection if pool is None else pool.setdefault(target, connection)
            try:
                deadline = time.monotonic() + self.settings.timeout
                return question(_ForwardedAgent(connection, deadline))
            except SwaplensError as error:
                return self._gap(node, target, error)
            finally:
                if pool is None:
                    connection.close()

        ending = fan_out(
            ask_one, list(agents.by_node), most or room, is_answer=lambda r: not isinstance(r, Gap)
        )
        results = dict(progress(ending, len(agents.by_node)) if progress else ending)
        gaps = [*agents.gaps, *(each for each in results.values() if isinstance(each, Gap))]
        by_node = {n: r for n in agents.by_node if not isinstance(r := results[n], Gap)}
        return Answers(by_node, sorted(gaps, key=lambda gap: gap.node or ""), agents.unfit)

    def _gap(self, node: str, target: PodPort, error: SwaplensError) -> Gap:
        """Worded without the pod's name where that can be, so that equal failures group."""
        if isinstance(error, NoAnswerError):
            return Gap(node, "timeout", f"no answer in {self.settings.timeout:g} s")
        if isinstance(error, OlderAgentError):
            return Gap(node, "older_agent", str(error))
        # A kubelet that refuses the API server gives a 403 too.
        if isinstance(error, ApiError) and error.status == 403 and "portforward" in str(error):
            right = f"get and create pods/portforward in {target.namespace}"
            return Gap(node, "forbidden", f"you may not {right}: {ROLE_HINT}")
        said = str(error).replace(f"the agent at {target}", "its agent")
        said = said.replace(str(target), "its agent")
        is_down = said.startswith(("cannot reach its agent", "its agent is not ready"))
        return Gap(node, "agent_down" if is_down else "error", said)


def some_answer(answers: Answers[Answer]) -> Answers[Answer]:
    """Raises where no agent answered, since there is then nothing to show."""
    if not answers.by_node:
        raise SwaplensError(f"no agent answered: {'; '.join(described(answers.gaps)[:5])}")
    return answers


def _in_background(call: Callable[[], Answer]) -> Future[Answer]:
    """On a daemon thread, so that Ctrl-C does not wait for it."""
    result: Future[Answer] = Future()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return result


def _without(agents: AgentList, nodes: Iterable[str]) -> AgentList:
    left_out = set(nodes)
    return AgentList(
        {node: target for node, target in agents.by_node.items() if node not in left_out},
        [gap for gap in agents.gaps if gap.node not in left_out],
        [node for node in agents.unfit if node not in left_out],
    )


def _joined(one: Answers[Answer], other: Answers[Answer]) -> Answers[Answer]:
    by_node = {**one.by_node, **other.by_node}
    return Answers(by_node, [*one.gaps, *other.gaps], [*one.unfit, *other.unfit])


def _updated(old: Answers[Answer], late: Answers[Answer], agents: AgentList) -> Answers[Answer]:
    """Forget the nodes that have left. Keep the gaps of those that failed during the retry."""
    retried = {*late.by_node, *(gap.node for gap in late.gaps)}
    others = agents.by_node.keys() - retried
    by_node = {node: answer for node, answer in old.by_node.items() if node in others}
    return _joined(Answers(by_node, [gap for gap in old.gaps if gap.node in others]), late)
