"""`swaplens oom`."""

from pathlib import Path

import click

from swaplens.cli.cluster import exit_if_partial
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, chosen_log, log_option, origin_options, output_option
from swaplens.client.kills import ask_for_kills, find_kills, history_at, history_in_log, merged
from swaplens.logs import hide_log


@click.command("oom")
@click.argument("name", required=False, metavar="[ID | [NAMESPACE/]POD]")
@option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@output_option
@log_option
@origin_options
def command(
    origin: OriginFlags, name: str | None, namespace: str | None, output: str, log_file: Path | None
) -> None:
    """List the OOM kills of a node or a cluster, or explain one.

    Given a pod, a workload or a system service, it explains the latest kill. With no source given,
    plain swaplens asks the agent on this machine, and else reads the node.

    \b
    Examples:
      kubectl swaplens oom -n inference
      swaplens oom inference/vllm-0 --url http://localhost:10410
      kubectl -n swaplens logs swaplens-x7k2p | swaplens oom --from -
      sudo swaplens oom --host-root / --output json
    """
    from swaplens.views.oom import show, show_caveats
    from swaplens.views.terminal import with_progress

    hide_log()
    answers, is_json = None, output == "json"
    if fleet := origin.fleet():
        answers = ask_for_kills(fleet, name, namespace)
        source, found = answers.coverage, merged(answers)
    else:
        if log := chosen_log(log_file):
            source, history = history_in_log(log, (name, namespace), with_progress)
        else:
            source, history = history_at(origin.choose(announce=is_json))
        found = find_kills(history, name, namespace)
    show_caveats(found)  # First, as they may be why the name is unknown.
    asked = "the cluster" if answers and len(answers.by_node) > 1 else source
    found.check_name(name, asked, "" if answers else "; it may be on another node")
    gaps = answers.gaps if answers else ()
    show(found, source, gaps, name=name, namespace=namespace, as_json=is_json)
    if answers:
        exit_if_partial(answers)
