"""The findings that history gives: about today's sizing, and about the history itself."""

from collections.abc import Iterable, Iterator

from swaplens.advise.finding import Finding
from swaplens.advise.history.usage import KillsSeen, Paging, Usage, trouble
from swaplens.advise.sizing.advice import CEILING_MARGIN, Advice
from swaplens.advise.sizing.policy import Policy, tolerates_limit
from swaplens.advise.spec import Node
from swaplens.model.thresholds import HIGH_SWAP_RATIO
from swaplens.text import counted, duration, size

APPLY = "Apply the advised request and limit."
_NEIGHBOURS = "Apply the advice, and size the other pods of that node too."

NO_HISTORY = Finding(
    "no_history",
    "info",
    "Prometheus has no samples of this container in the window, so there is no advice.",
    "Check --namespace and --window. If it dies as it starts, add --cluster or -f.",
)
SWAPPINESS_ZERO = Finding(
    "swappiness_zero",
    "warning",
    "Its node has vm.swappiness=0, so it is killed at its limit with its entitlement unused.",
    "Set vm.swappiness above 0 on the node. Until then, the advice counts on no swap.",
)


def check_usage(usage: Usage, limit: int | None, swap: int) -> Iterator[Finding]:
    """`swap` is what it can use of its entitlement."""
    if usage.kills.count:
        yield _killed(usage.kills)
    if usage.evictions:
        reason = f"The kubelet evicted {counted(usage.evictions, 'pod')} for memory."
        yield Finding("evicted", "error", reason, _NEIGHBOURS)
    if usage.swap_ins.rate:
        yield _paged(usage.swap_ins, "swap", ("swap_thrash", "swap_read_back"))
    if usage.refaults.rate:
        files = f" It maps {size(usage.mapped_files)} of files." if usage.mapped_files else ""
        yield _paged(usage.refaults, "files", ("file_thrash", "file_refaults"), files)
    if not limit:
        return
    if tolerates_limit(usage, limit) and (usage.peak or 0) * CEILING_MARGIN <= limit + swap:
        return
    burst = (usage.peak or 0) - limit
    if usage.settled and usage.p95 is not None and usage.p95 > limit:
        reason = f"Steady demand of {size(usage.p95)} is over the limit of {size(limit)}."
        yield Finding("demand_over_limit", "warning", reason, APPLY)
    elif burst > swap * HIGH_SWAP_RATIO and not usage.kills.count:
        reason = (
            f"The peak is {size(burst)} over the limit, "
            f"which is more than half of the {size(swap)} of swap that it can use."
        )
        yield Finding("burst_over_entitlement", "warning", reason, APPLY)


def check_earlier(revisions: Iterable[Usage]) -> Iterator[Finding]:
    for before in revisions:
        if what := trouble(before):
            reason = f"The earlier revision {before.revision} {what} in the window."
            fix = "Nothing is lowered for that. If its cause is mended, use a shorter --window."
            yield Finding("earlier_trouble", "info", reason, fix)
            return


def _paged(paging: Paging, source: str, codes: tuple[str, str], more: str = "") -> Finding:
    """`codes` are those for with and without a stall."""
    read = f"It read up to {size(paging.rate)}/s back from {source}"
    if paging.slowdown is not None:
        more += f" Its server took {paging.slowdown:.1f} times as long as usual meanwhile."
    if not paging.stalled:
        fix = "Keep its request and limit, or raise them if it is slow."
        return Finding(codes[1], "info", f"{read}, with little wait.{more}", fix)
    where = f"at a limit of {size(paging.limit)}" if paging.limit else "while under its limit"
    fix = APPLY if paging.limit else _NEIGHBOURS
    return Finding(codes[0], "warning", f"{read} {where}.{more}", fix)


def _killed(kills: KillsSeen) -> Finding:
    times = "once" if kills.count == 1 else f"{kills.count} times"
    cause = ""
    fix = "Apply the advice, which plans for more, and run advise again after the next burst."
    if kills.by_node:
        cause, fix = " when the node ran out of memory", _NEIGHBOURS
    elif kills.swap_unused:
        cause = " with swap to spare, as its memory could not swap"
    elif kills.ceiling:
        cause = f" under a ceiling of {size(kills.ceiling)}"
    reason = f"It was OOM-killed {times}{cause}. The true peak is unknown, and higher than seen."
    return Finding("oom_killed", "error", reason, fix)


def check_basis(usage: Usage, advice: Advice, node: Node, policy: Policy) -> Iterator[Finding]:
    if usage.observed < policy.window / 2 or not usage.settled:
        missed = "which may miss its busiest hours" if usage.settled else "all of it start-up"
        yield Finding(
            "too_little_history",
            "info",
            f"There is too little history: {duration(usage.observed)} of this revision "
            f"in a window of {duration(policy.window)}, {missed}.",
            "Treat the advice as a first estimate, and run advise again later.",
        )
    if usage.need_max is None and usage.peak is not None:
        yield Finding(
            "start_not_seen",
            "info",
            "The history lacks its mapped files and the most that it has needed since it started, "
            "so nothing is lowered.",
            "Upgrade the agent from 0.1.0, and scrape swaplens_container_demand_max_bytes.",
        )
    if (needed := max(advice.planned_peak_bytes, advice.request_bytes)) > node.memory:
        yield Finding(
            "demand_exceeds_node",
            "error",
            f"It may need {size(needed)}, and the node has {size(node.memory)}.",
            "Use a larger node, or split the work.",
        )
