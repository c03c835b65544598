"""Who is on the node in one step of the sampler."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct, field

from swaplens.model.identity.layout import Layout
from swaplens.model.identity.members import Members
from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import Roster

# Why a node has no cgroup v2 memory files.
CgroupTrouble = Literal["cgroup_v1", "not_mounted", "no_controller"]


class Census(Struct, frozen=True):
    layout: Layout = field(default_factory=Layout)
    roster: Roster = field(default_factory=Roster)
    members: Members = field(default_factory=lambda: Members(Layout(), Roster()))
    pods: tuple[Pod, ...] = ()  # One for each name, with those lately gone.
    trouble: CgroupTrouble | None = None
    young: Collection[str] = ()  # Cgroups whose limits the runtime may still be writing.

    # Since the step before.
    has_changed: bool = False
    replaced: Collection[str] = ()  # Cgroups that were removed, or made anew under their name.
    written: Collection[str] = ()  # Files that sent a notification.
    lost_notifications: bool = False

    def is_reading_due(self, *, is_tick: bool, is_full: bool) -> bool:
        """Whether this step reads whole sets of files, if only those of the young."""
        return is_full or self.has_changed or (is_tick and bool(self.young))
