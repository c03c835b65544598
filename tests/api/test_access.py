"""Who may read what, and how much they can make the server hold."""

import http.client
import logging
import socket
from contextlib import ExitStack, closing, contextmanager
from threading import Thread

import pytest

from swaplens.api.server import MAX_HELD_BYTES, Address, Certificate, Response, Server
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
