"""Follows an agent's incidents, to tell when each was first there to be seen."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime

from tests.e2e import node
from tests.support.programs import eventually

OPENS_WITHIN = 30
_POLL_SECONDS = 2
_LEEWAY = _POLL_SECONDS + 3  # The answer also takes its time through the emulator.


class Watch:
    def __init__(self, url):
        self._url = url
        self._first_seen = {}
        self.incidents = []

    def page(self, name):
        return json.loads(node.fetch(f"{self._url}/api/v1/{name}", "--compressed"))

    def poll(self):
        incidents = self.page("incidents")["incidents"]
        for incident in incidents:
            self._first_seen.setdefault(incident["id"], time.time())
        self.incidents = incidents

    def of(self, pod, since=0):
        return [
            each
            for each in self.incidents
            if each["pod"] == pod and self._first_seen[each["id"]] >= since
        ]

    def opened(self, cause, pod, began):
        """The pod's first incident since the harm began, which must be of this cause and prompt."""
        incident = eventually(lambda: self.of(pod, began), 180, 1)[0]
        delay = self._first_seen[incident["id"]] - began
        print(
            f"{incident['cause']} after {delay:.0f} s: {incident['summary']} {incident['advice']}"
        )
        assert incident["cause"] == cause, incident["summary"]
        assert delay < OPENS_WITHIN + _LEEWAY, f"{cause} opened after {delay:.0f} s"
        return incident

    def ended(self, incident, relieved):
        """It ends about when the harm did, and was the pod's only one meanwhile."""
        since = self._first_seen[incident["id"]]
        eventually(lambda: all(each["end"] for each in self.of(incident["pod"], since)), 180, 1)
        found = self.of(incident["pod"], since)
        assert len(found) == 1, [(each["cause"], each["time"], each["end"]) for each in found]
        late = seconds(found[0]["end"]) - relieved
        print(f"{incident['cause']} ended {late:+.0f} s from the relief")
        assert found[0]["ending"] == "recovered", found[0]["ending"]
        assert abs(late) < OPENS_WITHIN + _LEEWAY, late
        return found[0]


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


@contextmanager
def watching(url):
    watch, stop = Watch(url), threading.Event()

    def follow():
        while not stop.wait(_POLL_SECONDS):
            with suppress(AssertionError):  # A missed poll shows as a late incident.
                watch.poll()

    eventually(lambda: watch.poll() or True, 60, 1)
    (thread := threading.Thread(target=follow)).start()
    try:
        yield watch
    finally:
        stop.set()
        thread.join()
