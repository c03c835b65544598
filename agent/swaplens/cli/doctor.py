"""`swaplens doctor`."""

from typing import TYPE_CHECKING

import click

from swaplens.cli.cluster import EXIT_PARTIAL, exit_if_partial, prometheus_url
from swaplens.cli.options import option
from swaplens.cli.origin import OriginFlags, origin_options, output_option
from swaplens.logs import hide_log

if TYPE_CHECKING:
    from swaplens.client.cluster.fleet import Fleet


@click.command("doctor")
@output_option
@option("--events/--no-events", default=True, help="Check the right to create Events.")
@option(
    "--prometheus",
    metavar="URL|auto|none",
    help="In a cluster, check there that inference servers are scraped.  [default: auto]",
)
@origin_options
def command(origin: OriginFlags, output: str, events: bool, prometheus: str | None) -> None:
    """Check what a node can report and how its swap is set up.

    Each check that does not pass comes with its fix. On a node with no swap, it says whether it is
    safe to turn on. The exit status is 1 where the agent could not report swap and kills by
    container.

    \b
    Examples:
      kubectl swaplens doctor
      swaplens doctor --url http://127.0.0.1:10410
      sudo swaplens doctor --kubeconfig ~/.kube/config --node-name gpu-7
      swaplens doctor --recording node.tar.gz
    """
    from swaplens.client.agent_api import AgentApi
    from swaplens.doctor.remote import ask_for_checks, check_agent
    from swaplens.views.doctor import doctor_lines
    from swaplens.views.terminal import Terminal, show_json

    hide_log()
    if fleet := origin.fleet():
        _check_cluster(fleet, output, prometheus or "auto")
        return
    api = AgentApi(origin.url, origin.ca_file, origin.insecure) if origin.url else None
    if origin.recording:
        from swaplens.doctor.checkup import check_capture

        checks = check_capture(origin.recording)
    elif api and origin.names_other_node():
        checks = ask_for_checks(api)
    else:
        from swaplens.doctor.checkup import check_node

        checks = [*([check_agent(api)] if api else []), *check_node(origin.node, events=events)]
    if output == "json":
        show_json(checks)
    else:
        terminal = Terminal()
        terminal.show(doctor_lines(checks, terminal.page))
    if any(check.status == "fail" for check in checks):
        raise SystemExit(1)


def _check_cluster(fleet: "Fleet", output: str, prometheus: str) -> None:
    from swaplens.client.cluster.fleet import some_answer
    from swaplens.doctor.findings import grouped
    from swaplens.doctor.remote import ask_for_checks
    from swaplens.doctor.scraping import check_scraping
    from swaplens.views.cluster import show_listing
    from swaplens.views.doctor import cluster_doctor_lines
    from swaplens.views.terminal import Terminal

    answers = some_answer(fleet.ask(ask_for_checks))
    with prometheus_url(prometheus, lambda: fleet.client) as url:
        shared = grouped(answers.by_node, check_scraping(fleet.client, url, fleet.settings.nodes))
    if output == "json":
        show_listing(shared, "checks", answers.gaps)
    else:
        terminal = Terminal()
        terminal.show(cluster_doctor_lines(shared, answers, terminal.page))
    has_failed = any(each.status == "fail" for each in shared)
    exit_if_partial(answers, status=1 if has_failed else EXIT_PARTIAL)
    if has_failed:
        raise SystemExit(1)
