"""The wrapper for whatever may block: the API server, a driver, a process that thrashes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")

_RESTART_SECONDS = 5.0


class Background(ABC):
    """Does its waiting on a thread of its own, so that a collector only takes the latest result.

    An error in `run` ends neither the thread nor the agent. `run` starts again, and until it
    delivers, `raise_if_crashed` hands the error to the sampler, which marks the source as down.
    """

    def __init__(self) -> None:
        self.tried = threading.Event()  # The first result, or the first failure, is in.
        self.stopped = threading.Event()
        self._crash: Exception | None = None

    @abstractmethod
    def run(self) -> None:
        """Work until `stopped` is set or nothing is left, and call `delivered` on each result."""

    def start(self) -> None:
        threading.Thread(target=self._keep_running, name=type(self).__name__, daemon=True).start()

    def stop(self) -> None:
        self.stopped.set()

    def delivered(self) -> None:
        self._crash = None
        self.tried.set()

    def raise_if_crashed(self) -> None:
        if crash := self._crash:
            raise crash.with_traceback(None)

    def _keep_running(self) -> None:
        while not self.stopped.is_set():
            try:
                return self.run()
            except Exception as error:
                self._crash = error
                self.tried.set()
                self.stopped.wait(_RESTART_SECONDS)
        return None


class Errand(Generic[Result]):
    """One call that is mostly quick and may block, such as listing a folder on a busy disk.

    The caller waits at most `patience` seconds for it. With None, the call is made in place, so
    that a replay gives the same result each time.
    """

    def __init__(self, call: Callable[[], Result], *, patience: float | None) -> None:
        self.is_done = False
        self._call = call
        self._outcome: Result | Exception
        if patience is None:
            self._run()
        else:
            thread = threading.Thread(target=self._run, daemon=True)
            thread.start()
            thread.join(patience)

    def result(self) -> Result:
        """Once it is done. Raises what the call raised."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _run(self) -> None:
        try:
            self._outcome = self._call()
        except Exception as error:
            self._outcome = error
        self.is_done = True
