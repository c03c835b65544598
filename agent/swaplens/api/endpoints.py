"""What the agent answers over HTTP. Every answer comes from the last published snapshot."""

import io
import sys
import threading
import time
from collections.abc import Callable, Iterable
from http import HTTPStatus
from urllib.parse import parse_qsl

import msgspec

from swaplens.api.exposition import CONTENT_TYPE, Exposition
from swaplens.api.incidents import incident_page_parts, processes_json
from swaplens.api.schema.incidents import IncidentQuery
from swaplens.api.schema.pods import ServedPod
from swaplens.api.server import Response
from swaplens.api.top import top_of
from swaplens.collector import Published

if sys.platform == "linux":
    from isal.isal_zlib import compressobj
else:  # For `demo`.
    from zlib import compressobj

STALE_SECONDS = 10.0
_JSON = "application/json"
_INCIDENTS = "/api/v1/incidents"
_GZIPPED_KILLS = ("/api/v1/oom", True)  # Slow to make, small to keep, and changed only by a kill.
_GZIP_BITS = 31  # zlib's largest window, with a gzip header.


class Endpoints:
    def __init__(self, node_name: str | None = None, is_capture: bool = False) -> None:
        self.published: Published | None = None
        self._node_name = node_name
        self._is_capture = is_capture
        self._started = time.monotonic()
        self._pages: dict[str, tuple[str, Callable[[Published], Iterable[bytes]]]] = {
            "/metrics": (CONTENT_TYPE, Exposition().parts),
            "/api/v1/oom": (_JSON, _kills),
            "/api/v1/pods": (_JSON, lambda published: [_pods(published)]),
            "/api/v1/processes": (_JSON, lambda published: [processes_json(published)]),
            "/api/v1/top": (_JSON, lambda published: [self._top(published)]),
        }
        self._offered: dict[str, tuple[threading.Lock, Callable[[Published], bytes]]] = {}
        # However many clients ask, a page is made once for each snapshot.
        self._rendering = threading.Lock()
        self._listing = threading.Lock()
        self._rendered_from: Published | None = None
        self._rendered: dict[tuple[str, bool], bytes] = {}

    def offer(self, name: str, render: Callable[[Published], bytes]) -> None:
        """Serve /api/v1/NAME. `render` runs for each request, one at a time, and may be slow."""
        self._offered[f"/api/v1/{name}"] = (threading.Lock(), render)

    def __call__(self, target: str, takes_gzip: bool) -> Response:
        path, _, query = target.partition("?")
        published = self.published
        age = time.monotonic() - (published.at if published else self._started)
        paths = (*self._pages, _INCIDENTS, *self._offered, "/healthz", "/readyz")
        if path == "/":
            return Response("\n".join(["swaplens", *paths, ""]).encode())
        if path not in paths and (published or not path.startswith("/api/v1/")):
            return Response(b"not found\n", status=HTTPStatus.NOT_FOUND)
        if published is None:
            if path == "/healthz" and age < 3 * STALE_SECONDS:
                return Response(b"starting\n")
            return Response(b"no snapshot yet\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        if age > STALE_SECONDS and path not in ("/api/v1/oom", _INCIDENTS):
            message = f"the sampler is stuck: its last snapshot is {age:.0f} s old\n"
            return Response(message.encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
        if path == _INCIDENTS:
            return self._incidents(published, query, takes_gzip)
        if path in self._offered:
            turn, render = self._offered[path]
            with turn:
                return Response(render(published), _JSON)
        if path not in self._pages:
            return Response(b"ok\n")
        return self._shared(path, takes_gzip, published)

    def _shared(self, path: str, takes_gzip: bool, published: Published) -> Response:
        content_type, render = self._pages[path]
        with self._rendering:
            published = self.published or published
            if published is not (last := self._rendered_from):
                is_current = last and last.incidents == published.incidents
                kept = _GZIPPED_KILLS if is_current else None
                self._rendered = {key: b for key, b in self._rendered.items() if key == kept}
                self._rendered_from = published
            if (body := self._rendered.get((path, takes_gzip))) is None:
                body = self._rendered[path, takes_gzip] = _body(render(published), takes_gzip)
        return Response(body, content_type, is_gzipped=takes_gzip)

    def _incidents(self, published: Published, asked: str, takes_gzip: bool) -> Response:
        """Compressed as it is made, never kept, and in no scrape's way: it can be megabytes."""
        try:
            terms = dict(parse_qsl(asked))
            query = msgspec.convert(terms, IncidentQuery, strict=False) if terms else None
        except (ValueError, msgspec.ValidationError) as error:
            return Response(f"bad query: {error}\n".encode(), status=HTTPStatus.BAD_REQUEST)
        parts = incident_page_parts(
            published, self._node_name, is_capture=self._is_capture, query=query
        )
        with self._listing:
            return Response(_body(parts, takes_gzip), _JSON, is_gzipped=takes_gzip)

    def _top(self, published: Published) -> bytes:
        sinks = published.vitals.sink.statuses()
        top = top_of(
            published.snapshot,
            self._node_name,
            is_capture=self._is_capture,
            sinks=sinks,
            records=published.records,
        )
        return msgspec.json.encode(top)


def _body(parts: Iterable[bytes], takes_gzip: bool) -> bytes:
    with io.BytesIO() as body:
        if takes_gzip:
            packer = compressobj(1, wbits=_GZIP_BITS)
            body.writelines(map(packer.compress, parts))
            body.write(packer.flush())
        else:
            body.writelines(parts)
        return body.getvalue()


def _kills(published: Published) -> Iterable[bytes]:
    yield b"["
    for index, entry in enumerate(published.incidents):
        yield b"," + entry.json if index else entry.json
    yield b"]"


def _pods(published: Published) -> bytes:
    return msgspec.json.encode(list(map(ServedPod.of, published.snapshot.pods)))
