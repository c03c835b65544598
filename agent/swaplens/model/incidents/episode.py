"""Follows one container from reading to reading, and says when an episode opens and ends."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct, structs

from swaplens.model import thresholds
from swaplens.model.incidents.harm import Change, Hits, causes, limit_met, pages_lost, rise
from swaplens.model.incidents.schema import Cause, Ending, LimitLevel
from swaplens.model.readings import Moment, Reading

_JITTER = 1.0
_BURSTS = 3  # Fewer may be a load or two.


class Mark(Struct, frozen=True):
    at: Moment
    reading: Reading
    uncounted: int = 0  # Swap-in so far that the reading lacks. Unknown at a second look.


class Episode(Struct):
    cause: Cause
    first: Mark  # The last reading before the harm.
    last: Mark  # The last one that showed it.
    level: LimitLevel | None
    ending: Ending | None = None
    pause: float = 0  # The longest between the bursts that opened it. So much calm is no end.

    @property
    def change(self) -> Change:
        return _change(self.first, self.last, self.last.uncounted - self.first.uncounted)


class Setting(Struct, frozen=True):
    """What lies around a container at one reading. The hits are those since the last."""

    pod: Reading
    hits: Hits
    pod_hits: Hits
    is_node_short: bool


class Patient:
    __slots__ = ("_bursts", "_lost", "_mark", "_own_swap", "_second_look", "_suspected", "episode")

    def __init__(self, mark: Mark, *, has_met_limit: bool) -> None:
        self.episode: Episode | None = None  # The open one.
        self._suspected: Episode | None = None
        self._bursts: list[Episode] = []  # The latest suspicions that came to nothing.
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

    def rests(self, mark: Mark) -> bool:
        """Takes the place of `follow`, and is true, where there is nothing to judge."""
        if mark.reading is not self._mark.reading or self.episode or self._suspected:
            return False
        self._mark = mark
        self._lost /= 2
        return True

    def follow(self, mark: Mark, setting: Setting) -> Sequence[Episode]:
        """The episodes that opened, went on or ended with this reading."""
        before, self._mark = self._mark, mark
        old, new = before.reading, mark.reading
        level = limit_met(new, setting.pod, hits=setting.hits, pod_hits=setting.pod_hits)
        is_at_high = bool(setting.hits.high or setting.pod_hits.high)
        is_own_doing = bool(level) or is_at_high
        self._lost = self._lost / 2 + (0 if is_own_doing else pages_lost(old, new))
        self._follow_swap(old.swap or 0, new.swap or 0, is_own_doing=is_own_doing)
        was, now = old.stat, new.stat
        has_read_back = was.swap_in != now.swap_in or was.file_refault != now.file_refault
        has_read_back |= mark.uncounted > before.uncounted
        if not (has_read_back or is_at_high or self.is_troubled):
            return ()

        since, self._second_look = self._second_look or before, None
        change = _change(since, mark, _uncounted_since(since, before, mark))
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
            current.last, self._suspected, self._bursts = mark, None, []
            return [current]
        if not found:
            if suspected:
                self._bursts = [*self._bursts, suspected][1 - _BURSTS :]
            suspected = None
        elif suspected and suspected.cause in found:
            suspected.last = mark
        else:
            suspected = Episode(found[0], before, mark, level)
        self._suspected = suspected
        if suspected and (
            opened := _lasting(suspected, before) or _recurring(self._bursts, suspected)
        ):
            ended = self.end("changed")
            self.episode, self._suspected, self._bursts = opened, None, []
            return [*ended, opened]
        # One reading ends nothing, however late it comes: the agent may have stood still.
        if current is None or current.last is before:
            return ()
        calm = mark.at.steady - current.last.at.steady - current.pause
        return self.end("recovered") if calm >= thresholds.EPISODE_CALM_SECONDS - _JITTER else ()

    def end(self, ending: Ending) -> Sequence[Episode]:
        episode, self.episode = self.episode, None
        if episode is None:
            return ()
        episode.ending = ending
        return [episode]


def _change(old: Mark, new: Mark, uncounted: int) -> Change:
    seconds = new.at.steady - old.at.steady
    return Change.between(old.reading, new.reading, seconds=seconds, uncounted=uncounted)


def _uncounted_since(since: Mark, before: Mark, mark: Mark) -> int:
    """The part that came after `since`, by the major faults that did."""
    late, whole = (
        rise(start.reading.stat.major_faults, mark.reading.stat.major_faults) or 0
        for start in (since, before)
    )
    return (mark.uncounted - before.uncounted) * late // max(whole, 1)


def _lasting(episode: Episode, before: Mark) -> Episode | None:
    """Over two readings at least, however far apart they were."""
    is_long = episode.change.seconds >= thresholds.EPISODE_OPEN_SECONDS - _JITTER
    return episode if is_long and episode.first is not before else None


def _recurring(earlier: Sequence[Episode], latest: Episode) -> Episode | None:
    """Bursts, as of a server with few requests, that add up to the rate at which alerts fire."""
    bursts = [*earlier, latest]
    if len(bursts) < _BURSTS or any(each.cause != latest.cause for each in earlier):
        return None
    pause = max(new.first.at.steady - old.last.at.steady for old, new in pairwise(bursts))
    whole = structs.replace(latest, first=bursts[0].first, pause=pause)
    change = whole.change
    is_fast = change.is_fast(change.swap_read) or (
        change.is_fast(change.file_read) and change.is_stalled
    )
    return whole if is_fast and pause < thresholds.EPISODE_PAUSE_SECONDS else None
