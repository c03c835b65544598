"""`swaplens oom`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from swaplens.cli.cluster import exit_if_partial
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, chosen_flag, origin_options, output_option
from swaplens.cli.values import PATH
from swaplens.client.incident_log import open_log, read_log
from swaplens.client.kills import FoundKills, ask_for_kills, find_kills, merged
from swaplens.client.origins import KillHistory
from swaplens.errors import SwaplensError
from swaplens.logs import hide_log
from swaplens.text import printable

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Gap


@click.command("oom")
@click.argument("name", required=False, metavar="[ID | [NAMESPACE/]POD]")
@option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@output_option
@option(
    "--from",
    "log_file",
    type=PATH,
    metavar="FILE",
    help="Read an agent's log, a kernel log, or what --output json printed. - is standard input.",
)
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
      swaplens oom inference/vllm-0 --url http://gpu-7:10410
      kubectl -n swaplens logs swaplens-x7k2p | swaplens oom --from -
      sudo swaplens oom --host-root / --output json
    """
    hide_log()
    if fleet := origin.fleet():
        answers = ask_for_kills(fleet, name, namespace)
        source, found = answers.coverage, merged(answers)
        _check_name(found, name, "the cluster" if len(answers.by_node) > 1 else source, "")
        _show(found, source, about=(name, namespace), output=output, gaps=answers.gaps)
        exit_if_partial(answers)
        return
    source, history = _read(origin, log_file, about=(name, namespace), announce=output == "json")
    found = find_kills(history, name, namespace)
    _check_name(found, name, source, "; it may be on another node")
    _show(found, source, about=(name, namespace), output=output)


def _check_name(found: FoundKills, name: str | None, source: str, otherwise: str) -> None:
    """The caveats come first, as they may be why the name is unknown."""
    for caveat in found.caveats:
        click.echo(printable(f"swaplens: {caveat}"), err=True)
    if name and found.other_names is not None:
        hint = f"; did you mean {close}?" if (close := found.closest_name(name)) else otherwise
        raise SwaplensError(f"{source} knows no OOM kill and no pod by the name {name}{hint}")


def _show(
    found: FoundKills,
    source: str,
    *,
    about: tuple[str | None, str | None],
    output: str,
    gaps: Sequence["Gap"] = (),
) -> None:
    from swaplens.views.cluster import show_listing
    from swaplens.views.kills import no_kill_lines
    from swaplens.views.oom import explanation, overview, without_details
    from swaplens.views.terminal import Terminal

    (name, namespace), incidents, terminal = about, found.incidents, Terminal()
    if found.counted > len(incidents):
        remark = printable(without_details(found.counted - len(incidents), name, source))
        if output != "json" and not incidents:
            click.echo(remark)
            return
        click.echo(f"swaplens: {remark}", err=True)
    if output == "json":
        show_listing(incidents, "incidents", gaps)
    elif not name:
        within = f" for the namespace {namespace}" if namespace else ""
        terminal.show(overview(incidents, source + within, found.now, terminal.page))
    elif incidents:
        terminal.show(explanation(incidents, source, found.now, terminal.page))
    else:
        terminal.show(no_kill_lines(name, found.pods, source, found.now, terminal.page))


def _read(
    origin: OriginFlags,
    log_file: Path | None,
    *,
    about: tuple[str | None, str | None],
    announce: bool,
) -> tuple[str, KillHistory]:
    from swaplens.views.terminal import with_progress

    if chosen_flag("log_file", "recording", "url") != "log_file" or log_file is None:
        source = origin.choose(announce)
        history = source.history()
        return source.name + " (a recording)" * bool(
            history.top and history.top.is_recording
        ), history
    name = "standard input" if log_file == Path("-") else str(log_file)
    with open_log(log_file) as lines:
        incidents, caveat = read_log(with_progress(lines, "Reading", "lines"), name, about=about)
    return name, KillHistory(incidents, caveat=caveat)
