"""`swaplens top`."""

import sys
from typing import TYPE_CHECKING, NamedTuple

import click

from swaplens.api.top import ORDERS, arranged
from swaplens.cli.cluster import exit_if_partial
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, origin_options, output_option
from swaplens.client.origins import AgentOrigin, Origin
from swaplens.client.pod_top import follow_pod, pod_top
from swaplens.logs import hide_log

if TYPE_CHECKING:
    from swaplens.client.cluster.fleet import Fleet
    from swaplens.views.terminal import Terminal

_CLUSTER_ROWS = 100


class _Wish(NamedTuple):
    pod: str | None
    sort: str
    namespace: str | None
    rows: int | None
    output: str  # Also "live".


@click.command("top")
@click.argument("pod", required=False, metavar="[[NAMESPACE/]POD]")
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
    origin: OriginFlags,
    pod: str | None,
    once: bool,
    sort: str,
    namespace: str | None,
    rows: int | None,
    output: str,
) -> None:
    """Show the containers of a node or a cluster, worst first.

    With POD, only that pod, and its largest processes: name, PID, RAM and swap.

    With no source given, plain swaplens asks the agent on this machine, and else reads the node.

    \b
    Columns:
      RAM/LIMIT   usage against the limit; the shaded part is cache
      REQ         its memory request
      SWAP/LIMIT  swap against the entitlement, or why there is none
      THRASH      read back from swap, over the last 30 s
      STALL       share of that time spent waiting for memory
      KILL IN     until an OOM kill, if it goes on growing as it does

    \b
    Examples:
      kubectl swaplens top -n inference
      swaplens top --url http://localhost:10410 -n inference --sort thrash
      swaplens top --recording node.tar.gz --output json
    """
    from swaplens.views.terminal import Terminal

    hide_log()
    terminal = Terminal()
    is_live = not once and sys.stdout.isatty() and not terminal.console.is_dumb_terminal
    wish = _Wish(pod, sort, namespace, rows, "live" if is_live and output == "table" else output)
    if fleet := origin.fleet():
        _show_cluster(fleet, wish, terminal)
    else:
        _show_node(origin.choose(announce=output == "json"), wish, terminal)


def _show_node(source: Origin, wish: _Wish, terminal: "Terminal") -> None:
    from swaplens.views.live import show_live
    from swaplens.views.terminal import show_json
    from swaplens.views.top import TopView

    pod, read = wish.pod, source.processes
    view = TopView(source.name, wish.sort, wish.namespace, pod)
    if wish.output == "live":
        show_live(
            terminal, view, follow_pod(source.follow(), pod, read) if pod else source.follow()
        )
        return
    is_agent = isinstance(source, AgentOrigin)
    top = pod_top(source.top, pod, read, is_live=is_agent) if pod else source.top()
    if wish.output == "json":
        show_json(arranged(top, wish.sort, wish.namespace))
    else:
        terminal.show(view.whole(top, terminal.page, wish.rows or None))


def _show_cluster(fleet: "Fleet", wish: _Wish, terminal: "Terminal") -> None:
    from swaplens.client.cluster.tops import ask_for_tops, follow_tops
    from swaplens.views.cluster_top import ClusterTopView, show_cluster_json
    from swaplens.views.live import show_live

    view = ClusterTopView(fleet.client.host, wish.sort, wish.namespace, wish.pod)
    if wish.output == "live":
        show_live(terminal, view, follow_tops(fleet, wish.pod, wish.namespace))
        return
    answers = ask_for_tops(fleet, wish.pod, wish.namespace)
    if wish.output == "json":
        show_cluster_json(answers, wish.sort, wish.namespace)
    else:
        most = _CLUSTER_ROWS if wish.rows is None else wish.rows
        terminal.show(view.whole(answers, terminal.page, most or None))
    exit_if_partial(answers)
