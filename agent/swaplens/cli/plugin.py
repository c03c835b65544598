"""`kubectl swaplens`: the same commands, with the cluster as their default source."""

import os
import sys

import click
from click.shell_completion import ShellComplete

from swaplens.cli import Commands, version_option
from swaplens.cli.cluster import PLUGIN

# What kubectl's completion does next, as the last line tells it (cobra's ShellCompDirective).
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


@click.group(PLUGIN, cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@version_option
def _plugin() -> None:
    """Who swaps, who was OOM-killed and why, and what to request, across a cluster.

    It finds the cluster as kubectl does, and reaches the agents by port-forward. The exit status
    is 4 where some node did not answer.

    \b
    Examples:
      kubectl swaplens why inference/vllm-0   what hurt a pod, who caused it, and the fix
      kubectl swaplens top                    the worst containers of the cluster
      kubectl swaplens oom inference/vllm-0   explain a pod's latest OOM kill
      kubectl swaplens doctor                 check every node
    """


def main() -> None:
    # A shell's completion script must name the program, which has no space in it.
    variable = "_KUBECTL_SWAPLENS_COMPLETE"
    name = "kubectl-swaplens" if os.environ.get(variable) else PLUGIN
    _plugin.main(prog_name=name, complete_var=variable)


def complete() -> None:
    """`kubectl_complete-swaplens`, which kubectl runs with the words typed so far."""
    *words, last = sys.argv[1:] or [""]
    items = ShellComplete(_plugin, {}, PLUGIN, "").get_completions(words, last)
    for item in items:
        if item.type == "plain":
            click.echo("\t".join(filter(None, (item.value, " ".join((item.help or "").split())))))
    click.echo(_OFFER_FILES if any(item.type != "plain" for item in items) else _OFFER_NO_FILES)
