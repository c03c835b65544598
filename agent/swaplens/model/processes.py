"""What the processes of containers show that their cgroups do not."""

from collections.abc import Mapping

from msgspec import Struct

from swaplens.model.snapshot import ContainerKey


class Inspection(Struct, frozen=True, gc=False, omit_defaults=True):
    """Of one cgroup, in bytes. `None` was not asked for, or may not be read."""

    # File pages that it maps but is not charged for, since another cgroup read them first.
    borrowed: int | None = None
    mapped_files: int | None = None  # The size of the files, whether in RAM or not.


Inspections = dict[str, Inspection]  # By cgroup.


class Inspected(Struct, frozen=True):
    cgroups: Inspections = {}
    mapped_files: Mapping[ContainerKey, int | None] = {}  # Of the containers that refault.
