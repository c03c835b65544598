"""The agent's HTTP side under many, slow and odd clients."""

import gzip
import http.client
import os
import socket
import ssl
import subprocess
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from swaplens.api.server import MAX_CONNECTIONS
from tests.support.agent import Scrape, serving
from tests.support.fake_node import MIB
from tests.support.programs import eventually, require


@pytest.fixture
def agent(node, tmp_path):
    node.add_pod("web")
    with serving(tmp_path, *node.flags) as served:
        yield served


def connect(agent):
    return socket.create_connection(("127.0.0.1", urlsplit(agent.url).port), timeout=30)


@pytest.mark.parametrize(
    ("accepted", "coding"), [("gzip", "gzip"), ("br, GZIP;q=0.5", "gzip"), ("gzip;q=0", None)]
)
def test_gzip_where_it_is_welcome_on_a_connection_that_stays(agent, accepted, coding):
    connection = http.client.HTTPConnection(urlsplit(agent.url).netloc)
    for _ in range(2):
        connection.request("GET", "/metrics?x=1", headers={"Accept-Encoding": accepted})
        response = connection.getresponse()
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert response.headers["Content-Encoding"] == coding
        body = gzip.decompress(response.read()) if coding else response.read()
        assert Scrape(body.decode()).value("container_memory_usage_bytes") == MIB
    connection.close()


def test_an_unknown_path(agent):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        agent.get("/../etc/passwd")


def test_fifty_scrapers_beside_hundreds_of_idle_clients(agent, node):
    with ExitStack() as clients, ThreadPoolExecutor(50) as pool:
        for number in range(300):
            clients.enter_context(connect(agent)).sendall(b"GET /metr"[: number % 10])
        pages = list(pool.map(agent.get, ["/metrics"] * 200))
        assert all(page.endswith("\n") and "swaplens_container_info" in page for page in pages)
        assert len(os.listdir(f"/proc/{agent.process.pid}/task")) <= MAX_CONNECTIONS + 10
        node.pods[0]["server"].cgroup.set(usage=9 * MIB)
        eventually(lambda: agent.scrape.value("container_memory_usage_bytes") == 9 * MIB)
    assert "Traceback" not in agent.stderr


def test_an_oversized_request_is_dropped(agent):
    answer = b""
    with connect(agent) as client, suppress(ConnectionError):
        client.sendall(b"GET /metrics HTTP/1.1\r\n" + b"X: %b\r\n" % (b"x" * 1000) * 50 + b"\r\n")
        answer = client.recv(100)
    assert (answer, agent.get("/healthz")) == (b"", "ok\n")


def test_tls_with_a_certificate_that_is_renewed(node, tmp_path):
    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"

    def renew():
        request = (
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
        )
        command = [require("openssl"), *request.split(), "-out", certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        return ssl.create_default_context(cafile=certificate)

    trust = renew()
    with serving(
        tmp_path, *node.flags, "--tls-cert", certificate, "--tls-key", key, wait=False
    ) as agent:
        agent.url = agent.url.replace("http:", "https:")
        eventually(lambda: agent.get("/readyz", context=trust))
        with connect(agent):  # A client that never shakes hands holds up no other.
            assert agent.get("/readyz", context=renew()) == "ok\n"
