"""Rates from a second of samples, for a reader who cannot wait for the second full pass."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from swaplens.model.recorder import Point, Rates, Track
from swaplens.model.snapshot import Snapshot
from swaplens.sampler import TICK_SECONDS, Published, Sampler
from swaplens.sampling.node_reader import FULL_SECONDS


def with_early_rates(sampler: Sampler, run: Iterable[Published]) -> Iterator[Snapshot]:
    """New containers are read on each of their first ticks anyway. This does so for the node."""
    track = Track()

    def read_rates() -> Rates:
        read = sampler.reader.node_files.read(time.time())
        track.add_point(Point(time.monotonic(), read.swap_in, read.stall_some, None))
        return track.rates()

    read_rates()  # Counting earlier kills may put off the first snapshot.
    for published in run:
        snapshot = published.snapshot
        if (node := snapshot.memory.node).thrash is None:
            rates = read_rates()
            node = replace(node, thrash=rates.thrash, stall_ratio=rates.stall)
        yield replace(snapshot, memory=replace(snapshot.memory, node=node))


def first_with_rates(snapshots: Iterator[Snapshot]) -> Snapshot:
    """On a node too slow for early readings, that is the second full pass."""
    snapshot = next(snapshots)
    deadline = time.monotonic() + FULL_SECONDS + 2 * TICK_SECONDS
    while _awaits_rates(snapshot) and time.monotonic() < deadline:
        snapshot = next(snapshots)
    return snapshot


def _awaits_rates(snapshot: Snapshot) -> bool:
    node = snapshot.memory.node
    growths = [each.growth for each in snapshot.memory.containers if each.anon is not None]
    return (node.swap_in is not None and node.thrash is None) or set(growths) == {None}
