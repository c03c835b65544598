"""What the processes of containers show that their cgroups do not."""

from collections.abc import Mapping

from msgspec import Struct, field

from swaplens.model.incidents.schema import ProcessUse
from swaplens.model.snapshot import ContainerKey


class Inspection(Struct, frozen=True, gc=False, omit_defaults=True):
    """Of one cgroup, in bytes. `None` was not asked for, or may not be read."""

    # File pages that it maps but is not charged for, since another cgroup read them first.
    borrowed: int | None = None
    mapped_files: int | None = None  # The size of the files, whether in RAM or not.
    processes: tuple[ProcessUse, ...] = ()  # The largest first.
    time: float | None = None  # When they were listed.


Inspections = dict[str, Inspection]  # By cgroup.


class Wish(Struct):
    """Set by any thread that wants the processes of all containers read anew."""

    is_made: bool = False


class Inspected(Struct, frozen=True):
    cgroups: Inspections = {}
    mapped_files: Mapping[ContainerKey, int | None] = {}  # Of the containers that refault.
    paths: Mapping[ContainerKey, str] = {}  # The cgroups of the running containers.
    wish: Wish = field(default_factory=Wish)
