"""The health of sources and sinks. Each problem is logged once, not on every pass."""

import logging
import time

from swaplens.model.snapshot import Status

log = logging.getLogger("swaplens")

_MAX_REMEMBERED = 64


class Health:
    """Has no status until it first works or fails, so a part that is off has no series."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.status: Status | None = None
        self._said: set[str] = set()

    def worked(self, now: float | None = None) -> None:
        old = self.status
        if old and not old.up:
            log.info("%s: working again", self.name)
            self._said.discard("down")
        now = time.time() if now is None else now
        self.status = Status(self.name, True, now, old.errors if old else 0)

    def failed(self, problem: str) -> None:
        """The whole source is down."""
        self._count(problem, up=False)
        self.say_once(problem, topic="down")

    def stumbled(self, problem: str, topic: str) -> None:
        """One file or record was bad, and the rest stands."""
        self._count(problem, up=self.status is None or self.status.up)
        self.say_once(problem, topic)

    def say_once(self, message: str, topic: str = "") -> None:
        if (topic or message) not in self._said and len(self._said) < _MAX_REMEMBERED:
            self._said.add(topic or message)
            log.warning("%s: %s", self.name, message)

    def _count(self, problem: str, up: bool) -> None:
        old = self.status or Status(self.name, up, None, 0)
        self.status = Status(self.name, up, old.last_success, old.errors + 1, problem)
