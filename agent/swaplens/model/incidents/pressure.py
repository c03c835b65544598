"""Who takes the node's memory, and who pays for it, right now."""

from collections.abc import Mapping

from msgspec import Struct

from swaplens.model.incidents.schema import Cause, Culprit
from swaplens.model.snapshot import ContainerKey


class Blame(Struct, frozen=True):
    suspects: tuple[Culprit, ...] = ()  # Who would be named now, whether or not anyone suffers.
    culprits: tuple[Culprit, ...] = ()  # The same, but only while the node is short of memory.
    suffering: Mapping[ContainerKey, Cause] = {}  # The open episodes.
    # Containers whose swap got there because the node ran short, and not at their own limit.
    pushed_out: frozenset[ContainerKey] = frozenset()
    troubled: frozenset[str] = frozenset()  # Cgroups with an episode, or the first sign of one.
