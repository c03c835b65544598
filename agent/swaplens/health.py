"""The agent's own metrics: the health of its sources and sinks, and what it costs."""

import logging
import threading
import time
from typing import NamedTuple

import prometheus_client
from prometheus_client import CollectorRegistry, Counter, Gauge, Info

from swaplens import __version__
from swaplens.model.snapshot import Status
from swaplens.own_process import OwnProcess

log = logging.getLogger("swaplens")

_MAX_REMEMBERED = 64  # Topics. Past these, only an outage is still logged.
_DOWN = "down"

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


class _HealthMetrics(NamedTuple):
    up: Gauge
    last_success: Gauge
    errors: Counter
    duration: Counter


class Health:
    """One source or sink, which any thread may report on. Each problem is logged once.

    It has no status until it first works or fails, so a part that is off has no series.
    """

    def __init__(self, name: str, metrics: _HealthMetrics) -> None:
        self.name = name
        self.status: Status | None = None
        self._metrics = metrics
        self._lock = threading.Lock()
        self._is_up = True
        self._duration: Counter | None = None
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
                now = time.time() if now is None else now
                self._metrics.last_success.labels(self.name).set(now)
                self._set(now, problem="")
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
            self._metrics.errors.labels(self.name).inc()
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

    def took(self, seconds: float) -> None:
        if self.status:
            self._duration = self._duration or self._metrics.duration.labels(self.name)
            self._duration.inc(seconds)

    def switch_off(self) -> None:
        """The node lacks this source, so it is neither up nor down."""
        with self._lock:
            self.status = self._duration = None
            for metric in self._metrics:
                metric.remove(self.name)

    def say_once(self, message: str, topic: str = "") -> None:
        has_room = len(self._said) < _MAX_REMEMBERED or topic == _DOWN
        if has_room and (topic or message) not in self._said:
            self._said.add(topic or message)
            log.warning("%s: %s", self.name, message)

    def _set(self, last_success: float | None, problem: str, new_errors: int = 0) -> None:
        old, is_up = self.status, self._is_up and not self._crashed
        if old is None or old.up != is_up:
            self._metrics.up.labels(self.name).set(is_up)
            self._metrics.errors.labels(self.name)  # So that the counter starts at 0.
        errors = (old.errors if old else 0) + new_errors
        self.status = Status(self.name, is_up, last_success, errors, problem)


class _Healths:
    """All sources, or all sinks. Calling it gives the one of that name."""

    def __init__(self, registry: CollectorRegistry, label: str, what: str) -> None:
        def metric(name: str, help: str) -> tuple[str, str, list[str]]:
            return f"swaplens_{label}_{name}", help, [label]

        up = f"1 while {what} works. No series where it is off or the node lacks it."
        self._metrics = _HealthMetrics(
            Gauge(*metric("up", up), registry=registry),
            Gauge(
                *metric("last_success_timestamp_seconds", "When it last worked."), registry=registry
            ),
            Counter(
                *metric("errors_total", "Failures since the agent started."), registry=registry
            ),
            Counter(
                *metric("duration_seconds_total", "Time that the sampler has spent on it."),
                registry=registry if label == "source" else None,
            ),
        )
        self._by_name: dict[str, Health] = {}

    def __call__(self, name: str) -> Health:
        return self._by_name.setdefault(name, Health(name, self._metrics))

    def statuses(self) -> tuple[Status, ...]:
        return tuple(filter(None, [health.status for health in list(self._by_name.values())]))


class Vitals:
    """One for each sampler, shared with the sinks behind it."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.source = _Healths(registry, "source", "a source, such as cgroups, pods or gpu,")
        self.sink = _Healths(registry, "sink", "a sink for incidents, such as the store,")
        build = Info("swaplens_build", "1, with the agent's version.", registry=registry)
        build.info({"version": __version__})
        OwnProcess(registry=registry)

    def render(self) -> bytes:
        return prometheus_client.generate_latest(self.registry)
