"""The flags that choose where `why`, `top`, `oom` and `doctor` get their answers."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from swaplens import DEFAULT_ADDRESS
from swaplens.cli.cluster import CLUSTER_FLAGS, ClusterFlags, is_plugin
from swaplens.cli.node import node_options, recording_option
from swaplens.cli.options import option
from swaplens.cli.values import PATH
from swaplens.client.origins import AgentOrigin, Origin
from swaplens.errors import SwaplensError, UsageError
from swaplens.sampling.settings import NodeSettings

if TYPE_CHECKING:
    from swaplens.client.cluster.fleet import Fleet

_CHOOSE_CLUSTER = ("cluster", "context", "nodes", "all_namespaces", "agent_namespace")
_OTHER_SOURCES = ("url", "recording", "log_file", "host_root")

_url = option("--url", metavar="URL", help="Ask the agent at this address.")
_ca_file = option("--ca-file", type=PATH, metavar="FILE", help="Trust this authority for it.")
_insecure = option("--insecure", is_flag=True, help="Accept any certificate from it.")
output_option = option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", help="What to print."
)
log_option = option(
    "--from",
    "log_file",
    type=PATH,
    metavar="FILE",
    help="Read an agent's log, a kernel log, or what --output json printed. - is standard input.",
)


class OriginFlags(NamedTuple):
    node: NodeSettings
    url: str | None
    ca_file: Path | None
    insecure: bool
    recording: Path | None
    cluster: ClusterFlags

    def fleet(self) -> "Fleet | None":
        """The cluster, where that is the source. Ask this before `choose`."""
        asked = _given(ParameterSource.COMMANDLINE, _CHOOSE_CLUSTER)
        others = _given(ParameterSource.COMMANDLINE, _OTHER_SOURCES)
        if asked and others:
            raise SwaplensError(f"give one source: {asked[0]} or {others[0]}")
        others += _given(ParameterSource.ENVIRONMENT, _OTHER_SOURCES)
        if not asked and (others or not is_plugin()):
            return None
        if misplaced := _given(ParameterSource.COMMANDLINE, ("node_name", "pods_file")):
            raise UsageError(
                f"{misplaced[0]} is for reading this machine; in a cluster, use --node"
            )
        return self.cluster.connect(self.node.kubeconfig)

    def names_other_node(self) -> bool:
        """Whether --url stands alone. In its own pod, an agent's URL comes with its host root."""
        if _given(ParameterSource.COMMANDLINE, ["url"]):
            return not _given(ParameterSource.COMMANDLINE, ["host_root"])
        ways = (ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT)
        return bool(self.url) and not any(_given(way, NodeSettings._fields) for way in ways)

    def choose(self, announce: bool = False) -> Origin:
        """With `announce`, say on standard error what a search for the default found."""
        chosen = chosen_flag("recording", "url")
        if chosen == "recording" and self.recording:
            from swaplens.client.sampled import CaptureOrigin
            from swaplens.views.terminal import with_progress

            return CaptureOrigin(
                self.recording, lambda run: with_progress(run, "Replaying", "samples")
            )
        if chosen == "url":
            return AgentOrigin(self.url or "", self.ca_file, self.insecure)
        if chosen:
            return self._node_origin()
        found: Origin = AgentOrigin(DEFAULT_ADDRESS)
        try:
            found.top()
        except SwaplensError:
            found = self._node_origin(f" (no agent answers at {DEFAULT_ADDRESS})")
        if announce:
            click.echo(f"swaplens: reading {found.name}", err=True)
        return found

    def _node_origin(self, remark: str = "") -> Origin:
        from swaplens.client.sampled import NodeOrigin  # The sampler is slow to import.

        return NodeOrigin(self.node, remark)


def origin_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which gets them as its argument `origin`."""

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        values["cluster"] = ClusterFlags(*map(values.pop, ClusterFlags._fields))
        if values["cluster"].all_namespaces and "namespace" in values:
            values["namespace"] = None
        command(origin=OriginFlags(*map(values.pop, OriginFlags._fields)), **values)

    flagged = _url(_ca_file(_insecure(recording_option(node_options(with_flags)))))
    return functools.reduce(lambda wrapped, flag: flag(wrapped), reversed(CLUSTER_FLAGS), flagged)


def _given(source: ParameterSource, names: Sequence[str]) -> list[str]:
    """The flags among these that were set in that way, as they are typed."""
    context = click.get_current_context()
    return [
        parameter.opts[-1]
        for parameter in context.command.params
        if parameter.name in names and context.get_parameter_source(parameter.name) is source
    ]


def chosen_log(path: Path | None) -> Path | None:
    """The value of --from, where that is the source."""
    return path if chosen_flag("log_file", "recording", "url") == "log_file" else None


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
        if named or set_by(source, NodeSettings._fields):
            return next(iter(named), "node")
    return None
