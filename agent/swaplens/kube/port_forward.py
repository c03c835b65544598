"""A connection to a pod's port, through the API server, the kubelet and the runtime.

It is a WebSocket with the subprotocol v4.channel.k8s.io (k8s.io/kubelet, pkg/cri/streaming/
portforward). A message's first byte is its channel, and each channel opens with the port's number:

    00 aa 28                                data, port 10410
    01 aa 28                                errors, port 10410
    00 HTTP/1.1 200 OK ...
    01 error forwarding port 10410 to pod ...: connection refused

The `kubernetes` package's own client takes a thread and three descriptors a connection, loads the
certificates anew for each, and has no timeout.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import websocket

from swaplens.net.http import HttpClient

_PROTOCOL = "v4.channel.k8s.io"
_DATA, _ERRORS = b"\0", b"\1"
_PORT_SIZE = 2


class RefusedUpgradeError(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        self.status, self.body = status, body


class Tunnel:
    """For one thread at a time. Past `deadline`, on the monotonic clock, it raises TimeoutError."""

    def __init__(self, connection: websocket.WebSocket, deadline: float) -> None:
        self.deadline = deadline
        self._connection = connection
        self._unopened = {_DATA, _ERRORS}
        self._unread = memoryview(b"")

    def sendall(self, data: bytes) -> None:
        with _as_os_error():
            self._connection.settimeout(_left(self.deadline))
            self._connection.send_binary(_DATA + data)

    def recv(self, size: int) -> bytes:
        """Empty once the pod has closed the connection."""
        while not self._unread:
            with _as_os_error():
                self._connection.settimeout(_left(self.deadline))
                try:
                    opcode, message = self._connection.recv_data()
                except websocket.WebSocketConnectionClosedException:
                    return b""
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                return b""
            channel, content = bytes(message[:1]), memoryview(message)[1:]
            if content and channel in self._unopened:
                self._unopened.remove(channel)
                content = content[_PORT_SIZE:]
            if channel == _DATA:
                self._unread = content
            elif content:
                raise ConnectionError(bytes(content).decode(errors="replace"))
        taken, self._unread = self._unread[:size], self._unread[size:]
        return bytes(taken)

    def close(self) -> None:
        """Without the closing handshake, which a hung node would never answer."""
        self._connection.shutdown()  # type: ignore[no-untyped-call]


def open_tunnel(http: HttpClient, path: str, headers: Mapping[str, str], deadline: float) -> Tunnel:
    headers = http.headers(headers)
    opened = http.connect(_left(deadline))
    connection = websocket.WebSocket(enable_multithread=False, skip_utf8_validation=True)
    try:
        with _as_os_error():
            opened.settimeout(_left(deadline))
            connection.connect(  # type: ignore[no-untyped-call]
                http.url.replace("http", "ws", 1) + path,
                socket=opened,
                header=headers,
                subprotocols=[_PROTOCOL],
                redirect_limit=0,  # The credentials would go along.
            )
    except BaseException:
        opened.close()
        raise
    return Tunnel(connection, deadline)


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except websocket.WebSocketBadStatusException as error:
        raise RefusedUpgradeError(error.status_code, error.resp_body or b"") from error
    except websocket.WebSocketTimeoutException as error:
        raise TimeoutError from error
    except (websocket.WebSocketException, ValueError) as error:
        raise ConnectionError(str(error)) from error
