"""What the agent answers over HTTP. Every answer comes from the last published snapshot."""

import io
import sys
import threading
import time
import zlib
from collections.abc import Callable
from http import HTTPStatus

import msgspec

from swaplens.api.exposition import CONTENT_TYPE, Exposition
from swaplens.api.incidents import incident_page_parts, processes_json
from swaplens.api.schema.pods import ServedPod
from swaplens.api.server import Response
from swaplens.api.top import top_of
from swaplens.collector import Published

if sys.platform == "linux":
    from isal.igzip import compress
else:  # For `demo`.
    from gzip import compress

STALE_SECONDS = 10.0
_JSON = "application/json"
_INCIDENTS = "/api/v1/incidents"
_GZIP_BITS = 31  # zlib's largest window, with a gzip header.


class Endpoints:
    def __init__(self, node_name: str | None = None, is_capture: bool = False) -> None:
        self.published: Published | None = None
        self._node_name = node_name
        self._is_capture = is_capture
        self._started = time.monotonic()
        self._pages: dict[str, tuple[str, Callable[[Published], bytes]]] = {
            "/metrics": (CONTENT_TYPE, Exposition().render),
            "/api/v1/oom": (_JSON, lambda published: b"[%b]" % b",".join(published.incidents)),
            "/api/v1/pods": (_JSON, _pods),
            "/api/v1/processes": (_JSON, processes_json),
            "/api/v1/top": (_JSON, self._top),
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

    def __call__(self, path: str, takes_gzip: bool) -> Response:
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
            return self._incidents(published, takes_gzip)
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
                # The largest page changes only with a kill.
                kept = "/api/v1/oom" if last and last.incidents == published.incidents else None
                self._rendered = {key: b for key, b in self._rendered.items() if key[0] == kept}
                self._rendered_from = published
            if (body := self._rendered.get((path, takes_gzip))) is None:
                body = render(published)
                body = self._rendered[path, takes_gzip] = compress(body, 1) if takes_gzip else body
        return Response(body, content_type, is_gzipped=takes_gzip)

    def _incidents(self, published: Published, takes_gzip: bool) -> Response:
        """Compressed as it is made, never kept, and in no scrape's way: it can be megabytes."""
        parts = incident_page_parts(published, self._node_name, is_capture=self._is_capture)
        with self._listing, io.BytesIO() as body:
            if takes_gzip:
                packer = zlib.compressobj(1, wbits=_GZIP_BITS)
                body.writelines(map(packer.compress, parts))
                body.write(packer.flush())
            else:
                body.writelines(parts)
            return Response(body.getvalue(), _JSON, is_gzipped=takes_gzip)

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


def _pods(published: Published) -> bytes:
    return msgspec.json.encode(list(map(ServedPod.of, published.snapshot.pods)))
