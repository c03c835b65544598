"""Fills in what a collector left empty in an incident, from what the others know."""

from typing import Any

from msgspec import structs

from swaplens.collector import Records
from swaplens.model.identity.census import Census
from swaplens.model.identity.pods import Pod
from swaplens.model.incidents.schema import Culprit, MemoryIncident, clock_time
from swaplens.model.oom.incident import History, to_limit
from swaplens.model.processes import Inspected
from swaplens.model.readings import Moment
from swaplens.model.recorder import KEPT_SECONDS, Recorder
from swaplens.sampling.kill_scene import HISTORY_SECONDS
from swaplens.sampling.memory import Measured

HISTORY_STEP = 5  # Seconds between the samples that are kept.
_EXTEND_SECONDS = 60  # Gathering a history is costly, so one that goes on is extended this seldom.
_CLOCK_SLACK = 1  # Times in a pod's status are cut to whole seconds.
_EMPTY: tuple[object, ...] = (None, (), "")


def filled(incident: MemoryIncident, values: dict[str, Any]) -> MemoryIncident:
    """With these values in those of its fields that are empty."""
    missing = {name: v for name, v in values.items() if getattr(incident, name) in _EMPTY}
    return structs.replace(incident, **missing)


def with_context(incident: MemoryIncident, now: Moment, records: Records) -> MemoryIncident:
    census, recorder = records.of(Census), records.of(Measured).recorder
    if pod := census.roster.pod(incident.pod_uid or ""):
        incident = filled(incident, _from_spec(pod, incident.container))
    if incident.cuda:
        culprits = (_with_demand(each, census, recorder) for each in incident.culprits)
        incident = structs.replace(incident, culprits=tuple(culprits))
    if incident.time is None:
        return incident
    # An incident from before these readings, as after a restart, must not get today's.
    start = now.steady - (now.wall - incident.time.timestamp())
    is_recent = incident.is_open or incident.ending or now.steady - start < KEPT_SECONDS
    if not (is_recent and (path := _cgroup_of(incident, census, recorder))):
        return incident
    reading = recorder.tracks[path].reading
    if incident.container:
        measured = {
            "container_id": census.layout.locate(path).container_id,
            "limit_bytes": to_limit(reading.limit),
            "entitlement_bytes": to_limit(reading.swap_limit),
            "demand_bytes": reading.demand,
        }
        incident = filled(incident, measured)
    if incident.cause != "oom_kill":
        history = _extended_history(incident, recorder, path, start=start, now=now.steady)
        incident = structs.replace(incident, history=history)
    return _with_processes(incident, records.of(Inspected), path)


def _from_spec(pod: Pod, container: str | None) -> dict[str, Any]:
    specs = [spec for spec in pod.containers if container in (None, spec.name)]
    limits = [spec.limit or 0 for spec in specs]
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "workload_kind": pod.workload_kind or None,
        "workload": pod.workload or None,
        "qos": pod.qos,
        "request_bytes": (sum(s.request or 0 for s in specs) if container else pod.request) or None,
        "limit_bytes": sum(limits) if limits and all(limits) else None,
    }


def _with_demand(culprit: Culprit, census: Census, recorder: Recorder) -> Culprit:
    demand = sum(
        track.reading.demand or 0
        for member in census.members.containers
        if member.key[:2] == (culprit.namespace, culprit.pod)
        if (track := recorder.tracks.get(member.path))
    )
    return structs.replace(culprit, usage_bytes=demand)


def _cgroup_of(incident: MemoryIncident, census: Census, recorder: Recorder) -> str | None:
    """That of the container's latest run; for a whole pod, of its largest container."""
    if incident.container_id:
        return next((path for path in recorder.tracks if incident.container_id in path), None)
    uid, candidates = incident.pod_uid or "", []
    for path, track in recorder.tracks.items():
        if uid[:8] in path and (cgroup := census.layout.locate(path)).pod_uid == uid:
            if incident.container is None:
                candidates.append((float(track.demand_peak or 0), path))
            elif incident.container == census.roster.container_name(uid, cgroup.container_id):
                candidates.append((track.points[-1].time, path))
    return max(candidates)[1] if candidates else None


def _with_processes(incident: MemoryIncident, inspected: Inspected, path: str) -> MemoryIncident:
    """The first listing from after its start; until there is one, the last from before."""
    found, had = inspected.cgroups.get(path), incident.processes_time
    if not (found and found.processes and found.time and incident.time):
        return incident
    if incident.end and found.time > incident.end.timestamp() + _CLOCK_SLACK:
        return incident  # These are the survivors, or the next run's.
    if incident.processes and (had is None or had >= incident.time):
        return incident
    return structs.replace(
        incident, processes=found.processes, processes_time=clock_time(found.time)
    )


def _extended_history(
    incident: MemoryIncident, recorder: Recorder, path: str, *, start: float, now: float
) -> History | None:
    """From two minutes before its start to two minutes after, or to its end if it is an instant."""
    old = incident.history or History((), (), (), (), (), ())
    after = HISTORY_SECONDS if incident.is_open or incident.ending else 0
    reached = old.seconds[-1] if old.seconds else -HISTORY_SECONDS - 1
    is_due = incident.end or not old.seconds or now - start - reached >= _EXTEND_SECONDS
    if not is_due or reached > after - HISTORY_STEP:
        return incident.history
    found = recorder.samples(path, start + reached + 0.5, start + after)
    samples = found[::-HISTORY_STEP][::-1]
    counted = old.counter_seconds[-1] if old.counter_seconds else -HISTORY_SECONDS - HISTORY_STEP
    points = []
    for point in recorder.tracks[path].points:
        if counted + HISTORY_STEP <= point.time - start <= after:
            points.append(point)
            counted = point.time - start
    if not samples:
        return incident.history
    refaults = old.file_refault_bytes_total or (None,) * len(old.counter_seconds)
    return History(
        seconds=(*old.seconds, *(round(sample.time - start, 1) for sample in samples)),
        usage_bytes=(*old.usage_bytes, *(sample.usage for sample in samples)),
        swap_bytes=(*old.swap_bytes, *(sample.swap for sample in samples)),
        counter_seconds=(*old.counter_seconds, *(round(p.time - start, 1) for p in points)),
        swap_in_bytes_total=(*old.swap_in_bytes_total, *(p.swap_in for p in points)),
        stall_seconds_total=(*old.stall_seconds_total, *(p.stall for p in points)),
        file_refault_bytes_total=(*refaults, *(p.file_refault for p in points)),
    )
