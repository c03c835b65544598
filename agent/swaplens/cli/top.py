"""`swaplens top`."""

import sys
from typing import TYPE_CHECKING

import click

from swaplens.api.top import ORDERS, arranged
from swaplens.cli.cluster import exit_if_partial
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, origin_options, output_option
from swaplens.logs import hide_log

if TYPE_CHECKING:
    from swaplens.client.cluster.fleet import Fleet

_CLUSTER_ROWS = 100


@click.command("top")
@option("--once", is_flag=True, help="Print one table and exit, as it does in a pipe.")
@option("--sort", type=click.Choice(list(ORDERS)), default="worst", help="What comes first.")
@option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@option(
    "--rows",
    type=click.IntRange(0),
    metavar="N",
    help=f"Print only the first N; 0 is all.  [default: all, or {_CLUSTER_ROWS} of a cluster]",
)
@output_option
@origin_options
def command(
    origin: OriginFlags, once: bool, sort: str, namespace: str | None, rows: int | None, output: str
) -> None:
    """Show the containers of a node or a cluster, worst first.

    With no source given, plain swaplens asks the agent on this machine, and else reads the node.

    \b
    Columns:
      RAM/LIMIT   usage against the limit; the shaded part is cache
      SWAP/LIMIT  swap against the entitlement, or why there is none
      THRASH      read back from swap, over the last 30 s
      STALL       share of that time spent waiting for memory
      KILL IN     until an OOM kill, if it goes on growing as it does

    \b
    Examples:
      kubectl swaplens top -n inference
      swaplens top --url http://gpu-7:10410 -n inference --sort thrash
      swaplens top --recording node.tar.gz --output json
    """
    from swaplens.views.terminal import Terminal, show_json
    from swaplens.views.top import TopView

    hide_log()
    terminal = Terminal()
    is_live = not once and sys.stdout.isatty() and not terminal.console.is_dumb_terminal
    if fleet := origin.fleet():
        rows = _CLUSTER_ROWS if rows is None else rows
        _show_cluster(
            fleet, "live" if is_live and output != "json" else output, sort, namespace, rows
        )
        return
    source = origin.choose(announce=output == "json")
    view = TopView(source.name, sort, namespace)
    if output == "json":
        show_json(arranged(source.top(), sort, namespace))
    elif is_live:
        from swaplens.views.live import show_live

        show_live(terminal, view, source.follow())
    else:
        terminal.show(view.whole(source.top(), terminal.page, rows or None))


def _show_cluster(fleet: "Fleet", output: str, sort: str, namespace: str | None, rows: int) -> None:
    from swaplens.client.agent_api import AgentPages
    from swaplens.client.cluster.fleet import some_answer
    from swaplens.views.cluster_top import ClusterTopView, show_cluster_json
    from swaplens.views.live import show_live
    from swaplens.views.terminal import Terminal

    terminal, view = Terminal(), ClusterTopView(fleet.client.host, sort, namespace)
    if output == "live":
        show_live(terminal, view, fleet.follow(AgentPages.top))
        return
    answers = some_answer(fleet.ask(AgentPages.top))
    if output == "json":
        show_cluster_json(answers, sort, namespace)
    else:
        terminal.show(view.whole(answers, terminal.page, rows or None))
    exit_if_partial(answers)
