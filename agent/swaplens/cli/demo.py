"""`swaplens demo`."""

from pathlib import Path

import click

from swaplens.agent import serve_capture
from swaplens.api.server import Address
from swaplens.cli.listen import listen_option
from swaplens.cli.options import option
from swaplens.cli.values import PATH
from swaplens.logs import hide_log
from swaplens.views.demo import welcome

BUNDLED = Path(__file__).parents[1] / "demo.tar.gz"


@click.command("demo")
@listen_option
@option("--recording", type=PATH, metavar="FILE", help="Play this capture archive instead.")
def command(listen: Address, recording: Path | None) -> None:
    """Serve a recording of a real node, as its agent would.

    It needs no cluster, root or GPU, and `top`, `oom` and Prometheus work against it.

    \b
    Examples:
      swaplens demo
      swaplens demo --listen 127.0.0.1:9000 --recording node.tar.gz
    """
    hide_log()
    serve_capture(
        recording or BUNDLED,
        listen,
        on_start=lambda address, first: click.echo(welcome(str(address), recording, first)),
    )
