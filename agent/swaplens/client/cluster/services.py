"""A loopback URL that leads to a Service, for as long as a command needs it."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgspec

from swaplens.client.cluster.connection import PodConnection, PodPort
from swaplens.client.cluster.objects import ListedService, ServicePort, list_pods
from swaplens.errors import SwaplensError
from swaplens.kube.client import MAX_ANSWER_SIZE, KubeClient

_TIMEOUT_SECONDS = 125  # Prometheus gives up on a query after 120 s.
_OWN_HEADERS = ("host", "connection", "accept-encoding", "content-length")


def pod_behind(client: KubeClient, service: ListedService, port: ServicePort) -> PodPort:
    """A ready pod, as `kubectl port-forward service/NAME` would choose."""
    namespace, labels = service.metadata.namespace, service.spec.selector
    for pod in list_pods(client, namespace, labels=labels) if labels else ():
        wanted = port.target_port or port.port
        number = pod.port(wanted) if isinstance(wanted, str) else wanted
        if pod.is_ready and number:
            has_tls = "https" in (port.name, port.app_protocol)
            return PodPort(namespace, pod.metadata.name, number, has_tls)
    raise SwaplensError("it has no ready pod")


@contextmanager
def forwarded(client: KubeClient, target: PodPort) -> Iterator[str]:
    """Gives a URL such as http://127.0.0.1:41233. A request may be relayed twice."""

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            self.onward = PodConnection(client, target)
            with suppress(OSError):  # The client left.
                super().handle()
            self.onward.close()

        def do_GET(self, body: bytes | None = None) -> None:
            headers = {k: v for k, v in self.headers.items() if k.lower() not in _OWN_HEADERS}
            try:
                status, answer = self.onward.request(
                    self.path,
                    deadline=time.monotonic() + _TIMEOUT_SECONDS,
                    limit=MAX_ANSWER_SIZE,
                    body=body,
                    headers=headers,
                )
            except SwaplensError as error:
                status, answer = 502, msgspec.json.encode({"error": str(error)})
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def do_POST(self) -> None:
            self.do_GET(self.rfile.read(int(self.headers.get("Content-Length", 0))))

        def log_message(self, format: str, *args: Any) -> None:
            """Requests are not logged."""

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
