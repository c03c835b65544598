"""Reaching Prometheus: TLS on the real one, and a stand-in for the gateways in front of it."""

import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from swaplens.advise.history.prometheus import Prometheus
from swaplens.errors import SwaplensError
from swaplens.net.tls import ClientTls
from tests.support.history import GIB, Node, Run, backfill, serving
from tests.support.programs import free_port, require
from tests.support.specs import advised, refusal

EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


@pytest.fixture
def gateway():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            server.seen.append((self.path, self.headers))
            status, body = server.answer
            if unknown := server.is_strict and form.keys() - {"query", "time"}:
                server.refusals += 1
                status, body = 400, {"error": {"code": 400, "message": f"Unknown name {unknown}"}}
            self.send_response(status)
            self.send_header("Location", f"{server.url}/login?state=1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}", []
        server.answer, server.is_strict, server.refusals = (200, EMPTY), False, 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_mutual_tls(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    tls = {"cert_file": cert, "key_file": key, "client_ca_file": cert}
    tls["client_auth_type"] = "RequireAndVerifyClientCert"
    (tmp_path / "web.json").write_text(json.dumps({"tls_server_config": tls}, default=str))
    backfill(tmp_path, [*Node().series(), *Run("web", GIB).series()], int(time.time()), 600, 60)

    with serving(tmp_path, f"--web.config.file={tmp_path}/web.json") as address:
        url = "--prometheus", f"https://{address}"
        assert "self-signed certificate" in refusal(*url)
        assert "cannot reach" in refusal(*url, "--ca-file", cert)
        assert "not a readable PEM certificate" in refusal(*url, "--ca-file", key)
        (row,) = advised(*url, "--ca-file", cert, "--cert-file", cert, "--key-file", key)
    assert row["advice"]["request_bytes"] == GIB


def test_token_tenant_and_path(gateway, tmp_path):
    (tmp_path / "token").write_bytes("hunter2\r\n".encode("utf-8-sig"))
    access = "--bearer-token-file", tmp_path / "token", "--tenant", "ml"
    assert "has no history" in refusal("--prometheus", f"{gateway.url}/prometheus/", *access)
    assert {(path, h["Authorization"], h["X-Scope-OrgID"]) for path, h in gateway.seen} == {
        ("/prometheus/api/v1/query", "Bearer hunter2", "ml")
    }


def test_a_server_that_refuses_unknown_fields_as_google_does(gateway):
    gateway.is_strict = True
    server = Prometheus(gateway.url, headers={}, tls=ClientTls())
    assert [server.query("up", 0) for _ in range(3)] == [[], [], []]
    assert (gateway.refusals, len(gateway.seen)) == (1, 4)


def test_a_bad_query_is_not_taken_for_a_refused_field(gateway):
    server = Prometheus(gateway.url, headers={}, tls=ClientTls())
    gateway.answer = 400, {"status": "error", "error": "parse error"}
    with pytest.raises(SwaplensError, match="400: parse error"):
        server.query("(", 0)
    gateway.answer, gateway.is_strict = (200, EMPTY), True
    assert (server.query("up", 0), gateway.refusals) == ([], 1)


def test_credentials_are_never_printed(gateway):
    assert "p%40ss" not in refusal("--prometheus", gateway.url.replace("//", "//me:p%40ss@"))
    assert gateway.seen[0][1]["Authorization"] == "Basic bWU6cEBzcw=="
    assert "hunter2" not in refusal("--prometheus", gateway.url, "--bearer-token", "hunter2\nb")


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, "no org id", "401: check --bearer-token-file and --tenant"),
        (302, "", "redirects to"),
        (200, "<html>", "not a query result"),
        (422, {"status": "error", "error": "too many samples"}, "422: too many samples"),
        (200, EMPTY | {"warnings": ["store down"]}, "only part of the history: store down"),
        (200, EMPTY | {"isPartial": True}, "only part of the history"),
        (400, {"error": {"code": 400, "message": "bad field", "status": "X"}}, "400: bad field"),
    ],
)
def test_answers_that_are_not_history(gateway, status, body, message):
    gateway.answer = status, body
    assert message in refusal("--prometheus", gateway.url)
    assert {path for path, _ in gateway.seen} == {"/api/v1/query"}


def test_nothing_listens():
    assert "Connection refused" in refusal("--prometheus", f"http://127.0.0.1:{free_port()}")
