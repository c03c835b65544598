"""The way to a port-forward: a proxy, trust, and refusals. tests/cluster has the forward itself."""

import selectors
import socket
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from swaplens.kube.port_forward import RefusedUpgradeError, open_tunnel
from swaplens.net.address import parse_address
from swaplens.net.http import HttpClient, UntrustedError
from swaplens.net.tls import ClientTls
from tests.support.scripted_server import answering, certificate


def attempt(url, **options):
    http = HttpClient(parse_address(url), **options)
    open_tunnel(http, "/portforward", {"Authorization": "Bearer t"}, time.monotonic() + 120)


@contextmanager
def tunnelling_proxy():
    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            proxy.requests.append(self)
            with socket.create_connection(("127.0.0.1", self.path.rpartition(":")[2])) as onward:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                peers = {self.connection: onward, onward: self.connection}
                waiting = selectors.PollSelector()
                for peer in peers:
                    waiting.register(peer, selectors.EVENT_READ)
                while data := (ready := waiting.select()[0][0].fileobj).recv(1 << 16):
                    peers[ready].sendall(data)

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.requests = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        yield proxy


def test_it_takes_the_clusters_proxy_authority_and_server_name(tmp_path):
    pair = certificate(tmp_path, "api", "subjectAltName=DNS:kubernetes")
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(*pair)
    with answering((403, {}, b"no"), tls=served) as server, tunnelling_proxy() as proxy:
        tls, via = ClientTls(pair[0], server_name="kubernetes"), f"127.0.0.1:{proxy.server_port}"
        with pytest.raises(RefusedUpgradeError) as refusal:
            attempt(server.url, tls=tls, proxy=via)
        with pytest.raises(UntrustedError):
            attempt(server.url, tls=ClientTls(server_name="kubernetes"))
    assert (refusal.value.status, refusal.value.body) == (403, b"no")
    assert [each.headers["Authorization"] for each in server.requests] == ["Bearer t"]
    assert [each.headers["Authorization"] for each in proxy.requests] == [None]


def test_credentials_follow_no_redirect():
    with answering((200, {}, b"")) as other:
        moved = (302, {"Location": other.url.replace("http", "ws")}, b"")
        with answering(moved) as server, pytest.raises(ConnectionError):
            attempt(server.url)
    assert other.requests == []
