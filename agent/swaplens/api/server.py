"""An HTTP server with a bounded number of threads, which idle or slow clients cannot exhaust."""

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

MAX_CONNECTIONS = 64
IDLE_SECONDS = 90  # Longer than any usual scrape interval, so Prometheus keeps its connection.
_MAX_REQUEST_HEAD = 32 << 10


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


Application = Callable[[str, bool], Response]  # From the path, and whether gzip is welcome.


class Certificate:
    """Loaded again when the files change, as they do when a certificate is renewed."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        self._stamps: list[int] = []
        try:
            self._load()
        except OSError as error:
            raise SwaplensError(f"cannot use {certificate} with {key}: {error.strerror}") from error

    def context(self) -> ssl.SSLContext:
        with suppress(OSError):  # Half way through a renewal, the old pair still serves.
            self._load()
        return self._context

    def _load(self) -> None:
        if (stamps := [file.stat().st_mtime_ns for file in self._files]) != self._stamps:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self._files)
            self._context, self._stamps = context, stamps


class Server(socketserver.ThreadingTCPServer):
    """At the limit, a new connection takes the place of the one that has been quiet longest."""

    allow_reuse_address = daemon_threads = True
    block_on_close = False
    request_queue_size = 256

    def __init__(
        self, address: Address, application: Application, certificate: Certificate | None = None
    ) -> None:
        self.application = application
        self._certificate = certificate
        self._connections: dict[socket.socket, None] = {}  # The quietest first.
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
                with suppress(OSError):
                    socket.socket.shutdown(next(iter(self._connections)), socket.SHUT_RDWR)
                self._room.wait(1)
            self._connections[connection] = None
        return connection, peer

    def note_activity(self, connection: socket.socket) -> None:
        with self._room:
            self._connections[connection] = self._connections.pop(connection)

    def shutdown_request(self, request: Any) -> None:
        with self._room:
            self._connections.pop(request, None)
            self._room.notify()
        super().shutdown_request(request)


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
        answer = self.server.application(self.path.partition("?")[0], takes_gzip)
        self.send_response_only(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        if answer.is_gzipped:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(answer.body)

    def do_HEAD(self) -> None:
        self.do_GET()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""
