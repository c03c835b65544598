"""`swaplens why`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from swaplens.cli.cluster import PLUGIN, exit_if_partial, is_plugin, prometheus_url
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, chosen_log, log_option, origin_options, output_option
from swaplens.cli.prometheus import prometheus_access_options
from swaplens.cli.values import Parsed
from swaplens.client.why.window import When, Window, parse_when
from swaplens.errors import UsageError
from swaplens.logs import hide_log

if TYPE_CHECKING:
    from swaplens.client.why.answer import Findings
    from swaplens.client.why.ranking import Sighting

WHEN = Parsed("time", parse_when)
_SOURCE_FLAGS = (
    *("url", "ca_file", "insecure", "recording", "log_file", "host_root"),
    *("context", "kubeconfig", "agent_namespace"),
)


@click.command("why")
@click.argument("name", required=False, metavar="[ID | [NAMESPACE/]POD | [NAMESPACE/]WORKLOAD]")
@option("-n", "--namespace", metavar="NAME", help="Only this namespace.")
@option("--since", type=WHEN, help="Such as 2h or 03:00.  [default: all; for a cluster's list, 1d]")
@option("--at", type=WHEN, help="Within 5 min of this time, such as 03:12, 03:12Z or 20m.")
@output_option
@log_option
@origin_options
@option(
    "--prometheus",
    metavar="URL|auto|none",
    help="For what it cost in latency.  [default: auto in `kubectl swaplens`, else none]",
)
@prometheus_access_options
def command(
    origin: OriginFlags,
    name: str | None,
    namespace: str | None,
    since: When | None,
    at: When | None,
    output: str,
    log_file: Path | None,
    prometheus: str | None,
    **access: Any,
) -> None:
    """Say how memory hurt a pod, who caused it, and what mends it.

    It knows kills, evictions, thrashing, node pressure, throttling, full volumes and GPU
    allocation errors. With no name it lists them, worst first. It prints commands, and runs none.

    \b
    Examples:
      kubectl swaplens why inference/vllm-0
      kubectl swaplens why --at 03:12
      swaplens why vllm --url http://localhost:10410 --prometheus http://localhost:9090
      journalctl -k | swaplens why --from -
    """
    from swaplens.client.why.accounts import Inquiry
    from swaplens.client.why.sources import ask_cluster, ask_log, ask_origin
    from swaplens.views.terminal import with_progress
    from swaplens.views.why.screen import show

    hide_log()
    if since is not None and at is not None:
        raise UsageError("give --since or --at, not both")
    namespace = name.partition("/")[0] if name and "/" in name else namespace
    inquiry, is_json = Inquiry(name, namespace, Window(since, at)), output == "json"
    answers = None
    if fleet := origin.fleet():
        findings, answers = ask_cluster(fleet, inquiry, lists_each=is_json)
    elif log := chosen_log(log_file):
        findings = ask_log(log, inquiry, with_progress)
    else:
        findings = ask_origin(origin.choose(announce=is_json), inquiry)
    findings.check_name()

    wanted = findings.detailed(lists_each=is_json)
    if is_json or findings.explained:
        findings.add_fixes(wanted, fleet.client if fleet else None, ["kubectl", *_target(origin)])
    if wanted and (fleet or prometheus):
        _add_costs(findings, wanted, origin, prometheus, access)
    show(findings, answers.gaps if answers else (), _again(), as_json=is_json)
    if answers:
        exit_if_partial(answers)


def _add_costs(
    findings: "Findings",
    wanted: list["Sighting"],
    origin: OriginFlags,
    flag: str | None,
    flags: dict[str, Any],
) -> None:
    from swaplens.advise.history.access import PrometheusAccess

    if flag in (None, "auto"):  # Credentials go only to a server that the user named.
        flags = flags | {"bearer_token": None, "bearer_token_file": None}
    access = PrometheusAccess(ca_file=origin.ca_file, **flags)
    with prometheus_url(flag, lambda: origin.cluster.connect(origin.node.kubeconfig).client) as url:
        if url:
            findings.add_costs(wanted, access.connect(url), access.matchers)


def _target(origin: OriginFlags) -> list[str]:
    """A pasted command must reach the cluster that was asked."""
    flags = {"--kubeconfig": origin.node.kubeconfig, "--context": origin.cluster.context}
    return [f"{flag}={value}" for flag, value in flags.items() if value]


def _again() -> list[str]:
    """This command with the same source, for a hint."""
    context = click.get_current_context()
    words = [*(PLUGIN if is_plugin() else "swaplens").split(), "why"]
    for flag in context.command.params:
        is_typed = context.get_parameter_source(flag.name or "") is ParameterSource.COMMANDLINE
        if is_typed and flag.name in _SOURCE_FLAGS and (value := context.params[flag.name]):
            words += [flag.opts[0]] if value is True else [flag.opts[0], str(value)]
    is_cluster = any(context.params[name] for name in ("cluster", "nodes", "all_namespaces"))
    return words + ["--cluster"] * (is_cluster and not is_plugin())
