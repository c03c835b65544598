"""How each pod and service has grown in the last hour, and which of them stand out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from swaplens.model import thresholds
from swaplens.model.identity.members import Member, Members
from swaplens.model.identity.pods import Pod
from swaplens.model.incidents.schema import Culprit
from swaplens.model.readings import Reading
from swaplens.model.recorder import PEAK_SECONDS, Track

WINDOW_SECONDS = 3600
MAX_CULPRITS = 3
_NOISE_BYTES, _NOISE_SHARE = 4 << 20, 0.02
_UNREAD = Reading()


class _Low(NamedTuple):
    time: float  # When it was last this small.
    size: int


class _Holder:
    """A pod or a service."""

    __slots__ = ("lows", "pod", "seen", "size", "tracks", "unit")

    def __init__(self, *, absent_at: float | None) -> None:
        self.pod: Pod | None = None
        self.unit: str | None = None
        self.tracks: Sequence[Track] = ()
        self.seen, self.size = 0.0, 0
        # Rising in both time and size, so the first is the lowest of the window.
        self.lows = [] if absent_at is None else [_Low(absent_at, 0)]

    def note(self, now: float, size: int) -> None:
        self.seen, self.size, lows = now, size, self.lows
        while lows and lows[-1].size > size:
            lows.pop()
        last = lows[-1].size if lows else 0
        if last and size - last <= _NOISE_BYTES + last * _NOISE_SHARE:
            lows[-1] = _Low(now, last)
        else:
            lows.append(_Low(now, size))
        while lows[0].time < now - WINDOW_SECONDS:
            del lows[0]

    @property
    def peak(self) -> int:
        """Of the last two minutes: one that was just evicted or killed is still to blame."""
        return max(self.size, sum(track.demand_peak or 0 for track in self.tracks))

    @property
    def grew(self) -> int:
        return self.peak - self.lows[0].size

    @property
    def request(self) -> int | None:
        return self.pod.request if self.pod and self.pod.has_spec else None

    @property
    def over_request(self) -> int | None:
        request = self.request
        return None if request is None else max(self.peak - request, 0)

    def as_culprit(self, *, has_grown: bool) -> Culprit:
        pod, low = self.pod, self.lows[0]
        return Culprit(
            namespace=pod.namespace if pod else None,
            pod=pod.name if pod else None,
            unit=self.unit,
            usage_bytes=self.peak,
            grew_bytes=self.grew if has_grown else None,
            grew_seconds=round(self._last_read() - low.time) if has_grown else None,
            request_bytes=self.request,
            over_request_bytes=self.over_request,
            is_new=has_grown and low.size == 0,
            workload_kind=(pod.workload_kind or None) if pod else None,
            workload=(pod.workload or None) if pod else None,
            qos=pod.qos if pod else None,
        )

    def _last_read(self) -> float:
        return max([self.seen, *(track.points[-1].time for track in self.tracks)])


class Growth:
    def __init__(self) -> None:
        self._holders: dict[str, _Holder] = {}  # By cgroup.
        self._known: set[str] = set()  # With the pods that have no name yet.
        self._last_noted: float | None = None

    def note(
        self,
        now: float,
        members: Members,
        tracks: Mapping[str, Track],
        readings: Mapping[str, Reading],
    ) -> None:
        in_pods: dict[str, list[Member]] = {}
        for member in members.containers:
            if member.path in tracks:
                in_pods.setdefault(member.pod.uid, []).append(member)
        for pod in members.pods:
            path, running = members.pod_paths.get(pod.uid, pod.uid), in_pods.get(pod.uid, ())
            own = [tracks[member.path] for member in running]
            # The pod's own figure has what its ended containers left in memory-backed volumes.
            whole = readings.get(path, _UNREAD).demand or 0
            holder = self._holder(path)
            holder.pod, holder.tracks = pod, own or holder.tracks
            holder.note(now, max(sum(track.reading.demand or 0 for track in own), whole, 1))
            if not own and holder.tracks and holder.tracks[0].points[-1].time < now - PEAK_SECONDS:
                holder.tracks = ()
        for cgroup in members.units:
            if (demand := readings.get(cgroup.path, _UNREAD).demand) is not None:
                holder = self._holder(cgroup.path)
                holder.unit = cgroup.unit
                holder.note(now, max(demand, 1))
        if self._holders:
            self._last_noted = now
        self._known = {*members.pod_paths.values(), *(cgroup.path for cgroup in members.units)}
        self._holders = {p: h for p, h in self._holders.items() if h.seen >= now - PEAK_SECONDS}

    def _holder(self, path: str) -> _Holder:
        if path not in self._holders:
            self._holders[path] = _Holder(
                absent_at=None if path in self._known else self._last_noted
            )
        return self._holders[path]

    def culprits(self, node_memory: int | None) -> tuple[Culprit, ...]:
        """Those that grew; or else those far over their requests. Empty: no one stands out."""
        if not node_memory:
            return ()
        holders, least = self._holders.values(), node_memory * thresholds.CULPRIT_GROWTH_RATIO
        grown = [(holder.grew, holder) for holder in holders if holder.grew > least / 4]
        # Growth within a request was promised by the scheduler, so it is blamed last.
        unpromised = [(min(grew, h.over_request or grew), h) for grew, h in grown if _is_over(h)]
        if found := _standing_out(unpromised, least):
            return tuple(holder.as_culprit(has_grown=True) for holder in found)
        excess = [(holder.over_request or 0, holder) for holder in holders]
        if found := _standing_out(excess, node_memory * thresholds.CULPRIT_EXCESS_RATIO):
            return tuple(holder.as_culprit(has_grown=holder.grew >= least) for holder in found)
        return tuple(holder.as_culprit(has_grown=True) for holder in _standing_out(grown, least))


def _is_over(holder: _Holder) -> bool:
    """Also true of a service, and of a pod whose request is unknown."""
    return holder.over_request != 0


def _standing_out(amounts: Iterable[tuple[int, _Holder]], least: float) -> list[_Holder]:
    """The few largest, if they make up half of the whole."""
    ranked = sorted(amounts, key=lambda pair: -pair[0])
    top = [pair for pair in ranked[:MAX_CULPRITS] if pair[0] >= max(least, ranked[0][0] / 4)]
    is_most = 2 * sum(amount for amount, _ in top) > sum(amount for amount, _ in ranked)
    return [holder for _, holder in top] if is_most else []
