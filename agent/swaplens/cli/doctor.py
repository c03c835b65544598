"""`swaplens doctor`."""

import click

from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, origin_options, output_option
from swaplens.logs import hide_log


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
    from swaplens.client.agent_api import AgentApi
    from swaplens.doctor.checkup import check_agent, check_capture, check_node
    from swaplens.views.doctor import doctor_lines
    from swaplens.views.terminal import Terminal, show_json

    hide_log()
    if origin.recording:
        checks = check_capture(origin.recording)
    else:
        api = AgentApi(origin.url, origin.ca_file, origin.insecure) if origin.url else None
        checks = [*([check_agent(api)] if api else []), *check_node(origin.node, events=events)]
    if output == "json":
        show_json(checks)
    else:
        terminal = Terminal()
        terminal.show(doctor_lines(checks, terminal.page))
    if any(check.status == "fail" for check in checks):
        raise SystemExit(1)
