"""The flags of a command that asks the agents of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from swaplens.cli.options import option
from swaplens.cli.values import span
from swaplens.text import printable, some_of

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Answers
    from swaplens.client.cluster.fleet import Fleet
    from swaplens.kube.client import KubeClient

PLUGIN = "kubectl swaplens"
EXIT_PARTIAL = 4

# The first has no variable: SWAPLENS_CLUSTER belongs to `advise`, and must not redirect `top`.
CLUSTER_FLAGS = [
    click.option("--cluster", is_flag=True, help="Ask the agents of the whole cluster."),
    option("--context", metavar="NAME", help="A kubeconfig context. Implies --cluster."),
    option("--node", "nodes", multiple=True, metavar="NAME",
           help="Only this node. May be repeated. Implies --cluster."),
    option("-A", "--all-namespaces", is_flag=True, help="Overrides -n. Implies --cluster."),
    option("--agent-namespace", metavar="NAME", help="Where the agents run.  [default: any]"),
    option("--request-timeout", type=span(0.1, 600), default="10s",
           help="How long to wait for a node of the cluster."),
]  # fmt: skip


class ClusterFlags(NamedTuple):
    cluster: bool
    context: str | None
    nodes: Sequence[str]
    all_namespaces: bool
    agent_namespace: str | None
    request_timeout: float

    def connect(self, kubeconfig: Path | None) -> "Fleet":
        from swaplens.client.cluster.fleet import Fleet, FleetSettings
        from swaplens.kube.client import KubeClient
        from swaplens.views.terminal import with_progress

        settings = FleetSettings(
            self.nodes, self.agent_namespace, self.all_namespaces, self.request_timeout
        )
        return Fleet(
            KubeClient(kubeconfig, self.context),
            settings,
            lambda answers, count: with_progress(answers, "Asking", "nodes", total=count),
        )


def is_plugin() -> bool:
    """Whether this runs as `kubectl swaplens`."""
    return click.get_current_context().find_root().command.name == PLUGIN


@contextmanager
def prometheus_url(flag: str | None, connect: Callable[[], "KubeClient"]) -> Iterator[str | None]:
    """The URL that --prometheus stands for, if any. It works until the block ends.

    `auto`, the plugin's default, says on standard error what it found. `none` turns that off.
    """
    if (flag := flag or ("auto" if is_plugin() else "none")) != "auto":
        yield None if flag == "none" else flag
        return
    from swaplens.client.cluster.prometheus import find_prometheus

    with find_prometheus(connect) as found:
        click.echo(printable(f"swaplens: {found.remark}"), err=True)
        yield found.url


def exit_if_partial(answers: "Answers[Any]", *, status: int = EXIT_PARTIAL) -> None:
    """Call it last: it names what is missing on standard error, and exits."""
    from swaplens.client.cluster.answers import UNFIT, described

    if answers.unfit:
        click.echo(printable(f"swaplens: left out {some_of(answers.unfit)}: {UNFIT}"), err=True)
    if not answers.is_complete:
        lines = [f"swaplens: this answer is partial, from {answers.coverage}:"]
        lines += (f"  {printable(line)}" for line in described(answers.gaps))
        click.echo("\n".join(lines), err=True)
        raise SystemExit(status)
