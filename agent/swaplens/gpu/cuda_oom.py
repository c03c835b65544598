"""Makes an incident of each container that ends with a GPU allocation error."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from swaplens.background import Background
from swaplens.collector import Collector, Records, Step
from swaplens.gpu.allocation_errors import AllocationError, find_error
from swaplens.gpu.tracker import GpuRecord
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.model.identity.census import Census
from swaplens.model.identity.pods import Pod, Termination
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.growth import MAX_CULPRITS
from swaplens.model.incidents.schema import (
    CudaDetails,
    Culprit,
    MemoryIncident,
    VramHolder,
    clock_time,
)
from swaplens.text import size

TAIL_BYTES = 256 << 10  # Each of vLLM's workers prints a traceback after the error.
_LOGS = 3  # The run that ended, the one after it, and a file that was just rotated.
_MOST_HOLDERS = 16
_FOLDER = "var/log/pods"

Findings = dict[str, AllocationError]  # By container ID.


class _Ended(NamedTuple):
    pod: Pod
    container: str
    end: Termination


class CudaOoms(Struct, frozen=True):
    is_reading: bool = False


class _LogSearch(Background):
    """Goes through the logs of some runs, and ends."""

    def __init__(self, host: Host, health: Health, runs: Sequence[_Ended]) -> None:
        super().__init__()
        self.findings: Findings = {}
        self.has_failed = False
        self._host, self._health, self._runs = host, health, runs

    def run(self) -> None:
        findings = {}
        for pod, container, end in self._runs:
            folder = f"{_FOLDER}/{pod.namespace}_{pod.name}_{pod.uid}/{container}"
            try:
                if found := find_error(self._host.tails(folder, _LOGS, TAIL_BYTES), end):
                    findings[end.container_id] = found
            except OSError as error:
                problem = f"cannot read {folder} for a CUDA error: {error.strerror}"
                self._health.say_once(problem, topic="log tail")
                self.has_failed = True
        self.findings = findings
        self.delivered()


class CudaOomCollector(Collector[CudaOoms]):
    def __init__(self, health: Health, host: Host, desk: Desk) -> None:
        super().__init__(health)
        self._host = host
        self._desk = desk
        self._seen: set[str] = set()  # Container IDs, as are the keys below.
        self._waiting: dict[str, _Ended] = {}
        self._unanswered: dict[str, _Ended] = {}
        self._search: _LogSearch | None = None
        self._latest: Findings | None = None
        self._can_read = True  # False for good once a search fails, as that error may be missed.

    def collect(self, step: Step, records: Records) -> CudaOoms:
        census, gpus = records.of(Census), records.of(GpuRecord)
        if step.is_full:  # It takes the logs, and the pods' statuses, which evictions take too.
            has_logs = self._can_read and self._host.stamp(_FOLDER) is not None
            self._desk.sees["cuda_oom"] = has_logs and self._desk.sees["eviction"]
        if census.has_changed:
            self._note_ended(census, gpus)
        findings = self._host.observe("cuda_errors", Findings, self._exchange) or {}
        for key in findings.keys() & self._unanswered.keys():
            ended, error = self._unanswered.pop(key), findings[key]
            holders = _holders(key, error, step, census, gpus)
            culprits = _culprits(ended, error, holders)
            self._desk.report(_incident(ended, error, holders, culprits))
        return CudaOoms(is_reading=self._search is not None)

    def _note_ended(self, census: Census, gpus: GpuRecord) -> None:
        ended = {
            end.container_id: _Ended(pod, spec.name, end)
            for pod in census.pods
            for spec in pod.containers
            for end in spec.terminations
            if end.container_id and end.reason != "OOMKilled" and not pod.eviction
            if end.exit_code or spec.gpus or gpus.is_present
        }
        unseen = ended.keys() - self._seen
        new = {key: ended[key] for key in unseen if not self._desk.knows(_incident_id(key))}
        self._seen = set(ended)
        # A status holds two runs, so this forgets the others.
        self._waiting = {k: run for k, run in (self._waiting | new).items() if k in ended}
        self._unanswered = {k: run for k, run in (self._unanswered | new).items() if k in ended}

    def _exchange(self) -> Findings | None:
        """Take a finished search's findings, and start the next. A replay never calls this."""
        if self._search and self._search.tried.is_set():
            search, self._search = self._search, None
            search.stop()
            search.raise_if_crashed()
            self._latest = search.findings or self._latest
            self._can_read &= not search.has_failed
        if self._waiting and not self._search:
            self._search = _LogSearch(self._host, self.health, list(self._waiting.values()))
            self._waiting = {}
            self._search.start()
        return self._latest


