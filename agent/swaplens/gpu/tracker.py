"""Turns each new answer of NVML into figures by device and by container."""

import logging
from collections import Counter, deque
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from swaplens.collector import Collector, Records, Step
from swaplens.gpu.nvml import GpuSource
from swaplens.gpu.owners import Owners, has_nvidia_device
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.log import LogNews
from swaplens.model.gpu import Device, Holdings, NvmlAnswer, XidCounts, attribute, unattributed
from swaplens.model.identity.census import Census
from swaplens.model.oom.incident import GpuUse
from swaplens.model.readings import Moment
from swaplens.model.recorder import PEAK_SECONDS
from swaplens.model.snapshot import ContainerKey, Gpu, Gpus

log = logging.getLogger("swaplens")

_BEFORE_KILL_SECONDS = 15  # An older reading says little about the kill.


class _Sample(NamedTuple):
    time: float
    used: dict[str, int]
    utilization: dict[str, float | None]
    held: Holdings


class GpuRecord(Struct, frozen=True):
    gpus: Gpus = Gpus()
    is_read: bool = False  # Not with --no-gpu, or before the first answer.
    is_present: bool = False
    problem: str = ""  # Why NVML gives nothing, also on a node without a GPU.
    has_version_mismatch: bool = False  # After a driver upgrade. Only a new pod recovers.
    sees_host_pids: bool | None = None  # None with no GPU, or no cgroup.procs to tell by.
    samples: Sequence[_Sample] = ()

    def sample_at(self, moment: float) -> _Sample | None:
        """The last one up to `moment`, if that is recent enough to tell."""
        near = (s for s in reversed(self.samples) if 0 <= moment - s.time <= _BEFORE_KILL_SECONDS)
        return next(near, None)

    def before(self, path: str, moment: float) -> tuple[GpuUse, ...]:
        """What the container with this cgroup last held, up to `moment`."""
        for sample in reversed(self.samples):
            uses = tuple(
                GpuUse(uuid, size, sample.utilization[uuid])
                for (owner, uuid), size in sample.held.items()
                if owner == path
            )
            if uses and 0 <= moment - sample.time <= _BEFORE_KILL_SECONDS:
                return uses
        return ()


