"""The origins whose sampler runs in this process: a capture, and the node itself."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from swaplens.api.incidents import processes_json
from swaplens.api.schema.incidents import ContainerProcesses
from swaplens.api.schema.top import Top
from swaplens.api.top import top_of
from swaplens.client.origins import KillHistory
from swaplens.collector import Published
from swaplens.model.oom.stored import decode_incident
from swaplens.sampling.live import open_node, sample_once
from swaplens.sampling.replay import Replay, in_real_time
from swaplens.sampling.sampler import FULL_SECONDS
from swaplens.sampling.settings import TICK_SECONDS, NodeSettings


class _Sampled:
    _last: Published

    def processes(self) -> Sequence[ContainerProcesses]:
        return msgspec.json.decode(processes_json(self._last), type=list[ContainerProcesses])


class CaptureOrigin(_Sampled):
    def __init__(
        self, path: Path, with_progress: Callable[[Iterator[Published]], Iterator[Published]]
    ) -> None:
        self._with_progress = with_progress
        self._replay = Replay(path)
        self.name = str(path)

    def top(self) -> Top:
        return self._top(self.published())

    def follow(self) -> Iterator[Top]:
        return map(self._top, in_real_time(self._replay.run()))

    def history(self) -> KillHistory:
        published = self.published()
        return _history(published, self._top(published))

    def _top(self, published: Published) -> Top:
        self._last, name = published, self._replay.manifest.node_name
        return top_of(published.snapshot, name, is_capture=True, records=published.records)

    def published(self) -> Published:
        return deque(self._with_progress(self._replay.run()), maxlen=1)[0]


class NodeOrigin(_Sampled):
    def __init__(self, settings: NodeSettings, remark: str = "") -> None:
        self._settings = settings
        self.name = f"the node at {settings.host_root}{remark}"

    def top(self) -> Top:
        with open_node(self._settings, follow=False) as node:
            return self._top(_first_with_rates(node.run()))

    def follow(self) -> Iterator[Top]:
        with open_node(self._settings, follow=True) as node:
            yield from map(self._top, node.run())

    def published(self) -> Published:
        return sample_once(self._settings)

    def history(self) -> KillHistory:
        published = self.published()
        return _history(published, self._top(published))

    def _top(self, published: Published) -> Top:
        self._last = published
        return top_of(published.snapshot, self._settings.node_name, records=published.records)


def _first_with_rates(run: Iterator[Published]) -> Published:
    """Rates take two readings: a second apart, or on a very slow node, a full pass apart."""
    deadline = time.monotonic() + FULL_SECONDS + 2 * TICK_SECONDS
    while True:
        snapshot = (published := next(run)).snapshot
        node = snapshot.memory.node
        rates = {each.thrash for each in snapshot.memory.containers if each.swap_in is not None}
        lacks_rates = (node.swap_in is not None and node.thrash is None) or rates == {None}
        if not lacks_rates or time.monotonic() > deadline:
            return published


def _history(published: Published, top: Top) -> KillHistory:
    incidents = [decode_incident(entry.json) for entry in published.incidents]
    return KillHistory(incidents, top, lambda: published.snapshot.pods)
