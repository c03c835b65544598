"""The agent's own checkup. It costs nothing until someone asks for /api/v1/doctor."""

import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from swaplens.collector import Published
from swaplens.kube.client import KubeClient

if TYPE_CHECKING:
    from swaplens.doctor.facts import Access

_FRESH_SECONDS = 10.0
_REVIEW_SECONDS = 2.0


class NodeCheckup:
    """Called by one of the server's threads at a time, with files of its own."""

    def __init__(self, host_root: Path, client: KubeClient | None, *, events: bool) -> None:
        self._host_root, self._client, self._events = host_root, client, events
        self._page, self._expiry = b"", 0.0
        self._reviewing: threading.Thread | None = None

    def __call__(self, published: Published) -> bytes:
        from swaplens.doctor.checkup import checks_of, page_of
        from swaplens.doctor.examination import examine
        from swaplens.host.live import LiveHost

        if time.monotonic() >= self._expiry:
            with closing(LiveHost(self._host_root, follow=False)) as host:
                checks = checks_of(examine(host, published, self._access()))
            self._page = page_of(checks, published)
            self._expiry = time.monotonic() + _FRESH_SECONDS
        return self._page

    def _access(self) -> "Access | None":
        """An API server that hangs must not cost the other checks."""
        from swaplens.doctor.access import agent_rights, review_access
        from swaplens.doctor.facts import Access

        if not (client := self._client):
            return None
        reviews: list[Access] = []
        if not (self._reviewing and self._reviewing.is_alive()):
            rights = agent_rights(events=self._events)
            self._reviewing = threading.Thread(
                target=lambda: reviews.append(review_access(client, rights)), daemon=True
            )
            self._reviewing.start()
            self._reviewing.join(_REVIEW_SECONDS)
        late = f"{client.host} did not answer in {_REVIEW_SECONDS:g} s"
        return reviews[0] if reviews else Access(client.host, {}, late)


def capture_checkup(path: Path, published: Published) -> bytes:
    from swaplens.doctor.checkup import check_capture, page_of

    return page_of(check_capture(path), published)
