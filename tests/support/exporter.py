"""A stand-in for any program that Prometheus scrapes."""

import threading
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def exporting(page):
    """Serves the text that `page()` returns, and gives the address."""

    def answer(_, start):
        start("200 OK", [("Content-Type", "text/plain; version=0.0.4")])
        return [page().encode()]

    with make_server("127.0.0.1", 0, answer, handler_class=_Quiet) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
