"""What a command asks of the source of its answers, and the usual one: a running agent."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from swaplens.api.schema.incidents import ContainerProcesses
from swaplens.api.schema.top import Top
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident
from swaplens.sampling.settings import TICK_SECONDS

if TYPE_CHECKING:
    from swaplens.client.agent_api import AgentPages


class KillHistory(NamedTuple):
    """All that `oom` needs."""

    incidents: Sequence[Incident]
    top: Top | None = None
    pods: Callable[[], Sequence[Pod]] | None = None
    caveat: str = ""


class Origin(Protocol):
    name: str

    def top(self) -> Top: ...

    def follow(self) -> Iterator[Top | SwaplensError]:
        """About once a second. An error is yielded if it may pass, and raised if not."""

    def history(self) -> KillHistory: ...

    def processes(self) -> Sequence[ContainerProcesses]:
        """To go with the last `Top`."""


class AgentOrigin:
    def __init__(self, url: str, ca_file: Path | None = None, insecure: bool = False) -> None:
        from swaplens.client.agent_api import AgentApi

        self.api = AgentApi(url, ca_file, insecure)
        self.name = f"the agent at {self.api.url}"

    def top(self) -> Top:
        return self.api.top()

    def follow(self) -> Iterator[Top | SwaplensError]:
        yield self.top()
        while True:
            time.sleep(TICK_SECONDS)
            try:
                yield self.top()
            except SwaplensError as error:
                yield error

    def history(self) -> KillHistory:
        return history_of(self.api)

    def processes(self) -> Sequence[ContainerProcesses]:
        return self.api.processes()


def history_of(agent: "AgentPages") -> KillHistory:
    incidents = agent.incidents()
    try:
        return KillHistory(incidents, agent.top(), agent.pods)
    except SwaplensError as error:  # An agent that is stuck still serves its incidents.
        return KillHistory(incidents, caveat=str(error))
