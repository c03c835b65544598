"""Reads what the kubelet's eviction signals are made of, and keeps what it ranks pods by."""

from msgspec import structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kube.pod_collector import PodSource
from swaplens.model.eviction import Allocatable, Outlook, hard_threshold, least_available
from swaplens.model.identity.census import Census
from swaplens.model.readings import Reading
from swaplens.model.series import single
from swaplens.sampling.memory import Measured

_ROOT = ""
_NOTABLE_CHANGE = 0.005  # Of the RAM. Containers that move this much are not left to a full pass.


class OutlookCollector(Collector[Outlook]):
    metrics = (
        single(
            "swaplens_node_eviction_headroom_bytes",
            lambda record: record.headroom,
            "How far the nearer of the kubelet's two memory signals is from its hard threshold."
            " No series where it has none, or without the right to get nodes.",
        ),
    )

    def __init__(
        self, health: Health, host: Host, files: CgroupFiles, source: PodSource | None
    ) -> None:
        super().__init__(health)
        self._host = host
        self._files = files
        self._read_allocatable = source.allocatable if source else None
        self._allocatable: Allocatable | None = None
        self._usage = 0  # Of all containers, when the signals were last read.

    def collect(self, step: Step, records: Records) -> Outlook:
        outlook, census, measured = records.of(Outlook), records.of(Census), records.of(Measured)
        allocatable = self._host.observe("allocatable", Allocatable, self._read_allocatable)
        node = measured.memory.node
        if not node.total:
            return Outlook()
        if census.is_reading_due(is_tick=step.is_tick, is_full=step.is_full):
            members, tracks = census.members, measured.recorder.tracks
            readings = {member.path: tracks[member.path].reading for member in members.containers}
            readings = {**measured.readings, **readings}  # A copy, since other threads read it.
            outlook = structs.replace(outlook, members=members, readings=readings, node=node)
        usage = sum(filter(None, measured.usage))
        has_moved = abs(usage - self._usage) > _NOTABLE_CHANGE * node.total
        if allocatable and (step.is_full or has_moved or allocatable is not self._allocatable):
            self._usage, self._allocatable = usage, allocatable
            threshold, headroom = self._distance(census, allocatable, node.total)
            outlook = structs.replace(outlook, threshold=threshold, headroom=headroom)
        return outlook

    def _distance(
        self, census: Census, allocatable: Allocatable, total: int
    ) -> tuple[int | None, int | None]:
        """The threshold, and the headroom above it."""
        paths = [_ROOT, *census.members.pod_roots]
        pairs = zip(self._files.totals(paths), self._files.stats(paths), strict=True)
        root, *tops = (structs.replace(totals, stat=stat) for totals, stat in pairs)
        # A change of cgroup driver leaves the old, empty one behind.
        all_pods = max(tops, key=lambda each: each.usage or 0, default=Reading())
        threshold = hard_threshold(allocatable, all_pods)
        left = least_available(total=total, root=root, all_pods=all_pods, allocatable=allocatable)
        return threshold, left - threshold if threshold and left is not None else None
