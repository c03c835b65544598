"""The fix where the node ran short: a request that covers what the culprit uses."""

from collections.abc import Iterator

from swaplens.advise.spec import Container, Workload, WorkloadKey, whole_mebibytes
from swaplens.client.why.fix.step import OF_NODE, FixStep, Mender
from swaplens.model.incidents.schema import Culprit, MemoryIncident
from swaplens.text import size

_MOST_CULPRITS = 2
_UNDER_LIMIT = 0.9  # A request that equals its limit earns no swap.


class RequestMender(Mender):
    def steps(self) -> list[FixStep]:
        incident = self._incident
        culprits = [each for each in incident.culprits if each.pod] or _evicted_itself(incident)
        return [step for each in culprits[:_MOST_CULPRITS] for step in self._reserve(each)]

    def _reserve(self, culprit: Culprit) -> Iterator[FixStep]:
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
        missing = usage - max(spec.totals()[0], spec.pod_memory.request or 0)
        if missing <= 0:
            yield FixStep(f"The request of {subject} covers the {size(usage)} that it used.")
        elif self._node_memory and usage > self._node_memory * OF_NODE:
            yield FixStep(f"{subject} used {size(usage)}, too much to request on such a node.")
        elif not container or spec.pod_memory.request or spec.pod_memory.limit:
            yield FixStep(in_words)
        else:
            today, limit = container.memory.request or 0, container.memory.limit
            request = whole_mebibytes(min(today + missing, (limit or usage * 2) * _UNDER_LIMIT))
            if today < request < (limit or request + 1):
                says = f"Let the scheduler make room for {subject}: request {size(request)}"
                yield self._in_template(key, template, container.name, says, request=request)

    def _largest(self, culprit: Culprit, spec: Workload) -> Container | None:
        """The culprit's container that is furthest over its request, where that is known."""
        incident, top = self._incident, self._account.top
        usage = {
            row.container or "": (row.memory_working_set_bytes or 0) + (row.swap_usage_bytes or 0)
            for row in (top.containers if top else ())
            if (row.namespace, row.pod) == (culprit.namespace, culprit.pod) and row.running
        }
        if incident.eviction and (incident.namespace, incident.pod) == (
            culprit.namespace,
            culprit.pod,
        ):
            usage = {**incident.eviction.usage_bytes}
        lasting = [each for each in spec.containers if each.role != "init"]
        measured = lasting if len(lasting) == 1 else [c for c in lasting if usage.get(c.name)]
        return max(
            measured, key=lambda c: usage.get(c.name, 0) - (c.memory.request or 0), default=None
        )


def _evicted_itself(incident: MemoryIncident) -> list[Culprit]:
    """With no other pod to blame, a request that covers its use keeps it from being first."""
    if not (incident.eviction and (used := sum(incident.eviction.usage_bytes.values()))):
        return []
    return [
        Culprit(
            namespace=incident.namespace,
            pod=incident.pod,
            usage_bytes=used,
            workload_kind=incident.workload_kind,
            workload=incident.workload,
        )
    ]
