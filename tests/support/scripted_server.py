"""An HTTP server on loopback that gives prepared answers, and certificates for it."""

import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import require


@contextmanager
def answering(*answers, tls=None):
    """Each answer is (status, headers, body), and the last repeats. `.requests` has those seen."""
    answers = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self)
            status, headers, body = answers.pop(0) if answers[1:] else answers[0]
            self.send_response_only(status)
            for header in ({"Content-Length": len(body)} | headers).items():
                self.send_header(*header)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests = []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def certificate(folder, name, *extensions, signed_by=None):
    """A certificate and its key, without key identifiers, as older clusters have them."""
    pair = folder / f"{name}.crt", folder / f"{name}.key"
    command = "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    flags = ["-subj", f"/CN={name}", "-out", pair[0], "-keyout", pair[1]]
    for extension in (*extensions, "subjectKeyIdentifier=none", "authorityKeyIdentifier=none"):
        flags += ["-addext", extension]
    if signed_by:
        flags += ["-CA", signed_by[0], "-CAkey", signed_by[1]]
    subprocess.run([require("openssl"), *command.split(), *flags], check=True, capture_output=True)
    return pair