def _incident_id(container_id: str) -> str:
    return f"cuda_oom-{container_id}"


def _holders(
    container_id: str, error: AllocationError, step: Step, census: Census, gpus: GpuRecord
) -> list[VramHolder]:
    """Those on its GPUs at the error. None where it was never seen on one of several."""
    moment = step.now.steady - (step.now.wall - error.time)
    if (sample := gpus.sample_at(moment)) is None:
        return []

    def holders() -> Iterator[VramHolder]:
        rest = dict(sample.used)
        for (path, uuid), held in sample.held.items():
            cgroup = census.layout.locate(path)
            if pod := census.roster.pod(cgroup.pod_uid):
                name = census.roster.container_name(pod.uid, cgroup.container_id)
                rest[uuid] = rest.get(uuid, 0) - held
                yield VramHolder(uuid, held, pod.namespace, pod.name, name)
        split = {gpu.parent_uuid for gpu in gpus.gpus.devices}
        yield from (VramHolder(u, held) for u, held in rest.items() if held > 0 and u not in split)

    own = {uuid for path, uuid in sample.held if container_id in path}
    if not own and len(sample.used) > 1:
        return []
    relevant = (holder for holder in holders() if not own or holder.gpu_uuid in own)
    return sorted(relevant, key=lambda holder: -holder.memory_bytes)[:_MOST_HOLDERS]


def _culprits(
    ended: _Ended, error: AllocationError, holders: Sequence[VramHolder]
) -> list[Culprit]:
    """The other pods on its most shared GPU, unless it would have failed without them too."""
    by_gpu: dict[str, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
    for holder in holders:
        if holder.pod and not _is_own(holder, ended):
            by_gpu[holder.gpu_uuid][holder.namespace, holder.pod] += holder.memory_bytes
    held = max(by_gpu.values(), key=Counter.total, default=Counter())
    lacked = 0 if error.free is None else (error.requested or 0) - error.free
    if error.shortage == "kv_cache" or held.total() < lacked:
        return []
    return [
        Culprit(namespace, pod, vram_bytes=vram)
        for (namespace, pod), vram in held.most_common(MAX_CULPRITS)
    ]


def _incident(
    ended: _Ended, error: AllocationError, holders: list[VramHolder], culprits: list[Culprit]
) -> MemoryIncident:
    pod, container, end = ended
    asked = "" if error.requested is None else f" It asked for {size(error.requested)}"
    asked += "" if error.free is None or not asked else f", with {size(error.free)} free"
    return MemoryIncident(
        id=_incident_id(end.container_id),
        cause="cuda_oom",
        time=clock_time(error.time),
        end=clock_time(error.time),
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.uid,
        container=container,
        container_id=end.container_id,
        summary=f"{pod.namespace}/{pod.name}/{container} ended for lack of GPU memory."
        + (asked and f"{asked}."),
        culprits=tuple(culprits),
        culprits_sought=bool(holders),
        advice=f"{_advice(error, holders, culprits)} More RAM or swap does not help.",
        cuda=CudaDetails(
            library=error.library,
            requested_bytes=error.requested,
            free_bytes=error.free,
            total_bytes=error.total,
            exit_code=end.exit_code,
            holders=tuple(holders),
        ),
    )


def _advice(
    error: AllocationError, holders: Sequence[VramHolder], culprits: Sequence[Culprit]
) -> str:
    if error.shortage == "kv_cache":
        return (
            "The weights leave too little of vLLM's share of the GPU for its KV cache. Lower"
            " --max-model-len, or raise --gpu-memory-utilization if it has the GPU to itself."
        )
    lever = {
        "llama.cpp": "lower --n-gpu-layers or --ctx-size",
        "vLLM": "lower --gpu-memory-utilization",
    }.get(error.library, "lower its batch size or context length, or use a smaller model")
    if not holders:
        return f"Who held the GPU's memory is unknown. If it has the GPU to itself, {lever}."
    if culprits:
        held = f"{culprits[0].subject} held {size(culprits[0].vram_bytes or 0)} of the same GPU"
        return f"{held}. Move or cap one of the two, or {lever}."
    return f"No other pod held what it lacked on its GPU: {lever}."


def _is_own(holder: VramHolder, ended: _Ended) -> bool:
    return (holder.namespace, holder.pod) == (ended.pod.namespace, ended.pod.name)
