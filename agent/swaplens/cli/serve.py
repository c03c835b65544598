"""`swaplens serve`: the agent."""

import gc
import logging
from contextlib import ExitStack
from pathlib import Path

import click

from swaplens import __version__
from swaplens.api.endpoints import Endpoints
from swaplens.api.server import Address, Certificate, Server
from swaplens.cli.listen import listen_option, run_until_stopped
from swaplens.cli.node import PATH, NodeFlags, node_options, open_node, show_log
from swaplens.cli.options import option
from swaplens.errors import SwaplensError
from swaplens.host.process import lock_in_memory
from swaplens.kube.events import EventWriter
from swaplens.sampling.sampler import Sampler
from swaplens.store.database import IncidentStore
from swaplens.store.sinks import Sinks

log = logging.getLogger("swaplens")

_FLUSH_SECONDS = 0.7


@click.command("serve")
@listen_option
@option("--state-dir", type=PATH, metavar="DIR", help="Keep incidents and kill counts here.")
@option("--events/--no-events", default=True, help="Put a Warning Event on a pod that had a kill.")
@option("--tls-cert", type=PATH, metavar="FILE", help="Serve HTTPS with this certificate.")
@option("--tls-key", type=PATH, metavar="FILE", help="The certificate's key.")
@node_options
def command(
    node: NodeFlags,
    listen: Address,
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
    show_log(timestamps=True)
    if (tls_cert is None) != (tls_key is None):
        raise SwaplensError("--tls-cert and --tls-key go together")
    certificate = Certificate(tls_cert, tls_key) if tls_cert and tls_key else None
    endpoints = Endpoints(node.node_name)
    server = Server(listen, endpoints, certificate)
    server.start()

    def work() -> None:
        live = cleanup.enter_context(open_node(node, follow=True))
        store = IncidentStore(state_dir) if state_dir else None
        saved = store.load() if store else None
        sinks = Sinks(store, EventWriter(live.client) if events and live.client else None)
        cleanup.callback(sinks.flush, _FLUSH_SECONDS)
        endpoints.sinks = sinks.statuses
        address = Address(listen.host, server.server_address[1])
        log.info("swaplens %s serves %s on %s", __version__, node.host_root, address)
        if refusal := lock_in_memory():
            log.info("cannot lock its code in RAM (%s), so a full node may slow it down", refusal)
        gc.freeze()  # The collector need not walk the imported modules ever again.
        for published in live.run(Sampler(live.inputs, saved, sinks.send)):
            endpoints.published = published

    with ExitStack() as cleanup:
        run_until_stopped(work)
