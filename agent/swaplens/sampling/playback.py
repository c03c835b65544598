"""Plays a recording at the speed at which it was made."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile
from pathlib import Path

import msgspec

from swaplens.model.oom.incident import Incident
from swaplens.sampling.replay import Replay
from swaplens.sampling.sampler import TICK_SECONDS, Published

_WORTH_A_CHART = 30  # Samples.
_LONGEST_PAUSE = 3.0  # The recorded node may have stood still, or set its clock.


def in_real_time(recorded: Iterable[Published]) -> Iterator[Published]:
    due, last = time.monotonic(), None
    for published in recorded:
        now = published.snapshot.time
        due += 0 if last is None else min(max(now - last, 0), _LONGEST_PAUSE)
        last, due = now, max(due, time.monotonic() - TICK_SECONDS)
        time.sleep(max(due - time.monotonic(), 0))
        yield published._replace(at=time.monotonic())


def from_first_kill(path: Path) -> Iterator[Published]:
    """Skip to where there are rates and a kill with a history. With none, skip nothing."""
    rest = dropwhile(_is_early, Replay(path).run())
    first = next(rest, None)
    return Replay(path).run() if first is None else chain([first], rest)


def _is_early(published: Published) -> bool:
    if published.snapshot.memory.node.thrash is None or not published.incidents:
        return True
    history = msgspec.json.decode(published.incidents[-1], type=Incident).history
    return history is None or len(history.seconds) < _WORTH_A_CHART
