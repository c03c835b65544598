"""Hands incidents to standard output, the store and Kubernetes Events.

Each has a thread of its own. The sampler waits only for the store, and at most 0.1 s in a step.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from swaplens.health import Health
from swaplens.kube.events import EventWriter
from swaplens.model.journal import Journal, Kept, News
from swaplens.store.database import IncidentStore
from swaplens.store.output import LineWriter

RESTART_SECONDS = 5.0
_STORE_PATIENCE = 0.1  # With a healthy disk, an incident is stored before it is served.


class Sinks(Journal):
    def __init__(
        self, output: LineWriter, store: IncidentStore | None, events: EventWriter | None
    ) -> None:
        self._output, self._store, self._events = output, store, events
        if store:
            with _contained(store.health):
                store.open()
        for sink in (output, store, events):
            if sink:
                arguments = (sink.health, sink.run)
                threading.Thread(target=_keep_running, args=arguments, daemon=True).start()

    def recall(self, collector: str) -> Kept | None:
        # This comes in every step, which makes it the place to notice a sink that hangs.
        self._output.check()
        if not self._store:
            return None
        self._store.check()
        return self._store.recall(collector)

    def record(self, collector: str, kept: Kept, news: Sequence[News]) -> None:
        for sink in (self._output, self._events):
            for each in news:
                if sink:
                    with _contained(sink.health):
                        sink.add(each)
        if self._store:
            self._store.save(collector, kept)
            self._store.flush(_STORE_PATIENCE if self._store.health.is_up else 0)

    def note(self, collector: str, kept: Kept) -> None:
        if self._store:
            self._store.save(collector, kept, is_urgent=False)

    def flush(self, seconds: float) -> None:
        """Before the agent ends. Waits at most this long for each sink."""
        if self._store:
            self._store.close(seconds)
        self._output.flush(seconds)
        if self._events:
            self._events.flush(seconds)


@contextmanager
def _contained(health: Health) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        health.failed(f"{type(error).__name__}: {error}")


def _keep_running(health: Health, run: Callable[[], None]) -> None:
    """A sink takes an incident off its queue only when it is done, so an error loses none."""
    while True:
        with _contained(health):
            run()
        time.sleep(RESTART_SECONDS)
