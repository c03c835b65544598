"""A Warning Event on the pod for each incident, at a limited rate."""

import hashlib
import threading
import time
from collections import deque
from http import HTTPStatus
from typing import Any, NamedTuple

from swaplens.health import Health
from swaplens.kube.client import ApiError, KubeClient
from swaplens.model.journal import News, Notice
from swaplens.text import printable, timestamp

MAX_PER_POD, MAX_PER_NODE, RATE_SECONDS = 3, 30, 60
MAX_AGE_SECONDS = 600
RETRY_SECONDS = 5.0
PROBE_SECONDS = 60.0  # The longest pause between dry runs while the sink is down.
# What the rate limit lets in before the oldest is too old, and some to spare.
_MAX_WAITING = 2 * MAX_PER_NODE * MAX_AGE_SECONDS // RATE_SECONDS


class _Event(NamedTuple):
    incident: str
    time: float
    notice: Notice


# For a dry run, in a namespace that always exists.
_PROBE = Notice(None, "default", "swaplens", None, None, "Probe", "May swaplens create Events?")


class EventWriter:
    """The sink is down while no Event can be created. One Event that is lost counts as an error."""

    def __init__(self, health: Health, client: KubeClient) -> None:
        self.health = health
        self._client = client
        self._changed = threading.Condition()
        self._waiting: deque[_Event] = deque()
        self._taken: deque[tuple[float, str | None, str]] = deque(maxlen=MAX_PER_NODE)

    def add(self, news: News) -> None:
        entry, notice = news
        if notice is None or entry.time is None or _is_old(entry.time):
            return
        if any(entry.id == taken for *_, taken in self._taken):
            return
        now = time.monotonic()
        recent = [pod for at, pod, _ in self._taken if now - at < RATE_SECONDS]
        is_frequent = len(recent) >= MAX_PER_NODE or recent.count(notice.pod_uid) >= MAX_PER_POD
        if is_frequent or len(self._waiting) >= _MAX_WAITING:
            self._lose(entry.id, "they come too fast", topic="rate")
            return
        self._taken.append((now, notice.pod_uid, entry.id))
        with self._changed:
            self._waiting.append(_Event(entry.id, entry.time, notice))
            self._changed.notify_all()

    def flush(self, seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._waiting, seconds):
                self._lose(self._waiting[0].incident, "the agent is ending", topic="exit")

    def run(self) -> None:
        pause = RETRY_SECONDS / 2
        while True:
            is_down = self.health.status is not None and not self.health.is_up
            pause = min(2 * pause, PROBE_SECONDS) if is_down else RETRY_SECONDS / 2
            with self._changed:
                self._changed.wait_for(lambda: self._waiting, pause if is_down else PROBE_SECONDS)
            if not self._waiting:
                if is_down:
                    self._probe()
            elif self._deliver(self._waiting[0]):
                with self._changed:
                    self._waiting.popleft()
                    self._changed.notify_all()

    def _deliver(self, event: _Event) -> bool:
        """False, after a pause, if it is worth another try."""
        if _is_old(event.time):
            self._lose(event.incident, "it could not be created in time", topic="late")
            return True
        try:
            self._post(event)
        except ApiError as error:
            status = error.status or HTTPStatus.SERVICE_UNAVAILABLE
            if status >= 500 or status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.UNAUTHORIZED):
                self.health.failed(f"cannot create an Event: {error}")
                time.sleep(min(max(error.retry_after, RETRY_SECONDS), PROBE_SECONDS))
                return False
            if status != HTTPStatus.CONFLICT:  # That one means that it is there already.
                self._lose(event.incident, str(error), topic=f"refused {status}")
                self._probe()
                return True
        self.health.worked()
        return True

    def _probe(self) -> None:
        """Tells missing rights from a refusal of one Event, as in a namespace being deleted."""
        try:
            self._post(_Event("probe", time.time(), _PROBE), "?dryRun=All")
        except ApiError as error:
            self.health.failed(f"cannot create an Event: {error}")
        else:
            self.health.worked()

    def _post(self, event: _Event, query: str = "") -> None:
        path = f"/api/v1/namespaces/{event.notice.namespace}/events"
        self._client.post(path + query, _body(event))

    def _lose(self, incident: str, why: str, topic: str) -> None:
        self.health.stumbled(f"no Event for {incident}: {why}", topic)


def _is_old(moment: float) -> bool:
    return time.time() - moment > MAX_AGE_SECONDS


def _body(event: _Event) -> dict[str, Any]:
    notice, when = event.notice, timestamp(event.time)
    # The name follows from the incident, so no second agent can report it again.
    digest = hashlib.sha256(event.incident.encode()).hexdigest()[:16]
    return {
        "metadata": {"name": f"{notice.pod[:200].rstrip('.-')}.{digest}"},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": notice.namespace,
            "name": notice.pod,
            "uid": notice.pod_uid,
            "fieldPath": f"spec.containers{{{notice.container}}}" if notice.container else "",
        },
        "type": "Warning",
        "reason": notice.reason,
        "message": printable(notice.message),
        "source": {"component": "swaplens", "host": notice.node or ""},
        "reportingComponent": "swaplens",
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
