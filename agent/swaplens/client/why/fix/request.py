"""The fix where the node ran short: requests that cover what the pods use."""

from collections.abc import Iterator, Mapping

from swaplens.advise.spec import Container, Workload, WorkloadKey, whole_mebibytes
from swaplens.client.why.fix.step import OF_NODE, FixStep, Mender
from swaplens.model.incidents.schema import Culprit, MemoryIncident
from swaplens.text import size

_MOST_CULPRITS = 2
_UNDER_LIMIT = 0.9  # A request that equals its limit earns no swap.
_EVICTED_MARGIN = 1.1  # One byte over its request puts a pod among the first to go.


class RequestMender(Mender):
    def steps(self) -> list[FixStep]:
        """The culprits first. An evicted pod that stayed over its request would go first again."""
        pods = [each for each in self._incident.culprits if each.pod][:_MOST_CULPRITS]
        if not any(map(self._is_victim, pods)):
            pods += _evicted(self._incident)
        planned: dict[tuple[WorkloadKey, str], int] = {}  # Two of them may share a workload.
        return [step for each in pods for step in self._reserve(each, planned)]

    def _reserve(
        self, culprit: Culprit, planned: dict[tuple[WorkloadKey, str], int]
    ) -> Iterator[FixStep]:
        """A request, since a new limit could kill the culprit, which may be what matters most."""
        subject, usage = culprit.subject, whole_mebibytes(culprit.usage_bytes)
        pod = self._standing.pod(culprit.namespace or "", culprit.pod or "")
        key = pod.spec.key if pod else None
        if not key and culprit.namespace and culprit.workload_kind and culprit.workload:
            key = WorkloadKey(culprit.namespace, culprit.workload_kind, culprit.workload)
        template = self._standing.template(key) if key and key.kind != "Pod" else None
        in_words = f"Raise the memory request of {subject} to the {size(usage)} that it used."
        if not (key and (known := template or pod)):
            yield FixStep(f"{in_words} {self._no_command()}")
            return
        spec, container = known.spec, self._largest(culprit, known.spec)
        today = (container.memory.request or 0) if container else 0
        missing: float = usage - max(spec.totals()[0], spec.pod_memory.request or 0)
        if container and (at_eviction := self._at_eviction(culprit).get(container.name)):
            missing = max(missing, at_eviction * _EVICTED_MARGIN - today)
        if missing <= 0:
            yield FixStep(f"The request of {subject} covers the {size(usage)} that it used.")
        elif not container or spec.pod_memory.request or spec.pod_memory.limit:
            yield FixStep(in_words)
        elif self._node_memory and usage > self._node_memory * OF_NODE:
            yield FixStep(f"{subject} used {size(usage)}, too much to request on such a node.")
        else:
            limit = container.memory.limit
            tops = limit and limit * _UNDER_LIMIT, self._node_memory and self._node_memory * OF_NODE
            request = whole_mebibytes(min(today + missing, *filter(None, tops), usage * 2))
            if planned.get((key, container.name), today) < request < (limit or request + 1):
                planned[key, container.name] = request
                says = f"Have the scheduler keep room for {subject}: request {size(request)}"
                yield self._in_template(key, template, container.name, says, request=request)

    def _is_victim(self, culprit: Culprit) -> bool:
        return (culprit.namespace, culprit.pod) == (self._incident.namespace, self._incident.pod)

    def _at_eviction(self, culprit: Culprit) -> Mapping[str, int]:
        eviction = self._incident.eviction
        return eviction.usage_bytes if eviction and self._is_victim(culprit) else {}

    def _largest(self, culprit: Culprit, spec: Workload) -> Container | None:
        """The pod's container that is furthest over its request, where that is known."""
        top = self._account.top
        usage = self._at_eviction(culprit) or {
            row.container or "": (row.memory_working_set_bytes or 0) + (row.swap_usage_bytes or 0)
            for row in (top.containers if top else ())
            if (row.namespace, row.pod) == (culprit.namespace, culprit.pod) and row.running
        }
        lasting = [each for each in spec.containers if each.role != "init"]
        measured = lasting if len(lasting) == 1 else [c for c in lasting if usage.get(c.name)]
        return max(
            measured, key=lambda c: usage.get(c.name, 0) - (c.memory.request or 0), default=None
        )


def _evicted(incident: MemoryIncident) -> Iterator[Culprit]:
    """The evicted pod, if the kubelet found it over its request."""
    if incident.eviction and (used := sum(incident.eviction.usage_bytes.values())):
        yield Culprit(
            namespace=incident.namespace,
            pod=incident.pod,
            usage_bytes=used,
            workload_kind=incident.workload_kind,
            workload=incident.workload,
        )
