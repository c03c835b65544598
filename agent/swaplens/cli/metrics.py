"""`swaplens metrics`."""

from pathlib import Path

import click

from swaplens.api.exposition import Exposition
from swaplens.cli.node import NodeFlags, node_options, recording_option, sample_once, show_log


@click.command("metrics")
@recording_option
@node_options
def command(node: NodeFlags, recording: Path | None) -> None:
    """Print one sample, as /metrics would give it.

    Thrash rates need two samples, so only a recording has them here.

    \b
    Examples:
      sudo swaplens metrics | grep swap_usage
      swaplens metrics --host-root ./copy --pods-file pods.json
      swaplens metrics --recording node.tar.gz
    """
    show_log()
    _, published = sample_once(node, recording)
    click.echo(Exposition().render(published.snapshot), nl=False)
