"""A Warning Event on the pod for each kill, at a limited rate."""

import hashlib
import queue
import time
from collections import deque
from contextlib import suppress
from typing import Any

from swaplens.health import Health
from swaplens.kube.client import ApiError, KubeClient
from swaplens.model.oom.incident import Incident
from swaplens.text import printable, timestamp

MAX_PER_POD, MAX_PER_NODE, RATE_SECONDS = 3, 30, 60
MAX_AGE_SECONDS = 600
RETRY_SECONDS = 5.0
_ALREADY_THERE, _TOO_MANY = 409, 429


class EventWriter:
    def __init__(self, health: Health, client: KubeClient) -> None:
        self.health = health
        self._client = client
        self._queue: queue.Queue[Incident] = queue.Queue(4 * MAX_PER_NODE)
        self._sent: deque[tuple[float, str | None, str]] = deque(maxlen=MAX_PER_NODE)

    def add(self, incident: Incident) -> None:
        if not incident.pod or _is_old(incident) or any(incident.id == i for *_, i in self._sent):
            return
        now = time.monotonic()
        recent = [pod for at, pod, _ in self._sent if now - at < RATE_SECONDS]
        if len(recent) < MAX_PER_NODE and recent.count(incident.pod_uid) < MAX_PER_POD:
            self._sent.append((now, incident.pod_uid, incident.id))
            with suppress(queue.Full):
                self._queue.put_nowait(incident)

    def run(self) -> None:
        while True:
            incident = self._queue.get()
            while not _is_old(incident) and not self._post(incident):
                time.sleep(RETRY_SECONDS)

    def _post(self, incident: Incident) -> bool:
        """False if it is worth another try."""
        try:
            path = f"/api/v1/namespaces/{incident.namespace}/events"
            self._client.request(path, body=_event(incident), timeout=10).drain_conn()
        except ApiError as error:
            if error.status != _ALREADY_THERE:
                self.health.failed(f"cannot create an Event: {error}")
                return error.status is not None and error.status < 500 and error.status != _TOO_MANY
        self.health.worked()
        return True


def _is_old(incident: Incident) -> bool:
    return incident.time is None or time.time() - incident.time.timestamp() > MAX_AGE_SECONDS


def _event(incident: Incident) -> dict[str, Any]:
    assert incident.time
    assert incident.pod
    when = timestamp(incident.time.timestamp())
    victim = f" ({printable(incident.victim.name)})" if incident.victim else ""
    # The name follows from the kill, so an agent that restarts cannot report it twice.
    digest = hashlib.sha256(incident.id.encode()).hexdigest()[:16]
    return {
        "metadata": {"name": f"{incident.pod[:200].rstrip('.-')}.{digest}"},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": incident.namespace,
            "name": incident.pod,
            "uid": incident.pod_uid,
            "fieldPath": f"spec.containers{{{incident.container}}}" if incident.container else "",
        },
        "type": "Warning",
        "reason": "OOMKilled",
        "message": f"OOM kill in {incident.container or 'the pod'}{victim}: boundary"
        f" {incident.boundary}, swap {incident.swap}. {incident.advice}",
        "source": {"component": "swaplens", "host": incident.node or ""},
        "reportingComponent": "swaplens",
        "firstTimestamp": when,
        "lastTimestamp": when,
        "count": 1,
    }
