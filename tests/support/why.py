"""`swaplens why` in this process, and an agent that serves the incidents that a test makes up."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl

import msgspec
from click.testing import CliRunner

from swaplens.api.incident_query import choose
from swaplens.api.schema.incidents import IncidentPage, IncidentQuery
from swaplens.api.schema.top import Top, TopNode
from swaplens.cli import main
from swaplens.client.selection import oldest_first
from swaplens.model.incidents.schema import MemoryIncident, WatchedSpan, clock_time

MIB, GIB = 1 << 20, 1 << 30
NOW = int(time.time())


def why(*arguments, status=0, log=None):
    with TemporaryDirectory() as folder:
        if log is not None:
            Path(folder, "log").write_text(log)
            arguments += ("--from", Path(folder, "log"))
        words = ["why", *map(str, arguments)]
        done = CliRunner().invoke(main, words, env={"COLUMNS": "80"}, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def said(*arguments, **options):
    return " ".join(why(*arguments, **options).output.split())


def listed(*arguments, **options):
    return json.loads(why(*arguments, "-o", "json", **options).stdout)


def incident(cause, pod, start=-300, end=-100, **fields):
    """Times are seconds from NOW."""
    namespace, name = pod.split("/")
    times = {"time": clock_time(NOW + start), "end": end and clock_time(NOW + end)}
    fields = {"container": "main", "namespace": namespace, "pod": name, **times, **fields}
    return MemoryIncident(id=f"{cause}-{name}{start}", cause=cause, **fields)


def as_log(*incidents):
    return "".join(msgspec.json.encode(each).decode() + "\n" for each in incidents)


def pages(*incidents, watched=((-2 * 86400, 0),), pods=(), available=32 * GIB, **page):
    spans = tuple(WatchedSpan(clock_time(NOW + a), clock_time(NOW + b)) for a, b in watched)
    node = TopNode(None, 64 * GIB, available, 0, 0, 0, None, None, 0, 0)
    return {
        "incidents": IncidentPage(clock_time(NOW), watched=spans, incidents=incidents, **page),
        "pods": pods,
        "top": Top(1, NOW, False, node, (), (), (), ()),
    }


def _narrowed(page, terms):
    query = msgspec.convert(terms, IncidentQuery, strict=False)
    kept = oldest_first(page.incidents)
    matching, nearest, left_out = choose(query, kept, page.time.timestamp())
    chosen = [kept[place] for place in sorted(matching | nearest)]
    return msgspec.structs.replace(page, incidents=chosen, left_out=left_out)


@contextmanager
def agent_with(served):
    """Yields its port. `served` maps the name of a page to its value, or to the status 503."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            path, _, query = self.path.partition("?")
            page = served.get(path.removeprefix("/api/v1/"))
            if isinstance(page, IncidentPage):
                page = _narrowed(page, dict(parse_qsl(query)))
            body = b"swaplens\n" if page is None else msgspec.json.encode(page)
            is_missing = page is None and self.path != "/"
            self.send_response(404 if is_missing else 503 if page == 503 else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
