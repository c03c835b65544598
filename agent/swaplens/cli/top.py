"""`swaplens top`."""

import sys

import click

from swaplens.api.top import ORDERS, arranged
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, origin_options, output_option
from swaplens.logs import hide_log


@click.command("top")
@option("--once", is_flag=True, help="Print one table and exit, as it does in a pipe.")
@option("--sort", type=click.Choice(list(ORDERS)), default="worst", help="What comes first.")
@option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@output_option
@origin_options
def command(origin: OriginFlags, once: bool, sort: str, namespace: str | None, output: str) -> None:
    """Show the node and its containers, worst first.

    With no source given it asks the agent on this machine, and else reads the node.

    \b
    Columns:
      RAM/LIMIT   usage against the limit; the shaded part is cache
      SWAP/LIMIT  swap against the entitlement, or why there is none
      THRASH      read back from swap, over the last 30 s
      STALL       share of that time spent waiting for memory
      KILL IN     until an OOM kill, if it goes on growing as it does

    \b
    Examples:
      kubectl -n swaplens exec -it swaplens-x7k2p -- swaplens top
      swaplens top --url http://gpu-7:10410 -n inference --sort thrash
      swaplens top --recording node.tar.gz --output json
    """
    from swaplens.views.terminal import Terminal, show_json
    from swaplens.views.top import TopView

    hide_log()
    source, terminal = origin.choose(announce=output == "json"), Terminal()
    view = TopView(source.name, sort, namespace)
    if output == "json":
        show_json(arranged(source.top(), sort, namespace))
    elif once or not sys.stdout.isatty() or terminal.console.is_dumb_terminal:
        terminal.show(view.whole(source.top(), terminal.page))
    else:
        from swaplens.views.live import show_live

        show_live(terminal, view, source.follow())
