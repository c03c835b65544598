"""Explains each kill by what the other collectors knew when it was found."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import structs

from swaplens.collector import Records
from swaplens.gpu.tracker import GpuRecord
from swaplens.kernel.swappiness import Swappiness
from swaplens.model.identity.census import Census
from swaplens.model.oom.explain import Surroundings, explain
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import NOTHING, Kill
from swaplens.model.oom.limit_hits import LimitHits
from swaplens.model.oom.verdict import Scene
from swaplens.model.readings import Moment
from swaplens.sampling.kill_scene import SceneFinder, find_history, victim_path
from swaplens.sampling.kill_watch import KillSigns
from swaplens.sampling.memory import Measured

_MAX_DELAY = 1.0  # From a kill that the agent watches to the look that finds it.
_FIRST_LOOKS = 2  # What these find happened before the agent was watching.


class _Found(NamedTuple):
    path: str
    moment: float | None  # On the recorder's clock. None for a kill that the agent did not watch.
    scene: Scene


class KillExplainer:
    def __init__(self, scenes: SceneFinder, node_name: str | None, page_size: int) -> None:
        self._scenes = scenes
        self._node_name = node_name
        self._page_size = page_size
        self._now, self._records = Moment(0, 0), Records()
        self._hits = LimitHits()
        self._has_backlog = False
        self.start_over()

    def start_over(self) -> None:
        self._found: dict[str, _Found] = {}
        self._looks = 0

    def follow(self, now: Moment, records: Records) -> None:
        self._now, self._records = now, records
        if evidence := records.of(KillSigns).evidence:
            self._looks += 1
            self._has_backlog = evidence.has_backlog
            self._hits.follow(now.wall, evidence.events)

    def keep_only(self, ids: Collection[str]) -> None:
        self._found = {key: each for key, each in self._found.items() if key in ids}

    def explain(self, kill: Kill, earlier: Incident | None) -> Incident:
        census, measured = self._records.of(Census), self._records.of(Measured)
        path, moment, scene = self._find(kill, is_new=earlier is None)
        around = Surroundings(
            self._node_name, census.layout, census.roster, measured.memory.node, self._page_size
        )
        incident = explain(kill, scene, around, earlier)
        if moment is None:
            return incident
        return structs.replace(
            incident,
            history=incident.history or find_history(measured.recorder, path, moment),
            gpus=incident.gpus or self._records.of(GpuRecord).before(path, moment),
        )

    def _find(self, kill: Kill, is_new: bool) -> _Found:
        """The scene as it was when the kill was found, or when its cgroup became known."""
        census, measured = self._records.of(Census), self._records.of(Measured)
        path = victim_path(kill, measured.recorder)
        if first := self._found.get(kill.id):
            if first.path == path:
                return first
            moment, domain = first.moment, first.scene.domain
        elif not is_new:
            return _Found(path, None, Scene())  # From before a restart: the scene has changed.
        else:
            moment = domain = None
            is_old = self._looks <= _FIRST_LOOKS or (kill.report is not None and self._has_backlog)
            if kill.booked != NOTHING:
                if kill.time is not None and not is_old:
                    delay = min(max(self._now.wall - kill.time, 0), _MAX_DELAY)
                    moment = self._now.steady - delay
                domain = self._hits.domain(kill, census.layout, moment is not None)
        scene = self._scenes.find(
            path, moment=moment, domain=domain, census=census, measured=measured
        )
        scene = structs.replace(scene, swappiness=self._records.of(Swappiness).value)
        self._found[kill.id] = _Found(path, moment, scene)
        return self._found[kill.id]
