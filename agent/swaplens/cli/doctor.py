"""`swaplens doctor`."""

from pathlib import Path

import click

from swaplens.cli.node import NodeFlags, open_node, sample_once
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, hide_log, origin_options, output_option
from swaplens.doctor.access import review_access
from swaplens.doctor.examination import examine
from swaplens.doctor.facts import Check, Facts, Finding
from swaplens.doctor.source_checks import SOURCE_CHECKS, running_agent
from swaplens.doctor.swap_checks import SWAP_CHECKS
from swaplens.errors import SwaplensError
from swaplens.sampling.sampler import Sampler


@click.command("doctor")
@output_option
@option("--events/--no-events", default=True, help="Check the right to create Events.")
@origin_options
def command(origin: OriginFlags, output: str, events: bool) -> None:
    """Check what this node can report and how its swap is set up.

    Each check that does not pass comes with its fix. The exit status is 1 only where the agent
    could not report swap and kills by container. It reads the node, or a recording; with --url it
    also asks the running agent how it is.

    \b
    Examples:
      kubectl -n swaplens exec daemonset/swaplens -- swaplens doctor
      sudo swaplens doctor --kubeconfig ~/.kube/config --node-name gpu-7
      swaplens doctor --recording node.tar.gz
    """
    from swaplens.views.doctor import doctor_lines
    from swaplens.views.terminal import Terminal, show_json

    hide_log()
    findings = {"agent": _ask_agent(origin)} if origin.url and not origin.recording else {}
    facts = _facts(origin.node, origin.recording, events)
    findings |= {name: check(facts) for name, check in {**SOURCE_CHECKS, **SWAP_CHECKS}.items()}
    checks = [Check(name, *finding) for name, finding in findings.items()]
    if output == "json":
        show_json(checks)
    else:
        terminal = Terminal()
        terminal.show(doctor_lines(checks, terminal.page))
    if any(check.status == "fail" for check in checks):
        raise SystemExit(1)


def _facts(flags: NodeFlags, recording: Path | None, events: bool) -> Facts:
    if recording:
        sampler, published = sample_once(flags, recording)
        return examine(sampler, published.snapshot)
    rights = ["list pods", "watch pods", *(["create events"] if events else [])]
    with open_node(flags, follow=False) as node:
        access = review_access(node.client, rights) if node.client else None
        sampler = Sampler(node.inputs)
        return examine(sampler, next(node.run(sampler)).snapshot, access)


def _ask_agent(origin: OriginFlags) -> Finding:
    from swaplens.client.agent_api import AgentApi

    api = AgentApi(origin.url or "", origin.ca_file, origin.insecure)
    try:
        return running_agent(api.url, api.top().down)
    except SwaplensError as error:
        return Finding("warn", str(error), "Check --url, and read the agent's log.")
