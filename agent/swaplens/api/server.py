"""An HTTP server with a bounded number of threads, which idle or slow clients cannot exhaust."""

import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, NamedTuple

from swaplens.errors import SwaplensError

log = logging.getLogger("swaplens")

MAX_CONNECTIONS = 64
MAX_HELD_BYTES = 16 << 20  # Of pages that clients are still reading.
_SEND_BUFFER = 64 << 10  # The kernel would let each grow to 4 MiB, and charge it to the agent.
IDLE_SECONDS = 90  # Longer than any usual scrape interval, so Prometheus keeps its connection.
_MAX_REQUEST_HEAD = 32 << 10
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Proto")


class Address(NamedTuple):
    host: str  # Empty for every address.
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    is_gzipped: bool = False


_LOOPBACK_ONLY = Response(
    b"/api/ is served to loopback only. Use kubectl exec or kubectl port-forward, or open it with"
    b" --api-access any (in the chart, api.access=any).\n",
    status=HTTPStatus.FORBIDDEN,
)

Application = Callable[[str, bool], Response]  # From path?query, and whether gzip is welcome.


class Certificate:
    """Loaded again when the files change, as they do when a certificate is renewed."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        self._stamps: list[int] = []
        self._problem = ""
        try:
            self._load()
        except OSError as error:
            raise SwaplensError(f"cannot use {certificate} with {key}: {error.strerror}") from error

    def context(self) -> ssl.SSLContext:
        try:
            self._load()
            self._problem = ""
        except OSError as error:
            if (problem := str(error.strerror)) != self._problem:
                log.warning(
                    "cannot use %s with %s, so the old pair serves: %s", *self._files, problem
                )
            self._problem = problem
        return self._context

    def _load(self) -> None:
        if (stamps := [file.stat().st_mtime_ns for file in self._files]) != self._stamps:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self._files, password="")  # Else it would prompt for one.
            self._context, self._stamps = context, stamps


class Server(socketserver.ThreadingTCPServer):
    """At the limit, a new connection takes the place of the one that has been quiet longest."""

    allow_reuse_address = daemon_threads = True
    block_on_close = False
    request_queue_size = 256

    def __init__(
        self,
        address: Address,
        application: Application,
        certificate: Certificate | None = None,
        *,
        api_is_open: bool = False,
    ) -> None:
        self.api_is_open = api_is_open
        self.application = application
        self._certificate = certificate
        self._connections: dict[socket.socket, None] = {}  # The quietest first.
        self._sending: dict[socket.socket, bytes] = {}  # The oldest first.
        self._room = threading.Condition()
        is_dual = not address.host and socket.has_dualstack_ipv6()
        self.address_family = socket.AF_INET6 if is_dual or ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise SwaplensError(f"cannot listen on {address}: {error.strerror}") from error

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        super().server_bind()

    def start(self) -> None:
        # Nothing calls `shutdown`, so the loop need not wake to look for it.
        threading.Thread(target=self.serve_forever, args=(3600,), daemon=True).start()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = self.socket.accept()
        if self._certificate:
            wrap = self._certificate.context().wrap_socket
            connection = wrap(connection, server_side=True, do_handshake_on_connect=False)
        with self._room:
            while len(self._connections) >= MAX_CONNECTIONS:
                _hang_up(next(iter(self._connections)))
                self._room.wait(1)
            self._connections[connection] = None
        return connection, peer

    def note_activity(self, connection: socket.socket) -> None:
        with self._room:
            self._connections[connection] = self._connections.pop(connection)

    def send(self, connection: socket.socket, page: bytes) -> None:
        """Where too much is held, the clients that have been reading longest are cut off."""
        with self._room:
            self._sending[connection] = page
            while len(sizes := self._held()) > 1 and sum(sizes) > MAX_HELD_BYTES:
                _hang_up(slowest := next(iter(self._sending)))
                del self._sending[slowest]
        try:
            connection.sendall(page)
        finally:
            with self._room:
                self._sending.pop(connection, None)

    def _held(self) -> list[int]:
        """Clients that ask at the same time share one page."""
        return list({id(page): len(page) for page in self._sending.values()}.values())

    def shutdown_request(self, request: Any) -> None:
        with self._room:
            self._connections.pop(request, None)
            self._room.notify()
        super().shutdown_request(request)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):  # TLS's own shutdown is not safe beside the thread that writes.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Head:
    """A reader that ends after a request head's worth of bytes."""

    def __init__(self, readline: Callable[[int], bytes]) -> None:
        self._readline = readline
        self._left = _MAX_REQUEST_HEAD

    def readline(self, size: int) -> bytes:
        line = self._readline(min(size, self._left))
        self._left -= len(line)
        if self._left <= 0:
            raise ConnectionAbortedError("the request's head is too large")
        return line


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):  # The client left, or spoke no TLS.
            super().handle()

    def handle_one_request(self) -> None:
        stream = self.rfile
        self.rfile = _Head(stream.readline)  # type: ignore[assignment]  # Only lines are read.
        try:
            super().handle_one_request()
        finally:
            self.rfile = stream

    def do_GET(self) -> None:
        self.server.note_activity(self.connection)
        codings = self.headers.get("Accept-Encoding", "").replace(" ", "").lower().split(",")
        takes_gzip = any(
            c.split(";")[0] == "gzip" and not c.endswith(("=0", "=0.0")) for c in codings
        )
        path = self.path.partition("?")[0]
        if path.startswith("/api/") and not (self.server.api_is_open or self._is_local()):
            answer = _LOOPBACK_ONLY
        else:
            answer = self.server.application(self.path, takes_gzip)
        self.send_response_only(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        if answer.is_gzipped:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command == "GET":
            self.server.send(self.connection, answer.body)

    def _is_local(self) -> bool:
        """A mesh's sidecar relays other pods from loopback too, as Istio's does from 127.0.0.6."""
        peer, own = (
            end[0].removeprefix("::ffff:")
            for end in (self.client_address, self.connection.getsockname())
        )
        is_relayed = any(name in self.headers for name in _PROXY_HEADERS)
        return (
            peer in ("127.0.0.1", "::1")
            and (own == "::1" or own.startswith("127."))
            and not is_relayed
        )

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
