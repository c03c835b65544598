"""HTTP with a pod, over a port-forward."""

import functools
import http.client
import io
import ssl
import time
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from urllib3.util.ssltransport import SSLTransport

from swaplens.errors import SwaplensError, TooLargeError
from swaplens.kube.client import ApiError, KubeClient
from swaplens.kube.port_forward import Tunnel
from swaplens.text import size

_GZIP = zlib.MAX_WBITS | 16


class PodPort(NamedTuple):
    namespace: str
    pod: str
    port: int
    has_tls: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.pod}"


class NoAnswerError(SwaplensError):
    """The deadline passed."""


class _Stream(io.RawIOBase):
    """As much of a socket as http.client needs. Closing it leaves the tunnel open."""

    def __init__(self, source: Tunnel | SSLTransport) -> None:
        self._source = source
        self.sendall = source.sendall

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data: Any = self._source.recv(len(buffer))
        buffer[: len(data or b"")] = data or b""
        return len(data or b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Stream(self._source))


class PodConnection:
    """Opens with the first request, and stays open. For one thread at a time."""

    def __init__(self, client: KubeClient, target: PodPort) -> None:
        self.target = target
        self._client = client
        self._tunnel: Tunnel | None = None
        self._http = http.client.HTTPConnection("localhost", target.port)
        self._http.auto_open = 0  # It must never dial this machine's own port.

    def request(
        self,
        path: str,
        *,
        deadline: float,
        limit: int,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[int, bytes]:
        """The status and the body. Only for requests that may safely be sent twice."""
        while True:
            is_reused = self._http.sock is not None
            try:
                self._open(deadline)
                method = "GET" if body is None else "POST"
                self._http.request(
                    method, path, body, {"Accept-Encoding": "gzip", **(headers or {})}
                )
                with self._http.getresponse() as response:
                    return response.status, self._read(response, limit)
            except (OSError, http.client.HTTPException, zlib.error, SwaplensError) as error:
                self.close()
                if isinstance(error, TimeoutError) or time.monotonic() >= deadline:
                    raise NoAnswerError(f"{self.target} did not answer in time") from error
                if isinstance(error, ApiError | TooLargeError):
                    raise
                if not is_reused:  # An idle connection may have been closed on the way.
                    raise SwaplensError(f"cannot reach {self.target}: {_cause(error)}") from error

    def _open(self, deadline: float) -> None:
        if self._tunnel and self._http.sock:
            self._tunnel.deadline = deadline
            return
        self.close()
        namespace, pod, port, has_tls = self.target
        tunnel: Any = self._client.forward(namespace, pod, port, deadline=deadline)
        self._tunnel = tunnel
        self._http.sock = _Stream(SSLTransport(tunnel, _trusting()) if has_tls else tunnel)

    def _read(self, response: http.client.HTTPResponse, limit: int) -> bytes:
        body = response.read(limit + 1)
        if len(body) <= limit and response.length:
            raise ConnectionError("it broke off its answer")
        if len(body) <= limit and response.getheader("Content-Encoding") == "gzip":
            body = zlib.decompressobj(_GZIP).decompress(body, limit + 1)
        if len(body) > limit:
            raise TooLargeError(f"{self.target} answered with over {size(limit)}")
        return body

    def close(self) -> None:
        self._http.close()
        if self._tunnel:
            self._tunnel.close()
        self._tunnel = None


@functools.cache
def _trusting() -> ssl.SSLContext:
    """The API server vouches for which pod this is, and the rest of the way is its loopback."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _cause(error: Exception) -> str:
    """The runtime's own words run to several lines."""
    return "nothing listens on its port" if "connection refused" in str(error) else str(error)[:400]
