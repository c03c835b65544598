"""Follows one container from reading to reading, and says when an episode opens and ends."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from swaplens.model import thresholds
from swaplens.model.incidents.harm import Change, Hits, causes, limit_met, pages_lost
from swaplens.model.incidents.schema import Cause, Ending, LimitLevel
from swaplens.model.readings import Moment, Reading

_JITTER = 1.0


class Mark(NamedTuple):
    at: Moment
    reading: Reading


class Episode(Struct):
    cause: Cause
    first: Mark  # The last reading before the harm.
    last: Mark  # The last one that showed it.
    level: LimitLevel | None
    ending: Ending | None = None

    @property
    def change(self) -> Change:
        seconds = self.last.at.steady - self.first.at.steady
        return Change.between(self.first.reading, self.last.reading, seconds=seconds)


class Setting(NamedTuple):
    """What lies around a container at one reading. The hits are those since the last."""

    pod: Reading
    hits: Hits
    pod_hits: Hits
    is_node_short: bool


class Patient:
    __slots__ = ("_lost", "_mark", "_own_swap", "_second_look", "_suspected", "episode")

    def __init__(self, mark: Mark, *, has_met_limit: bool) -> None:
        self.episode: Episode | None = None  # The open one.
        self._suspected: Episode | None = None
        self._mark = mark
        self._second_look: Mark | None = None
        self._lost = 0.0  # Lately, and not at its own limit. Halves with each reading.
        self._own_swap = (mark.reading.swap or 0) if has_met_limit else 0

    @property
    def is_pushed_out(self) -> bool:
        """Whether most of its swap got there while it was under its limits."""
        swap = self._mark.reading.swap or 0
        return swap >= thresholds.HIGH_SWAP_BYTES / 2 and self._own_swap < swap / 2

    @property
    def is_troubled(self) -> bool:
        return bool(self.episode or self._suspected)

    @property
    def is_suspected(self) -> bool:
        return self._suspected is not None

    def look_again(self, mark: Mark) -> None:
        """Only harm from here on confirms a suspicion: one burst may have spanned a reading."""
        self._second_look = mark

    def follow(self, mark: Mark, setting: Setting) -> Sequence[Episode]:
        """The episodes that opened, went on or ended with this reading."""
        before, self._mark = self._mark, mark
        old, new = before.reading, mark.reading
        level = limit_met(new, setting.pod, hits=setting.hits, pod_hits=setting.pod_hits)
        is_at_high = bool(setting.hits.high or setting.pod_hits.high)
        is_own_doing = bool(level) or is_at_high
        self._lost = self._lost / 2 + (0 if is_own_doing else pages_lost(old, new))
        self._follow_swap(old.swap or 0, new.swap or 0, is_own_doing=is_own_doing)

        since, self._second_look = self._second_look or before, None
        change = Change.between(since.reading, new, seconds=mark.at.steady - since.at.steady)
        # A load, or cold pages that come back, add to its RAM. A victim loses what it reads.
        is_losing = self._lost > 0 and 2 * self._lost >= change.read_back
        is_recovering = bool(self.episode and self.episode.cause == "node_pressure")
        is_pressed = is_losing or is_recovering or setting.is_node_short
        found = causes(
            change, new, is_at_limit=bool(level), is_at_high=is_at_high, is_pressed=is_pressed
        )
        return self._advance(found, before, mark, level)

    def _follow_swap(self, old: int, new: int, *, is_own_doing: bool) -> None:
        if new < old:
            self._own_swap = self._own_swap * new // old
        elif is_own_doing:
            self._own_swap += new - old

    def _advance(
        self, found: Sequence[Cause], before: Mark, mark: Mark, level: LimitLevel | None
    ) -> Sequence[Episode]:
        current, suspected = self.episode, self._suspected
        if current and current.cause in found:
            current.last, self._suspected = mark, None
            return [current]
        if not found:
            suspected = None
        elif suspected and suspected.cause in found:
            suspected.last = mark
        else:
            suspected = Episode(found[0], before, mark, level)
        self._suspected = suspected
        if suspected and _has_lasted(suspected, before):
            ended = self.end("changed")
            self.episode, self._suspected = suspected, None
            return [*ended, suspected]
        calm = mark.at.steady - current.last.at.steady if current else 0
        return self.end("recovered") if calm >= thresholds.EPISODE_CALM_SECONDS - _JITTER else ()

    def end(self, ending: Ending) -> Sequence[Episode]:
        episode, self.episode = self.episode, None
        if episode is None:
            return ()
        episode.ending = ending
        return [episode]


def _has_lasted(episode: Episode, before: Mark) -> bool:
    """Over two readings at least, however far apart they were."""
    is_long = episode.change.seconds >= thresholds.EPISODE_OPEN_SECONDS - _JITTER
    return is_long and episode.first is not before
