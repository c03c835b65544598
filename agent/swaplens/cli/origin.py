"""Where `top` and `oom` get their answers: a running agent, a recording or the node itself."""

import functools
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import click
import msgspec
from click.core import ParameterSource

from swaplens.cli.node import (
    PATH,
    NodeFlags,
    log,
    node_options,
    open_node,
    recording_option,
    sample_once,
)
from swaplens.cli.options import DEFAULT_ADDRESS, option
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.selection import with_repeatable_id
from swaplens.model.snapshot import Snapshot
from swaplens.model.top import Top, top_of
from swaplens.sampling.node_reader import FULL_SECONDS
from swaplens.sampling.sampler import TICK_SECONDS, Published, Sampler

_NODE_FLAGS = [field.name for field in fields(NodeFlags)]
_url = option("--url", metavar="URL", help="Ask the agent at this address.")
_ca_file = option("--ca-file", type=PATH, metavar="FILE", help="Trust this authority for it.")
_insecure = option("--insecure", is_flag=True, help="Accept any certificate from it.")
output_option = option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="What to print."
)


class Record(NamedTuple):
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

    def record(self) -> Record: ...


class Agent:
    def __init__(self, url: str, ca_file: Path | None = None, insecure: bool = False) -> None:
        from swaplens.client.agent_api import AgentApi

        self._api = AgentApi(url, ca_file, insecure)
        self.name = f"the agent at {self._api.url}"

    def top(self) -> Top:
        return self._api.top()

    def follow(self) -> Iterator[Top | SwaplensError]:
        yield self.top()
        while True:
            time.sleep(TICK_SECONDS)
            try:
                yield self.top()
            except SwaplensError as error:
                yield error

    def record(self) -> Record:
        incidents = self._api.incidents()
        try:
            return Record(incidents, self.top(), self._api.pods)
        except SwaplensError as error:  # An agent that is stuck still serves its incidents.
            return Record(incidents, caveat=str(error))


class Recording:
    def __init__(self, path: Path) -> None:
        from swaplens.sampling.replay import Replay

        self._replay = Replay(path)
        self.name = str(path)

    def top(self) -> Top:
        return self._top(self._end())

    def follow(self) -> Iterator[Top]:
        from swaplens.sampling.playback import in_real_time

        return map(self._top, in_real_time(self._replay.run()))

    def record(self) -> Record:
        published = self._end()
        return _record(published, self._top(published))

    def _top(self, published: Published) -> Top:
        return top_of(published.snapshot, self._replay.manifest.node_name, is_recording=True)

    def _end(self) -> Published:
        from swaplens.views.terminal import with_progress

        return deque(with_progress(self._replay.run(), "Replaying", "samples"), maxlen=1)[0]


class Node:
    def __init__(self, flags: NodeFlags, remark: str = "") -> None:
        self._flags = flags
        self.name = f"the node at {flags.host_root}{remark}"

    def top(self) -> Top:
        with open_node(self._flags, follow=False) as node:
            run = node.run(Sampler(node.inputs))
            return self._top(_first_with_rates(published.snapshot for published in run))

    def follow(self) -> Iterator[Top]:
        with open_node(self._flags, follow=True) as node:
            for published in node.run(Sampler(node.inputs)):
                yield self._top(published.snapshot)

    def record(self) -> Record:
        _, published = sample_once(self._flags)
        record = _record(published, self._top(published.snapshot))
        return record._replace(incidents=list(map(with_repeatable_id, record.incidents)))

    def _top(self, snapshot: Snapshot) -> Top:
        return top_of(snapshot, self._flags.node_name)


def _first_with_rates(snapshots: Iterator[Snapshot]) -> Snapshot:
    """Rates take two readings: a second apart, or on a very slow node, a full pass apart."""
    deadline = time.monotonic() + FULL_SECONDS + 2 * TICK_SECONDS
    while True:
        snapshot = next(snapshots)
        node = snapshot.memory.node
        growths = {each.growth for each in snapshot.memory.containers if each.anon is not None}
        lacks_rates = (node.swap_in is not None and node.thrash is None) or growths == {None}
        if not lacks_rates or time.monotonic() > deadline:
            return snapshot


def _record(published: Published, top: Top) -> Record:
    incidents = [msgspec.json.decode(text, type=Incident) for text in published.incidents]
    return Record(incidents, top, lambda: published.snapshot.pods)


class OriginFlags(NamedTuple):
    node: NodeFlags
    url: str | None
    ca_file: Path | None
    insecure: bool
    recording: Path | None

    def choose(self, announce: bool = False) -> Origin:
        """With `announce`, say on standard error what a search for the default found."""
        chosen = chosen_flag("recording", "url")
        if chosen == "recording" and self.recording:
            return Recording(self.recording)
        if chosen == "url":
            return Agent(self.url or "", self.ca_file, self.insecure)
        if chosen:
            return Node(self.node)
        found: Origin = Agent(DEFAULT_ADDRESS)
        try:
            found.top()
        except SwaplensError:
            found = Node(self.node, f" (no agent answers at {DEFAULT_ADDRESS})")
        if announce:
            click.echo(f"swaplens: reading {found.name}", err=True)
        return found


def origin_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which gets them as its argument `origin`."""

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        command(origin=OriginFlags(*map(values.pop, OriginFlags._fields)), **values)

    return _url(_ca_file(_insecure(recording_option(node_options(with_flags)))))


def chosen_flag(*names: str) -> str | None:
    """Which of these flags is in force, or "node" for a flag of the node, or None.

    The command line beats the environment. In the agent's pod, where the environment has both a
    URL and a host root, the order of `names` decides.
    """
    context = click.get_current_context()
    flags = {parameter.name: parameter.opts[0] for parameter in context.command.params}

    def set_by(source: ParameterSource, among: Sequence[str]) -> list[str]:
        return [name for name in among if context.get_parameter_source(name) is source]

    for source in (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT):
        named = set_by(source, names)
        rivals = [*named, *set_by(source, ["host_root"])]
        if source is ParameterSource.COMMANDLINE and len(rivals) > 1:
            raise SwaplensError(f"give one source: {' or '.join(flags[name] for name in rivals)}")
        if named or set_by(source, _NODE_FLAGS):
            return next(iter(named), "node")
    return None


def hide_log() -> None:
    """For commands that show the sources' troubles in their own way."""
    log.handlers, log.propagate = [logging.NullHandler()], False
