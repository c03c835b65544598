"""Tells which volumes are worth reading in this second, from their containers' memory."""

import math
from collections.abc import Sequence

from msgspec import Struct

from swaplens.kernel.volumes import WatchedMount
from swaplens.model.snapshot import ContainerKey, Memory
from swaplens.sampling.memory import Measured

_UNREAD_ROOM = 8 << 20  # Taken for a volume that could not be read.


class _Writer(Struct, gc=False):
    """A container that mounts a volume."""

    mount: WatchedMount
    column: int  # Its place in `Measured.usage`.
    limit: float
    low: int  # Its least RAM and swap since the volume was last read.


class Lookout:
    def __init__(self) -> None:
        self.rooms: dict[str, float] = {}  # How much each volume can safely grow.
        self._mounts: Sequence[tuple[ContainerKey, WatchedMount]] = ()
        self._writers: list[_Writer] = []
        self._placed_in: Memory | None = None

    def watch(self, mounts: Sequence[tuple[ContainerKey, WatchedMount]], now: Measured) -> None:
        """Takes them all to be read now."""
        volumes = {mount.volume for _, mount in mounts}
        self.rooms = {key: room for key, room in self.rooms.items() if key in volumes}
        self._mounts, self._writers = mounts, []
        self._place(now)

    def may_fill(self, now: Measured) -> list[WatchedMount]:
        """What is written to a volume shows in the writer's memory, unless that is at its limit."""
        if now.memory is not self._placed_in:
            self._place(now)
        due = []
        for writer in self._writers:
            usage = now.usage[writer.column] or 0
            held = usage + (now.swap[writer.column] or 0)
            margin = self.rooms.get(writer.mount.volume, _UNREAD_ROOM) / 2
            if held >= writer.low + margin or usage + margin > writer.limit:
                writer.low = held
                due.append(writer.mount)
            elif held < writer.low:
                writer.low = held
        return due

    def _place(self, now: Measured) -> None:
        self._placed_in, containers = now.memory, now.memory.containers
        if not self._mounts:
            return
        lows = {writer.mount: writer.low for writer in self._writers}
        columns = {each.key: column for column, each in enumerate(containers)}
        self._writers = []
        for key, mount in self._mounts:
            if (column := columns.get(key)) is not None:
                low = lows.get(mount, (now.usage[column] or 0) + (now.swap[column] or 0))
                limit = containers[column].limit or math.inf
                self._writers.append(_Writer(mount, column, limit, low))
