"""What the sources watched and what they could not, so that silence never reads as health."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from swaplens.api.schema.top import TopRow
from swaplens.client.why.accounts import Account, Witnessed, unwatched
from swaplens.client.why.window import Period
from swaplens.model.thresholds import EPISODE_OPEN_SECONDS, THRASH_BYTES_PER_SECOND
from swaplens.text import counted, duration, size, some_of
from swaplens.views.why.clock import from_to, moment

_UNSEEN = "thrashing, pressure and evictions"
_CANNOT_KNOW: dict[Witnessed, str] = {
    "older_agent": f"The agent is release 0.1.0, which knows kills only, and not {_UNSEEN}.",
    "one_look": f"One look at a node finds past kills, but not {_UNSEEN}. An agent does.",
    "kernel_log": f"A kernel log tells of kills only: it cannot know of {_UNSEEN}.",
    "agent_log": "A log cannot tell when the agent was watching, and one of 0.1.0 has kills only.",
}


def watching(accounts: Sequence[Account]) -> str:
    """For an answer with no incident: the time for which that can be trusted, if any."""
    if any(each.witnessed in _CANNOT_KNOW or not each.watched for each in accounts):
        return ""
    if any(_is_swapping(row) for each in accounts for row in each.rows):
        return ""
    if len(accounts) > 1:
        whole = sum(not unwatched(each) for each in accounts)
        if accounts[0].asked == Period():
            since = moment(max(each.watched[-1].start for each in accounts))
            return f"All these agents have been watching since {since}, and saw nothing."
        return f"{whole:,} of their agents watched all that time, and saw nothing." * bool(whole)
    (account,) = accounts
    spans = [span for span in account.watched if span.overlaps(account.asked)]
    if not spans:
        return ""
    start, end = max(spans[0].start, account.asked.start), min(spans[-1].end, account.asked.end)
    breaks = ", with breaks," if len(spans) > 1 and unwatched(account) else ""
    return f"The agent was watching{breaks} {from_to(Period(start, end))}, and saw nothing."


def blind_spots(accounts: Sequence[Account]) -> list[str]:
    """One line for all the nodes that share one."""
    nodes = defaultdict(list)
    for account in accounts:
        for line in (*_in_time(account, is_alone=len(accounts) == 1), *_in_kind(account)):
            nodes[line].append(account.node or "")
    if len(accounts) == 1:
        return list(nodes)
    return [f"{some_of(sorted(names))}: {line}" for line, names in nodes.items()]


def _in_time(account: Account, *, is_alone: bool) -> Iterator[str]:
    if account.asked.start > account.now:
        yield f"That time is still to come: this source ends at {moment(account.now)}."
    elif account.witnessed in _CANNOT_KNOW:
        yield _CANNOT_KNOW[account.witnessed]
    elif gaps := unwatched(account):
        when = from_to(gaps[-1]) if is_alone else "for part of that time"
        if is_alone and len(gaps) > 1:
            when += f", and in {counted(len(gaps) - 1, 'earlier break')}"
        if account.witnessed == "capture":
            yield f"The recording has nothing {when}."
        elif not account.watched or gaps[-1].end <= account.watched[0].start:
            yield f"The agent was not running {when}, or has kept no record of that."
        else:
            yield (
                f"The agent was not running, or stood still, {when}:"
                " it cannot know of thrashing then."
            )
    if account.dropped_until and account.dropped_until >= account.asked.start:
        until = f"up to {moment(account.dropped_until)}" if is_alone else "of that time"
        yield f"Incidents {until} may have made room for newer ones."
    if account.over_limit:
        count = counted(account.over_limit, "older incident") if is_alone else "Older incidents"
        yield f"{count} left out, as there are too many: narrow it with --node or --since."
    if timeless := account.timeless_kills:
        yield f"{counted(timeless, 'kill')} of unknown time left out: ask without --since and --at."


def _in_kind(account: Account) -> Iterator[str]:
    if account.undetailed_kills:
        yield f"{counted(account.undetailed_kills, 'more OOM kill')} counted, with no details kept."
    for row in account.rows:
        yield from _warnings(row)
    if account.unseen and account.witnessed in ("agent", "capture"):
        yield f"It cannot see {' or '.join(account.unseen)} (see docs/incidents.md)."
    if account.sources_down:
        yield f"It cannot read {', '.join(account.sources_down)} now: see `swaplens doctor`."
    if account.caveat:
        yield f"Note: {account.caveat}."


def _warnings(row: TopRow) -> Iterator[str]:
    """What raises an alert and is no incident: those alerts lead here too."""
    name = f"{row.namespace}/{row.pod}/{row.container}"
    if _is_swapping(row):
        yield (
            f"{name} reads {size(row.thrash_bytes_per_second or 0)}/s back from swap now. That is"
            f" an incident once it has lasted {EPISODE_OPEN_SECONDS} s, unless it is loading or"
            " has room for what it reads."
        )
    if "kill_soon" in row.concerns:
        yield f"{name} is killed in {duration(row.seconds_to_kill or 0)} if it goes on growing."
    if "near_limit" in row.concerns:
        yield f"{name} is at {row.working_set_ratio or 0:.0%} of its memory limit now."
    if "swap_high" in row.concerns:
        yield f"{name} holds {row.swap_ratio or 0:.0%} of its swap entitlement now."


def _is_swapping(row: TopRow) -> bool:
    return (row.thrash_bytes_per_second or 0) > THRASH_BYTES_PER_SECOND
