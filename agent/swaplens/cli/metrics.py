"""`swaplens metrics`."""

from pathlib import Path

import click

from swaplens.api.exposition import Exposition
from swaplens.cli.node import node_options, recording_option
from swaplens.logs import show_log
from swaplens.sampling.live import sample_once
from swaplens.sampling.replay import Replay
from swaplens.sampling.settings import NodeSettings


@click.command("metrics")
@recording_option
@node_options
def command(node: NodeSettings, recording: Path | None) -> None:
    """Print one sample, as /metrics would give it.

    Thrash rates need two samples, so only a recording has them here.

    \b
    Examples:
      sudo swaplens metrics | grep swap_usage
      swaplens metrics --host-root ./copy --pods-file pods.json
      swaplens metrics --recording node.tar.gz
    """
    show_log()
    published = Replay(recording).end() if recording else sample_once(node)
    click.echo(Exposition().render(published), nl=False)
