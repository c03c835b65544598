"""Decides whose processes are inspected, and when: all seldom, and closely those in trouble."""

import math

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.processes import InspectionOrder, Inspector
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.processes import Inspected, Inspections
from swaplens.model.series import CONTAINER_LABELS, Metric, by_key
from swaplens.model.snapshot import ContainerKey
from swaplens.sampling.memory import Measured

MAX_CLOSE_LOOKS = 16
_AGAIN_SECONDS = 120  # For as long after its start, a container is looked at in each full pass.


class ProcessesCollector(Collector[Inspected]):
    metrics = (
        Metric(
            "swaplens_container_mapped_files_bytes",
            CONTAINER_LABELS,
            "Size of the files that its processes map, each once. Only while it refaults.",
            lambda record: by_key(record.mapped_files),
        ),
    )

    def __init__(self, health: Health, host: Host, inspector: Inspector | None) -> None:
        super().__init__(health)
        self._host = host
        self._inspector = inspector
        self._refaulting: dict[str, ContainerKey] = {}  # By cgroup.
        self._next_round = -math.inf

    def collect(self, step: Step, records: Records) -> Inspected:
        inspector = self._inspector
        if step.is_full:
            self._refaulting = _refaulting(records)
        if inspector and step.is_full:
            inspector.ask(self._order(step.now.steady, records, inspector.latest))
        if inspector:
            inspector.raise_if_crashed()
        read = (lambda: inspector.latest) if inspector else None
        found = self._host.observe("processes", Inspections, read) or {}
        refaulting = self._refaulting.items()
        return Inspected(
            found, {k: found[path].mapped_files for path, k in refaulting if path in found}
        )

    def _order(self, now: float, records: Records, found: Inspections) -> InspectionOrder:
        tracks = records.of(Measured).recorder.tracks
        running = {member.path for member in records.of(Census).members.containers} & tracks.keys()
        if is_round := now >= self._next_round:
            self._next_round = now + _AGAIN_SECONDS
        due = [
            path
            for path in running
            if is_round
            or path not in found
            or now < tracks[path].started + _AGAIN_SECONDS
            or (path in self._refaulting and found[path].mapped_files is None)
        ]
        return InspectionOrder(due=due, closely=set(self._refaulting), known=running)


def _refaulting(records: Records) -> dict[str, ContainerKey]:
    """Those that refault most, by cgroup."""
    paths = {member.key: member.path for member in records.of(Census).members.containers}
    rates = [(c.refault_rate or 0, c.key) for c in records.of(Measured).memory.containers]
    return {
        paths[key]: key
        for rate, key in sorted(rates, reverse=True)[:MAX_CLOSE_LOOKS]
        if rate > thresholds.THRASH_BYTES_PER_SECOND
    }
