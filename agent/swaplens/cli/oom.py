"""`swaplens oom`."""

import difflib
import time
from collections.abc import Sequence
from pathlib import Path

import click

from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, chosen_flag, origin_options, output_option
from swaplens.cli.values import PATH
from swaplens.client.incident_log import open_log, read_log
from swaplens.client.origins import KillHistory
from swaplens.client.selection import (
    counted_kills,
    incidents_named,
    oldest_first,
    pods_named,
    pods_of_workload,
)
from swaplens.errors import SwaplensError
from swaplens.logs import hide_log
from swaplens.model.identity.pods import Pod
from swaplens.text import printable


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
    """List the OOM kills of a node, or explain one.

    Given a pod, a workload or a system service, it explains the latest kill. With no source given
    it asks the agent on this machine, and else reads the node.

    \b
    Examples:
      kubectl -n swaplens exec swaplens-x7k2p -- swaplens oom
      swaplens oom inference/vllm-0 --url http://gpu-7:10410
      kubectl -n swaplens logs swaplens-x7k2p | swaplens oom --from -
      sudo swaplens oom --host-root / --output json
    """
    from swaplens.views.kills import no_kill_lines
    from swaplens.views.oom import explanation, overview, without_details
    from swaplens.views.terminal import Terminal, show_json

    hide_log()
    source, history = _read(origin, log_file, about=(name, namespace), announce=output == "json")
    for caveat in _caveats(history):
        click.echo(printable(f"swaplens: {caveat}"), err=True)
    incidents = oldest_first(i for i in history.incidents if namespace in (None, i.namespace))
    pods: Sequence[Pod] = ()
    if name:
        known = (
            [p for p in history.pods() if namespace in (None, p.namespace)] if history.pods else []
        )
        incidents = incidents_named(incidents, name, known)
        pods = pods_named(known, name) or pods_of_workload(known, name)
    total = counted_kills(history.top, name, namespace, pods) if history.top else 0
    if name and history.pods and not (incidents or pods or total):
        raise _unknown(name, source, [*(p.name for p in known), *_pod_names(history)])
    if total > len(incidents):
        remark = printable(without_details(total - len(incidents), name, source))
        if output != "json" and not incidents:
            click.echo(remark)
            return
        click.echo(f"swaplens: {remark}", err=True)
    if output == "json":
        show_json(incidents)
        return
    terminal, now = Terminal(), history.top.time if history.top else time.time()
    if not name:
        within = f" for the namespace {namespace}" if namespace else ""
        terminal.show(overview(incidents, source + within, now, terminal.page))
    elif incidents:
        terminal.show(explanation(incidents, source, now, terminal.page))
    else:
        terminal.show(no_kill_lines(name, pods, source, now, terminal.page))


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


def _caveats(history: KillHistory) -> list[str]:
    down = history.top.down if history.top else ()
    problems = (f"{status.name}: {status.problem}" for status in down if status.name != "gpu")
    return list(filter(None, (history.caveat, *problems)))


def _pod_names(history: KillHistory) -> list[str]:
    return [incident.pod for incident in history.incidents if incident.pod]


def _unknown(name: str, source: str, pods: Sequence[str]) -> SwaplensError:
    bare = name.rpartition("/")[2]
    close = difflib.get_close_matches(bare, set(pods) - {bare}, n=1)
    hint = f"did you mean {close[0]}?" if close else "it may be on another node"
    return SwaplensError(f"{source} knows no OOM kill and no pod by the name {name}; {hint}")
