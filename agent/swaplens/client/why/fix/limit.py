"""The fix for a container that suffered at its own limit."""

from collections.abc import Iterator

from swaplens.advise.spec import Container, Workload, WorkloadKey, whole_mebibytes
from swaplens.client.why.fix.standing import PodNow, TemplateNow
from swaplens.client.why.fix.step import OF_NODE, FixStep, Mender, are_names, container_of
from swaplens.model import remedy
from swaplens.model.thresholds import RECENT_SECONDS
from swaplens.text import size

_CRASH_LOOP_KILLS = 3


class LimitMender(Mender):
    def steps(self) -> list[FixStep]:
        incident = self._incident
        limit = incident.suggested_limit_bytes or self._limit_after_kill()
        return list(self._raise_limit(whole_mebibytes(limit))) if limit and incident.pod else []

    def _limit_after_kill(self) -> int | None:
        kill, account = self._incident.kill, self._account
        if not (kill and kill.container and isinstance(kill.limit_bytes, int)):
            return None
        if kill.boundary not in ("container", "pod") or kill.numa_nodes:
            return None
        recent = sum(
            (other.cause, other.subject) == ("oom_kill", kill.subject)
            and 0 <= (kill.time - other.time).total_seconds() <= RECENT_SECONDS
            for other in (*account.incidents, *account.at_other_times)
            if kill.time and other.time
        )
        reached = kill.limit_bytes + (kill.swap_used_bytes or 0)
        return remedy.need_after_kill(reached, crash_loop=recent >= _CRASH_LOOP_KILLS)

    def _raise_limit(self, limit: int) -> Iterator[FixStep]:
        incident, name = self._incident, self._incident.container or ""
        key = WorkloadKey(
            incident.namespace or "", incident.workload_kind or "Pod", incident.workload or ""
        )
        pod = self._standing.pod(key.namespace, incident.pod or "")
        template = self._standing.template(key) if key.kind != "Pod" else None
        specs = [each.spec for each in (pod, template) if each]
        known = [each for spec in specs if (each := container_of(spec, name))]
        in_words = f"Set the memory limit of {name or 'its container'} to {size(limit)} or more."
        is_alone = all(len(spec.containers) == 1 for spec in specs)
        is_own = known and is_alone and all(each.memory.limit for each in known)
        hit_pods = incident.kill and incident.kill.boundary == "pod"
        if any(spec.pod_memory.limit for spec in specs) or (hit_pods and not is_own):
            yield FixStep(f"The limit of the pod as a whole must be {size(limit)} or more.")
        elif not known or not are_names(incident.pod, name, key.namespace):
            yield FixStep(f"{in_words} {self._no_command()}")
        elif not all(each.memory.limit for each in known):
            yield FixStep(f"{name} has no memory limit now, so there is none to raise.")
        elif shortage := self._shortage(limit, known[0], specs[0]):
            yield FixStep(f"It needs a limit of {size(limit)}, {shortage}")
        else:
            running = container_of(pod.spec, name) if pod else None
            if pod and running:
                yield from self._in_place(pod, running, limit)
            limit = max(limit, running.memory.limit or 0) if running else limit
            yield from self._make_it_last(key, template, name, limit)

    def _shortage(self, limit: int, container: Container, spec: Workload) -> str:
        """A higher limit on a node with no room would pass the harm on to the neighbours."""
        if (more := limit - (container.memory.limit or 0)) <= 0:
            return ""
        share = OF_NODE if spec.qos == "Guaranteed" else 1
        if self._node_memory and limit > self._node_memory * share:
            return f"and the node has {size(self._node_memory)} in all: use a larger node."
        if self._available is not None and more > self._available:
            return (
                f"{size(more)} more than now, and the node has only {size(self._available)}"
                " available: make room first, or raise its request too so that it moves."
            )
        return ""

    def _in_place(self, pod: PodNow, container: Container, limit: int) -> Iterator[FixStep]:
        if (today := container.memory.limit or 0) >= limit:
            yield FixStep(f"The limit of the pod has been raised to {size(today)} since.")
        elif pod.can_resize and container.role != "init":
            how = "which restarts it" if container.name in pod.restarts_to_resize else "in place"
            says = f"Now: raise its limit from {size(today)} to {size(limit)}, {how}"
            if container.role is None and container is not pod.spec.containers[-1]:
                says = f"For a sidecar, write initContainers for containers. {says}"
            command = remedy.resize_command(
                namespace=pod.spec.key.namespace,
                pod=self._incident.pod or "",
                container=container.name,
                limit=limit,
                guaranteed=pod.spec.qos == "Guaranteed",
                sidecar=container.role == "sidecar",
                kubectl=self._kubectl,
            )
            yield self._step(says, command)

    def _make_it_last(
        self, key: WorkloadKey, template: TemplateNow | None, name: str, limit: int
    ) -> Iterator[FixStep]:
        declared = container_of(template.spec, name) if template else None
        today = (declared.memory.limit or 0) if declared else 0
        # A pod may have been resized in place, so one that has the limit does not prove it.
        if template and (today > limit or (today == limit and template.is_certain)):
            if template.is_certain:
                yield FixStep(f"{key.kind} {key.name} has a limit of {size(today)} already.")
                return
            limit = today
        is_fixed = (template.spec.qos if template else self._incident.qos) == "Guaranteed"
        yield self._in_template(
            key,
            template,
            name,
            f"For good: set {'request and limit' if is_fixed else 'the limit'} to {size(limit)}",
            request=limit if is_fixed else None,
            limit=limit,
        )
