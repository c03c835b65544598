"""Who may read what, and how much they can make the server hold."""

import http.client
import logging
import socket
from contextlib import ExitStack, closing, contextmanager
from threading import Thread
from urllib.parse import urlsplit

import pytest

from swaplens.api.server import MAX_HELD_BYTES, Address, Certificate, Response, Server, _Handler
from tests.support.agent import serving
from tests.support.scripted_server import certificate


@contextmanager
def listening(page=lambda: b"page", host="127.0.0.1", **options):
    with Server(Address(host, 0), lambda *_: Response(page()), **options) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def ask(port, path, source="127.0.0.1", headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, 60, (source, 0))
    with closing(connection):
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read()


@pytest.mark.parametrize("host", ["127.0.0.1", ""])  # With "", peers come as ::ffff:127.0.0.1.
@pytest.mark.parametrize(
    "relayed", [{"source": "127.0.0.6"}, {"headers": {"X-Forwarded-For": "192.0.2.1"}}]
)
def test_the_api_is_for_loopback_until_it_is_opened(host, relayed):
    with listening(host=host) as port:
        assert ask(port, "/api/v1/oom") == ask(port, "/metrics", **relayed) == (200, b"page")
        status, said = ask(port, "/api/v1/oom", **relayed)
        assert (status, b"--api-access any" in said, b"api.access" in said) == (403, True, True)
    with listening(host=host, api_is_open=True) as port:
        assert ask(port, "/api/v1/oom", **relayed) == (200, b"page")


@pytest.mark.parametrize(("flags", "status"), [((), 403), (("--api-access", "any"), 200)])
def test_the_agent_opens_its_api_only_with_the_flag(node, tmp_path, flags, status):
    with serving(tmp_path, *node.flags, *flags) as agent:
        port = urlsplit(agent.url).port
        assert ask(port, "/api/v1/oom", headers={"X-Forwarded-For": "192.0.2.1"})[0] == status
        assert ask(port, "/api/v1/oom")[0] == 200


def test_an_idle_connection_is_closed(monkeypatch):
    assert _Handler.timeout == 90
    monkeypatch.setattr(_Handler, "timeout", 0.05)
    with listening() as port, socket.create_connection(("127.0.0.1", port), 30) as client:
        assert client.recv(1) == b""


def test_a_connection_too_many_takes_the_place_of_the_quietest(monkeypatch):
    monkeypatch.setattr("swaplens.api.server.MAX_CONNECTIONS", 3)
    with listening() as port, ExitStack() as clients:
        oldest, quietest, third, late = (
            clients.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port, 30)))
            for _ in range(4)
        )
        for client in (oldest, quietest, third, oldest, late, oldest, third):
            client.request("GET", "/metrics")
            assert client.getresponse().read() == b"page"
        assert quietest.sock.recv(1) == b""


def test_of_clients_that_do_not_read_the_earliest_are_cut_off():
    size = MAX_HELD_BYTES // 2
    with listening(lambda: bytes(size)) as port, ExitStack() as clients:
        stalled = []
        for _ in range(4):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            stream = clients.enter_context(client.makefile("rb"))
            while stream.readline().strip():
                pass
            stream.peek(1)
            stalled.append(stream)
        assert [len(stream.read()) == size for stream in stalled] == [False, False, True, True]


def test_a_bad_renewal_is_logged_once_and_the_old_pair_serves(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("swaplens"), "propagate", True)
    pair = certificate(tmp_path, "tls")
    served = Certificate(*pair)
    before = served.context()
    pair[1].unlink()
    assert served.context() is served.context() is before
    assert ["old pair" in line for line in caplog.messages] == [True]
