"""The event counters of cgroups: memory.events and its relatives."""

from collections.abc import Sequence

from msgspec import Struct, structs

from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_reader import SHORT_FILE_SIZE, CgroupReader, files
from swaplens.kernel.cgroup_tree import MOUNT
from swaplens.kernel.parsers import keyed_parser, parse_count
from swaplens.model.readings import Events


class _EventKeys(Struct):
    oom_kill: int | None = None
    oom_group_kill: int | None = None
    oom: int | None = None
    high: int | None = None
    max: int | None = None


_parse_events = keyed_parser(_EventKeys)


class CgroupEvents(CgroupReader):
    def __init__(self, host: Host, health: Health) -> None:
        super().__init__(host, health)
        self._event_texts: dict[str, bytes] = {}
        self.events: dict[str, Events] = {}

    def arm(self, paths: Sequence[str]) -> list[str]:
        """Ask for a notification at the next event. Returns the cgroups that will send one."""
        results = map(self._host.arm, files(paths, "memory.events"))
        return [path for path, is_armed in zip(paths, results, strict=True) if is_armed]

    @staticmethod
    def cgroup_of(notifying_file: str) -> str:
        return notifying_file.removeprefix(MOUNT).removesuffix("/memory.events")

    def kills_as_group(self, path: str) -> bool:
        return any(
            self._once(p, "memory.oom.group", parse_count) for p in (path, f"{path}/container")
        )

    def read_events(self, paths: Sequence[str]) -> bool:
        """Update `events` in this order, and say whether an OOM counter moved."""
        moved = False
        texts = self._host.read_held(
            self._files(paths, "memory.events"), SHORT_FILE_SIZE, self._unreadable
        )
        for path, text in zip(paths, texts, strict=True):
            if text is None:
                moved |= path in self.events
                self.forget(path)
            elif text != self._event_texts.get(path) and (new := self._events(path, text)):
                old = self.events.get(path, Events(0, new.oom_group_kill, 0))
                moved |= _oom_counts(new) != _oom_counts(old)
                self._event_texts[path], self.events[path] = text, new
        return moved

    def forget(self, path: str) -> None:
        super().forget(path)
        self._event_texts.pop(path, None)
        self.events.pop(path, None)

    def _events(self, path: str, text: bytes) -> Events | None:
        """None for a file that is empty or cut short: that is no news, not a count of 0."""
        (new,) = self._parse_each(files([path], "memory.events"), [text], _parse_events)
        if new is None:
            return None
        kills, groups, ooms = new.oom_kill, new.oom_group_kill, new.oom
        old = self.events.get(path)
        if kills is None or (old and old.oom_group_kill is not None and groups is None):
            return None
        if old and (old.oom_kill, old.oom_group_kill, old.oom) == (kills, groups, ooms):
            return structs.replace(old, high=new.high, max=new.max)
        own_oom: int | None = 0
        if ooms:
            local = self._once(path, "memory.events.local", _parse_events)
            own_oom = local.oom if local else None
        return Events(kills, groups, ooms, own_oom, new.high, new.max)


def _oom_counts(events: Events) -> tuple[int, int, int]:
    return events.oom_kill, events.oom_group_kill or 0, events.oom or 0
