"""Reads what the kubelet's eviction signals are made of, and ranks the pods as it would."""

from collections import Counter
from collections.abc import Iterator

from msgspec import structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroups import CgroupFiles
from swaplens.kube.pod_collector import PodSource
from swaplens.model.eviction import (
    Allocatable,
    KillScore,
    Outlook,
    RankedPod,
    eviction_order,
    hard_threshold,
    kill_order,
    least_available,
    score_adjustment,
    working_set,
)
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
            scores = _scores(census, measured, node.total)
            outlook = structs.replace(
                outlook,
                evicted_next=eviction_order(_ranked_pods(census, measured)),
                killed_next=kill_order(scores, node.total + (node.swap_total or 0)),
            )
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


def _ranked_pods(census: Census, measured: Measured) -> Iterator[RankedPod]:
    members, tracks = census.members, measured.recorder.tracks
    inactive: Counter[str] = Counter()
    for member in members.containers:
        inactive[member.pod.uid] += tracks[member.path].reading.stat.inactive_file or 0
    for pod in members.pods:
        reading = measured.readings.get(members.pod_paths.get(pod.uid, ""))
        if pod.has_spec and not pod.eviction and reading and reading.usage is not None:
            # A pod's own memory.stat is read only where it holds more than its containers.
            own = reading.stat.inactive_file
            yield RankedPod(
                pod, working_set(reading.usage, inactive[pod.uid] if own is None else own)
            )


def _scores(census: Census, measured: Measured, node_memory: int) -> Iterator[KillScore]:
    """The kernel scores each process. This takes a container to be one."""
    for member in census.members.containers:
        reading = measured.recorder.tracks[member.path].reading
        if member.pod.has_spec and (stat := reading.stat).anon is not None:
            swapped = max((reading.swap or 0) - (stat.swapcached or 0), 0)
            adjustment = score_adjustment(member.pod, member.spec.request, node_memory)
            yield KillScore(member.key, stat.anon + (stat.file_mapped or 0) + swapped, adjustment)
