"""What the agent answers over HTTP. Every answer comes from the last published snapshot."""

import threading
import time
from collections.abc import Callable
from http import HTTPStatus

import msgspec
from isal import igzip

from swaplens.api.exposition import CONTENT_TYPE, Exposition
from swaplens.api.server import Answer
from swaplens.model.snapshot import Snapshot, Status
from swaplens.model.top import top_of
from swaplens.sampling.sampler import Published

STALE_SECONDS = 10.0
_JSON = "application/json"


class Endpoints:
    def __init__(self, node_name: str | None = None, is_recording: bool = False) -> None:
        self.published: Published | None = None
        self.sinks: Callable[[], tuple[Status, ...]] = tuple
        self._node_name = node_name
        self._is_recording = is_recording
        self._started = time.monotonic()
        self._exposition = Exposition()
        self._pages: dict[str, tuple[str, Callable[[Published], bytes]]] = {
            "/metrics": (CONTENT_TYPE, self._metrics),
            "/api/v1/oom": (_JSON, lambda published: b"[%b]" % b",".join(published.incidents)),
            "/api/v1/pods": (_JSON, lambda published: msgspec.json.encode(published.snapshot.pods)),
            "/api/v1/top": (_JSON, self._top),
        }
        # However many clients ask, a page is made once for each snapshot.
        self._rendering = threading.Lock()
        self._rendered_from: Published | None = None
        self._rendered: dict[tuple[str, bool], bytes] = {}

    def __call__(self, path: str, takes_gzip: bool) -> Answer:
        published = self.published
        age = time.monotonic() - (published.at if published else self._started)
        if path == "/":
            return Answer("\n".join(["swaplens", *self._pages, "/healthz", "/readyz\n"]).encode())
        if path not in (*self._pages, "/healthz", "/readyz"):
            return Answer(b"not found\n", status=HTTPStatus.NOT_FOUND)
        if published is None:
            if path == "/healthz" and age < 3 * STALE_SECONDS:
                return Answer(b"starting\n")
            return Answer(b"no snapshot yet\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
        if age > STALE_SECONDS and path != "/api/v1/oom":
            message = f"the sampler is stuck: its last snapshot is {age:.0f} s old\n"
            return Answer(message.encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)
        if path not in self._pages:
            return Answer(b"ok\n")
        content_type, render = self._pages[path]
        with self._rendering:
            published = self.published or published
            if published is not self._rendered_from:
                self._rendered_from, self._rendered = published, {}
            if (body := self._rendered.get((path, takes_gzip))) is None:
                body = render(published)
                body = self._rendered[path, takes_gzip] = (
                    igzip.compress(body, 1) if takes_gzip else body
                )
        return Answer(body, content_type, is_gzipped=takes_gzip)

    def _metrics(self, published: Published) -> bytes:
        return self._exposition.render(self._with_sinks(published))

    def _top(self, published: Published) -> bytes:
        snapshot = self._with_sinks(published)
        return msgspec.json.encode(top_of(snapshot, self._node_name, self._is_recording))

    def _with_sinks(self, published: Published) -> Snapshot:
        return msgspec.structs.replace(published.snapshot, sinks=self.sinks())
