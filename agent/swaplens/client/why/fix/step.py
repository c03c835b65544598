"""What the fixes share: one step, and the command that changes a workload."""

import re
from collections.abc import Sequence

from msgspec import Struct

from swaplens.advise.spec import Container, Workload, WorkloadKey
from swaplens.client.why.fix.standing import PATCHABLE, StandingSource, TemplateNow
from swaplens.client.why.ranking import Sighting
from swaplens.model import remedy

OF_NODE = 0.85  # The rest of a node's RAM is seldom allocatable, or free of other requests.
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]*")  # As Kubernetes has them, so none reads as a flag.


class FixStep(Struct, frozen=True):
    says: str
    command: str | None = None


class Mender:
    """`kubectl` is the command with the flags that choose the cluster."""

    def __init__(
        self, sighting: Sighting, standing: StandingSource, kubectl: Sequence[str]
    ) -> None:
        self._incident, self._account = sighting.incident, sighting.account
        self._standing, self._kubectl = standing, kubectl
        node = self._account.top.node if self._account.top else None
        self._node_memory = node.memory_total_bytes if node else None
        self._available = node.memory_available_bytes if node else None

    def _in_template(
        self,
        key: WorkloadKey,
        template: TemplateNow | None,
        container: str,
        says: str,
        *,
        request: int | None = None,
        limit: int | None = None,
    ) -> FixStep:
        where = f"{key.kind} {key.name}"
        if not template or key.kind not in PATCHABLE or not are_names(key.name, container):
            return FixStep(f"{says} in the manifest of {where.strip()}.")
        if template.owner:
            return FixStep(f"{says} in {template.owner}, which would undo a change to {where}.")
        if not container_of(template.spec, container):
            return FixStep(f"{says} where {container} is added to the pod: {where} lacks it.")
        command = remedy.template_command(
            namespace=key.namespace,
            kind=key.kind,
            name=key.name,
            container=container,
            request=request,
            limit=limit,
            kubectl=self._kubectl,
        )
        effect = "for its next pods" if key.kind in PATCHABLE[3:] else "with a restart"
        return self._step(f"{says} in {where}, {effect}", command, is_certain=template.is_certain)

    def _step(self, says: str, command: str, *, is_certain: bool = True) -> FixStep:
        """A command is a comment where the value that it replaces may have been raised unseen."""
        if is_certain and self._account.witnessed != "capture":
            return FixStep(f"{says}.", command)
        return FixStep(f"{says}, unless it has more.", f"# {command}")

    def _no_command(self) -> str:
        if self._account.witnessed in ("agent_log", "kernel_log"):
            return "A log does not tell what it has now, so it gives no command."
        return "What it has now is not known, so there is no command."


def container_of(spec: Workload, name: str) -> Container | None:
    return next((each for each in spec.containers if each.name == name), None)


def are_names(*names: str | None) -> bool:
    return all(_NAME.fullmatch(name or "") for name in names)
