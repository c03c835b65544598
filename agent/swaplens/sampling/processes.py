"""Decides whose processes are inspected, and when: all seldom, and closely those in trouble."""

import math
from collections.abc import Mapping

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.processes import InspectionOrder, Inspector
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.incidents.pressure import Blame
from swaplens.model.processes import Inspected, Inspections, Wish
from swaplens.model.series import CONTAINER_LABELS, Metric, by_key
from swaplens.model.snapshot import ContainerKey
from swaplens.sampling.memory import Measured

MAX_CLOSE_LOOKS = 16
_AGAIN_SECONDS = 120  # For as long after its start, a container is looked at in each full pass.
_WISH_SECONDS = 1.5  # The least time between two rounds that are asked for.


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
        self._paths: dict[ContainerKey, str] = {}
        self._wish = Wish()
        self._last_round = -math.inf

    def collect(self, step: Step, records: Records) -> Inspected:
        inspector, now = self._inspector, step.now.steady
        is_wished = self._wish.is_made and now >= self._last_round + _WISH_SECONDS
        if step.is_full or is_wished:
            self._paths = {m.key: m.path for m in records.of(Census).members.containers}
            self._refaulting = _refaulting(self._paths, records)
            if inspector:
                inspector.ask(self._order(now, records, inspector.latest, is_wished=is_wished))
        if inspector:
            inspector.raise_if_crashed()
        read = (lambda: inspector.latest) if inspector else None
        found = self._host.observe("processes", Inspections, read) or {}
        refaulting = self._refaulting.items()
        mapped_files = {key: found[path].mapped_files for path, key in refaulting if path in found}
        return Inspected(found, mapped_files, self._paths, self._wish)

    def _order(
        self, now: float, records: Records, found: Inspections, *, is_wished: bool
    ) -> InspectionOrder:
        tracks = records.of(Measured).recorder.tracks
        running, blame = tracks.keys() & self._paths.values(), records.of(Blame)
        if is_round := is_wished or now >= self._last_round + _AGAIN_SECONDS:
            self._last_round, self._wish.is_made = now, False
        blamed = {(culprit.namespace, culprit.pod) for culprit in blame.culprits}
        troubled = blame.troubled | {path for key, path in self._paths.items() if key[:2] in blamed}
        due = [
            path
            for path in running
            if is_round
            or path not in found
            or path in troubled
            or now < tracks[path].started + _AGAIN_SECONDS
            or (path in self._refaulting and found[path].mapped_files is None)
        ]
        return InspectionOrder(due=due, closely=set(self._refaulting), known=set(tracks))


def _refaulting(paths: Mapping[ContainerKey, str], records: Records) -> dict[str, ContainerKey]:
    """Those that refault most, by cgroup."""
    rates = [(c.refault_rate or 0, c.key) for c in records.of(Measured).memory.containers]
    return {
        paths[key]: key
        for rate, key in sorted(rates, reverse=True)[:MAX_CLOSE_LOOKS]
        if rate > thresholds.THRASH_BYTES_PER_SECOND
    }
