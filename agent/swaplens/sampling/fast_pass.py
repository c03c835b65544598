"""Each second's reading of the containers' usage and swap."""

from collections.abc import Mapping, Sequence

from swaplens.kernel.cgroups import CgroupFiles
from swaplens.model.readings import Reading

Counts = Sequence[int | None]


class FastPass:
    """A container with no entitlement and no swap is spared the read of its swap.

    Its limit could be raised at any time, so one cheaper read stands guard: the swap of all pods,
    less that of the containers that were read. While that stays level, no other has gained any.
    """

    def __init__(self, files: CgroupFiles) -> None:
        self._files = files
        self._paths: list[str] = []
        self._pod_roots: Sequence[str] = ()
        self._swappers: dict[int, str] = {}  # By their place in the paths.
        self._level: int | None = None  # The rest of the swap, when the others last had none.

    def follow(self, readings: Mapping[str, Reading], pod_roots: Sequence[str]) -> None:
        """`readings` has each container's latest, by cgroup."""
        self._paths, self._pod_roots = list(readings), pod_roots
        guarded = tuple(f"{root}/" for root in pod_roots)
        self._swappers = {
            column: path
            for column, (path, reading) in enumerate(readings.items())
            if not (reading.swap_limit == reading.swap == 0 and path.startswith(guarded))
        }

    def read(self) -> tuple[Counts, Counts]:
        """Every container's usage, and every container's swap."""
        return self._files.usages(self._paths), self._swaps()

    def _swaps(self) -> Counts:
        if len(self._swappers) == len(self._paths):
            return self._files.swaps(self._paths)
        totals = self._files.swaps(self._pod_roots)
        known = self._files.swaps(list(self._swappers.values()))
        rest = None if None in totals else sum(filter(None, totals)) - sum(filter(None, known))
        if rest is None or rest != self._level:
            swaps = self._files.swaps(self._paths)
            has_gained = any(s for column, s in enumerate(swaps) if column not in self._swappers)
            self._level = None if has_gained else rest
            return swaps
        filled: list[int | None] = [0] * len(self._paths)
        for column, swap in zip(self._swappers, known, strict=True):
            filled[column] = swap
        return filled
