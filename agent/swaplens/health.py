"""The agent's own metrics: the health of its sources and sinks, and what it costs."""

import logging
import threading
import time
from operator import attrgetter

from prometheus_client import CollectorRegistry, Info, generate_latest

from swaplens import __version__
from swaplens.model.series import Family, Metric, by_key
from swaplens.model.snapshot import Status
from swaplens.own_process import OwnProcess

log = logging.getLogger("swaplens")

_MAX_REMEMBERED = 64  # Topics. Past these, only an outage is still logged.
_DOWN = "down"


class Health:
    """One source or sink, which any thread may report on. Each problem is logged once.

    It has no status until it first works or fails, so a part that is off has no series.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.status: Status | None = None
        self.seconds = 0.0  # That the sampler has spent on it.
        self._lock = threading.Lock()
        self._is_up = True
        self._crashed: set[object] = set()
        self._said: set[str] = set()

    @property
    def is_up(self) -> bool:
        return self.status is not None and self.status.up

    def worked(self, now: float | None = None) -> None:
        """The source answered. It stays down while one of its parts has crashed."""
        with self._lock:
            was_down, self._is_up = not self._is_up, True
            if not self._crashed:
                self._set(time.time() if now is None else now, problem="")
        if was_down:
            log.info("%s: working again", self.name)
            self._said.discard(_DOWN)

    def failed(self, problem: str) -> None:
        """The whole source is down."""
        self._is_up = False
        self.stumbled(problem, topic=_DOWN)

    def stumbled(self, problem: str, topic: str) -> None:
        """One file or record was bad, and the rest stands."""
        with self._lock:
            self._set(self.status.last_success if self.status else None, problem, new_errors=1)
        self.say_once(problem, topic)

    def crashed(self, part: object, problem: str) -> None:
        """One of the collectors that share this source raised. It is down until `recovered`."""
        self._crashed.add(part)
        self.stumbled(problem, topic=problem.partition(":")[0])

    def recovered(self, part: object) -> None:
        with self._lock:
            self._crashed.discard(part)
            if old := self.status:
                self._set(old.last_success, "" if self._is_up else old.problem)

    def switch_off(self) -> None:
        """The node lacks this source, so it is neither up nor down."""
        with self._lock:
            self.status = None

    def say_once(self, message: str, topic: str = "") -> None:
        has_room = len(self._said) < _MAX_REMEMBERED or topic == _DOWN
        if has_room and (topic or message) not in self._said:
            self._said.add(topic or message)
            log.warning("%s: %s", self.name, message)

    def _set(self, last_success: float | None, problem: str, new_errors: int = 0) -> None:
        old, is_up = self.status, self._is_up and not self._crashed
        errors = (old.errors if old else 0) + new_errors
        self.status = Status(self.name, is_up, last_success, errors, problem)


class _Healths:
    """All sources, or all sinks. Calling it gives the one of that name."""

    def __init__(self) -> None:
        self._by_name: dict[str, Health] = {}

    def __call__(self, name: str) -> Health:
        return self._by_name.setdefault(name, Health(name))

    def statuses(self) -> tuple[Status, ...]:
        return tuple(filter(None, [health.status for health in list(self._by_name.values())]))


class Vitals:
    """One for each sampler, shared with the sinks behind it."""

    def __init__(self) -> None:
        self.source, self.sink = _Healths(), _Healths()
        self.registry = CollectorRegistry()
        build = Info("swaplens_build", "1, with the agent's version.", registry=self.registry)
        build.info({"version": __version__})
        OwnProcess(registry=self.registry)

    def render(self) -> bytes:
        """Those that are not in `HEALTH_METRICS`."""
        return generate_latest(self.registry)


def _status_metrics(label: str, what: str) -> list[Metric[Vitals]]:
    healths = attrgetter(label)
    family: Family[Vitals] = Family(
        f"swaplens_{label}_", (label,), lambda v: healths(v).statuses(), lambda s: (s.name,)
    )
    up = f"1 while {what} works. No series where it is off or the node lacks it."
    return [
        family.field("up", "up", up),
        family.field("last_success_timestamp_seconds", "last_success", "When it last worked."),
        family.field("errors_total", "errors", "Failures since the agent started."),
    ]


HEALTH_METRICS: list[Metric[Vitals]] = [
    *_status_metrics("source", "a source, such as cgroups, pods or gpu,"),
    *_status_metrics("sink", "a sink for incidents, such as the store,"),
    Metric(
        "swaplens_source_duration_seconds_total",
        ("source",),
        "Time that the sampler has spent on a source.",
        lambda v: by_key({(s.name,): v.source(s.name).seconds for s in v.source.statuses()}),
    ),
]