class GpuTracker(Collector[GpuRecord]):
    def __init__(self, health: Health, host: Host, source: GpuSource | None) -> None:
        super().__init__(health)
        self._host = host
        self._source = source
        self._answer: NvmlAnswer | None = None
        self._record = GpuRecord()
        self._census = Census()
        self._owners: Owners | None = None
        self._samples: deque[_Sample] = deque()
        self._known: dict[str, Device] = {}  # Every whole GPU seen so far, by UUID.
        self._driver = ""
        self._logged_xids, self._polled_xids = XidCounts(), XidCounts()

    def collect(self, step: Step, records: Records) -> GpuRecord:
        news, self._census = records.of(LogNews), records.of(Census)
        for bus, number in news.xids:
            self._logged_xids.add(bus, number)
            if all(device.bus != bus for device in self._known.values()):
                self._known[_by_address(bus)] = Device(_by_address(bus), bus=bus)
        answer = self._host.observe(
            "nvml", NvmlAnswer, self._source.nvml_answer if self._source else None
        )
        may_have_appeared = (self._census.has_changed or news.xids) and not self._record.is_present
        if answer and (answer is not self._answer or may_have_appeared):
            self._record = self._take(answer, step.now, news.is_readable)
            self._answer = answer
        elif answer and answer.problem and news.xids:  # A child stuck in the driver says no more.
            self._record = structs.replace(self._record, gpus=self._only_xids(news.is_readable))
        return self._record

    def _take(self, answer: NvmlAnswer, now: Moment, has_log: bool) -> GpuRecord:
        problem = _problem(answer)
        is_present = answer.has_library or self._has_signs_of_gpu()
        if self._source:
            self._source.expect_gpu(is_present)
        if not is_present:
            self.health.switch_off()
            if self._answer is None:
                log.info("gpu: this node has no NVIDIA GPU (%s)", problem)
            return GpuRecord(is_read=True, problem=problem)
        self._report(answer, problem, now)
        if not self._owners or self._owners.layout is not self._census.layout:
            self._owners = Owners(self._host, self._census.layout)
        if answer.problem:
            gpus = self._only_xids(has_log)
        else:
            gpus = self._derive(answer, self._owners, now, has_log)
        return GpuRecord(
            gpus=gpus,
            is_read=True,
            is_present=True,
            problem=problem,
            has_version_mismatch=answer.has_version_mismatch,
            sees_host_pids=self._owners.sees_host_pids,
            samples=tuple(self._samples),
        )

    @cached_property
    def _has_pci_device(self) -> bool:
        return has_nvidia_device(self._host)

    def _has_signs_of_gpu(self) -> bool:
        specs = (spec for pod in self._census.roster.shown.values() for spec in pod.containers)
        return bool(self._known) or self._has_pci_device or any(spec.gpus for spec in specs)

    def _report(self, answer: NvmlAnswer, problem: str, now: Moment) -> None:
        if problem:
            self.health.failed(problem)
            return
        self.health.worked(now.wall)
        for fault in answer.faults:
            self.health.stumbled(fault, topic=fault)

    def _derive(self, answer: NvmlAnswer, owners: Owners, now: Moment, has_log: bool) -> Gpus:
        devices = list({device.uuid: device for device in answer.devices}.values())
        if owners.sees_host_pids is False:
            self.health.say_once(
                "the node's PIDs are not visible, so VRAM is tied to no container;"
                " the agent needs hostPID: true"
            )
        paths = owners.find({pid for device in devices for pid in device.processes})
        keys = {path: key for path in set(paths.values()) if path and (key := self._key(path))}
        held = attribute(devices, {pid: path for pid, path in paths.items() if path in keys})
        self._remember(devices, held, now.steady)
        for uuid, number in answer.xids:
            self._polled_xids.add(uuid, number)

        containers: Counter[tuple[str, str, str, str]] = Counter()
        for (path, uuid), size in held.items():  # A container's old and new run may overlap.
            containers[*keys[path], uuid] += size
        rest = unattributed(devices, held)
        self._driver = answer.driver
        with_lost = self._with_lost(devices, keep_all=not answer.is_usable)
        shown = tuple(self._gpu(device, rest.get(device.uuid), has_log) for device in with_lost)
        return Gpus(shown, dict(sorted(containers.items())))

    def _only_xids(self, has_log: bool) -> Gpus:
        """The fault that takes NVML down is the one that most needs to be seen."""
        return Gpus(tuple(self._gpu(device, None, has_log) for device in self._known.values()))

    def _key(self, path: str) -> ContainerKey | None:
        cgroup, roster = self._census.layout.cgroups[path], self._census.roster
        pod = roster.shown.get(cgroup.pod_uid)
        name = roster.container_name(cgroup.pod_uid, cgroup.container_id)
        return (pod.namespace, pod.name, name) if pod and name else None

    def _remember(self, devices: list[Device], held: Holdings, now: float) -> None:
        used = {d.uuid: d.used for d in devices if d.used is not None}
        self._samples.append(_Sample(now, used, {d.uuid: d.utilization for d in devices}, held))
        while self._samples[0].time < now - PEAK_SECONDS:
            self._samples.popleft()
        for device in devices:
            if not device.parent_uuid and (device.bus or device.uuid not in self._known):
                self._known.pop(_by_address(device.bus), None)
                self._known[device.uuid] = Device(device.uuid, device.model, device.bus)

    def _with_lost(self, devices: list[Device], *, keep_all: bool) -> list[Device]:
        """A GPU that fell off the bus has no readings, but its Xid error must still show."""
        present = {device.uuid for device in devices}
        absent = (device for uuid, device in self._known.items() if uuid not in present)
        return [*devices, *(device for device in absent if keep_all or self._xids(device.uuid)[0])]

    def _xids(self, uuid: str) -> tuple[int, int | None]:
        """The log has every error that a poll catches, so the counts are never added."""
        counts = self._logged_xids.of(self._known[uuid].bus), self._polled_xids.of(uuid)
        return max(counts, key=lambda told: told[0])

    def _gpu(self, device: Device, rest: int | None, has_log: bool) -> Gpu:
        uuid = device.uuid
        known = self._known.get(uuid)
        errors, last = self._xids(uuid) if known else (0, None)
        is_watched = has_log and known is not None and bool(known.bus)
        return Gpu(
            uuid=uuid,
            model=device.model,
            driver=self._driver,
            parent_uuid=device.parent_uuid,
            used=device.used,
            total=device.total,
            reserved=device.reserved,
            peak=None if device.used is None else max(s.used.get(uuid, 0) for s in self._samples),
            unattributed=rest,
            utilization=device.utilization,
            xid_errors=errors if errors or is_watched else None,
            last_xid=last,
        )


def _by_address(bus: str) -> str:
    """Stands in for the UUID of a GPU that the log tells of and NVML has not named."""
    return f"PCI:{bus}"


def _problem(answer: NvmlAnswer) -> str:
    if answer.is_usable:
        return ""
    return answer.problem or next(iter(answer.faults), "NVML finds no GPU that it may read")
