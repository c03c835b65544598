"""Opens an incident for each memory-backed volume, or /dev/shm, that is about to be full."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.volumes import VolumeGauge, WatchedMount
from swaplens.model import thresholds
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Member
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.schema import MemoryIncident, VolumeDetails, clock_time
from swaplens.model.incidents.volumes import DEV_SHM, Fullness, Fullnesses, bound_met, room_left
from swaplens.model.incidents.wording import volume_wording
from swaplens.model.readings import Moment, Reading
from swaplens.sampling.incidents.lookout import Lookout
from swaplens.sampling.memory import Measured

MAX_MOUNTS = 512
_LEAST_SHMEM = 1 << 20  # A pod with less has nothing in its volumes, and is not looked at.
_UNREAD = Reading()


class _Volume(Struct, frozen=True):
    name: str
    path: str
    member: Member  # Of those that mount it, the one with the most shared memory.


class _Open(Struct):
    incident: MemoryIncident
    last_full: float


class FullVolumes(Struct, frozen=True):
    keys: tuple[str, ...] = ()


class VolumeCollector(Collector[FullVolumes]):
    def __init__(self, health: Health, host: Host, gauge: VolumeGauge | None, desk: Desk) -> None:
        super().__init__(health)
        self._host = host
        self._gauge = gauge
        self._desk = desk
        self._volumes: dict[str, _Volume] = {}
        self._lookout = Lookout()
        self._open: dict[str, _Open] = {}
        self._found: Mapping[str, Fullness] | None = None
        self._has_read = False  # An unprivileged agent never does.

    def collect(self, step: Step, records: Records) -> FullVolumes:
        gauge, census = self._gauge, records.of(Census)
        was_asked = bool(self._volumes)
        if step.is_full or census.has_changed:
            self._choose(records)
        if gauge:
            gauge.raise_if_crashed()
        read = (lambda: gauge.latest) if gauge else None
        found = self._host.observe("volumes", Fullnesses, read)
        self._has_read |= bool(found)
        if self._has_read or (step.is_full and was_asked):
            self._desk.sees["shm_full"] = self._has_read
        if step.is_full or found is not self._found:
            judged, self._found = {} if step.is_full else self._found or {}, found
            for key, fullness in (found or {}).items():
                if fullness != judged.get(key) and (volume := self._volumes.get(key)):
                    self._judge(key, volume, fullness, step, records.of(Measured))
            self._end_gone(census)
        if gauge and step.is_tick and (due := self._lookout.may_fill(records.of(Measured))):
            gauge.ask(due)
        return FullVolumes(tuple(self._open))

    def _choose(self, records: Records) -> None:
        measured, members = records.of(Measured), records.of(Census).members
        tracks = measured.recorder.tracks
        shmem = {path: track.reading.stat.shmem or 0 for path, track in tracks.items()}
        troubled = {each.incident.pod_uid for each in self._open.values()}
        mounts, self._volumes = [], {}
        for member in sorted(members.containers, key=lambda m: -shmem.get(m.path, 0)):
            left = measured.readings.get(member.pod_path or "", _UNREAD).stat.shmem or 0
            is_in_use = max(shmem.get(member.path, 0), left) >= _LEAST_SHMEM
            if is_in_use or member.pod.memory_volumes or member.pod.uid in troubled:
                for volume in _volumes_of(member):
                    key = f"{member.pod.uid}/{volume.name}"
                    self._volumes.setdefault(key, volume)
                    mounts.append((member.key, WatchedMount(key, member.path, volume.path)))
        if len(mounts) > MAX_MOUNTS:
            self.health.say_once(f"only the {MAX_MOUNTS} busiest memory-backed mounts are watched")
        self._lookout.watch(mounts[:MAX_MOUNTS], measured)
        if self._gauge:
            self._gauge.watch([mount for _, mount in mounts[:MAX_MOUNTS]])

    def _judge(
        self, key: str, volume: _Volume, fullness: Fullness, step: Step, measured: Measured
    ) -> None:
        demand, limit = _charge(volume.member, fullness, measured)
        self._lookout.rooms[key] = room_left(fullness, limit=limit)
        known = self._open.get(key)
        bound = bound_met(fullness, demand=demand, limit=limit, is_open=known is not None)
        if bound is None:
            if known and step.now.steady - known.last_full >= thresholds.EPISODE_CALM_SECONDS:
                self._desk.end(self._open.pop(key).incident.id, "recovered")
            return
        incident = known.incident if known else _new_incident(volume, step.now)
        most = max(fullness.used, incident.volume.used_bytes if incident.volume else 0)
        details = VolumeDetails(volume.name, fullness.size, most, volume.path, bound)
        summary, advice = volume_wording(details, is_default=volume.name == DEV_SHM)
        last_seen = clock_time(step.now.wall)
        incident = structs.replace(
            incident, volume=details, summary=summary, advice=advice, last_seen=last_seen
        )
        self._open[key] = _Open(incident, step.now.steady)
        self._desk.report(incident)

    def _end_gone(self, census: Census) -> None:
        """A volume outlives its containers, and cannot be read between their runs."""
        for key, each in list(self._open.items()):
            if each.incident.pod_uid not in census.members.pod_paths:
                self._desk.end(self._open.pop(key).incident.id, "container_ended")


def _volumes_of(member: Member) -> Iterator[_Volume]:
    has_own_shm = False
    for volume in member.pod.memory_volumes:
        for mount in volume.mounts:
            if mount.container == member.spec.name:
                has_own_shm |= mount.path.rstrip("/") == DEV_SHM
                yield _Volume(volume.name, mount.path, member)
    if not has_own_shm:
        yield _Volume(DEV_SHM, DEV_SHM, member)


def _charge(member: Member, fullness: Fullness, measured: Measured) -> tuple[int, float]:
    """The demand in RAM with the volume as it is now, and the limit that this counts against."""
    track = measured.recorder.tracks.get(member.path)
    own = track.reading if track else _UNREAD
    pod = measured.readings.get(member.pod_path or "", _UNREAD)
    rest = (own.usage or 0) - own.stat.droppable - (own.stat.shmem or 0)
    return max(rest, 0) + fullness.used, min(own.limit or math.inf, pod.limit or math.inf)


def _new_incident(volume: _Volume, now: Moment) -> MemoryIncident:
    member = volume.member
    return MemoryIncident(
        id=f"shm_full-{member.pod.uid[:8]}-{volume.name.rpartition('/')[2]}-{now.wall:.0f}",
        cause="shm_full",
        time=clock_time(now.wall),
        pod_uid=member.pod.uid,
        container=member.spec.name,
    )
