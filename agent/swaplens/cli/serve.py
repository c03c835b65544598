"""`swaplens serve`: the agent."""

from pathlib import Path

import click

from swaplens.agent import serve_node
from swaplens.api.server import Address, Certificate
from swaplens.cli.listen import api_access_option, listen_option
from swaplens.cli.node import node_options
from swaplens.cli.options import option
from swaplens.cli.values import PATH
from swaplens.errors import SwaplensError
from swaplens.logs import show_agent_log
from swaplens.sampling.settings import NodeSettings


@click.command("serve")
@listen_option
@api_access_option
@option("--state-dir", type=PATH, metavar="DIR", help="Keep incidents and kill counts here.")
@option("--events/--no-events", default=True, help="Put a Warning Event on a pod that had a kill.")
@option("--tls-cert", type=PATH, metavar="FILE", help="Serve HTTPS with this certificate.")
@option("--tls-key", type=PATH, metavar="FILE", help="The certificate's key.")
@node_options
def command(
    node: NodeSettings,
    listen: Address,
    api_access: str,
    state_dir: Path | None,
    events: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
) -> None:
    """Run the agent: /metrics, /healthz, /readyz and /api/v1/oom.

    Each OOM kill is also one JSON line on standard output.

    \b
    Examples:
      sudo swaplens serve
      sudo swaplens serve --listen :10410 --state-dir /var/lib/swaplens \\
          --kubeconfig ~/.kube/config --node-name gpu-7
    """
    show_agent_log()
    if (tls_cert is None) != (tls_key is None):
        raise SwaplensError("--tls-cert and --tls-key go together")
    certificate = Certificate(tls_cert, tls_key) if tls_cert and tls_key else None
    serve_node(
        node,
        listen,
        certificate=certificate,
        api_is_open=api_access == "any",
        state_dir=state_dir,
        events=events,
    )
