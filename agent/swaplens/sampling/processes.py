"""Has the processes of containers inspected while those are in trouble."""

import math
from collections.abc import Mapping

from msgspec import Struct

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.processes import Inspection, Inspections, Inspector
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.series import CONTAINER_LABELS, Metric, by_key
from swaplens.model.snapshot import ContainerKey
from swaplens.sampling.memory import Measured

MAX_INSPECTED = 16
_AGAIN_SECONDS = 60


class Inspected(Struct, frozen=True):
    containers: Mapping[ContainerKey, Inspection] = {}


class ProcessesCollector(Collector[Inspected]):
    metrics = (
        Metric(
            "swaplens_container_mapped_files_bytes",
            CONTAINER_LABELS,
            "Size of the files that its processes map, each once. Only while it refaults.",
            lambda record: by_key({k: v.mapped_files for k, v in record.containers.items()}),
        ),
    )

    def __init__(self, health: Health, host: Host, inspector: Inspector | None) -> None:
        super().__init__(health)
        self._host = host
        self._inspector = inspector
        self._wanted: dict[str, ContainerKey] = {}  # By cgroup.
        self._next_ask = -math.inf

    def collect(self, step: Step, records: Records) -> Inspected:
        inspector = self._inspector
        if step.is_full:
            wanted = _refaulting(records)
            is_due = wanted.keys() - self._wanted.keys() or step.now.steady >= self._next_ask
            if inspector and wanted and is_due:
                self._next_ask = step.now.steady + _AGAIN_SECONDS
                inspector.ask(list(wanted))
            self._wanted = wanted
        if not self._wanted:
            return Inspected()
        if inspector:
            inspector.raise_if_crashed()
        read = (lambda: inspector.latest) if inspector else None
        found = self._host.observe("processes", Inspections, read) or {}  # type: ignore[type-abstract]
        containers = {key: found[path] for path, key in self._wanted.items() if path in found}
        if any(each.mapped_files is None for each in containers.values()):
            self.health.say_once(
                "a container that refaults has no mapped_files_bytes; "
                "that takes a privileged agent in the host's PID namespace"
            )
        return Inspected(containers)


def _refaulting(records: Records) -> dict[str, ContainerKey]:
    """Those that refault most, by cgroup."""
    paths = {member.key: member.path for member in records.of(Census).members.containers}
    rates = [(c.refault_rate or 0, c.key) for c in records.of(Measured).memory.containers]
    return {
        paths[key]: key
        for rate, key in sorted(rates, reverse=True)[:MAX_INSPECTED]
        if rate > thresholds.THRASH_BYTES_PER_SECOND
    }
