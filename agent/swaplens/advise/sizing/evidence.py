"""The findings that history gives: about today's sizing, and about the history itself."""

from collections.abc import Iterator

from swaplens.advise.finding import Finding
from swaplens.advise.history.usage import KillsSeen, Usage
from swaplens.advise.sizing.advice import Advice, Policy
from swaplens.advise.spec import Node
from swaplens.model.thresholds import HIGH_SWAP_RATIO
from swaplens.text import duration, size

APPLY = "Apply the advised request and limit."

NO_HISTORY = Finding(
    "no_history",
    "info",
    "Prometheus has no samples of this container in the window, so there is no advice.",
    "Check --namespace and --window. If it dies as it starts, add --cluster or -f.",
)


def check_usage(usage: Usage, limit: int | None, earned: int) -> Iterator[Finding]:
    if usage.kills.count:
        yield _killed(usage.kills)
    if not limit:
        return
    burst = (usage.peak or 0) - limit
    if usage.p95 is not None and usage.p95 > limit:
        reason = f"Steady demand of {size(usage.p95)} is over the limit of {size(limit)}."
        yield Finding("demand_over_limit", "warning", reason, APPLY)
    elif burst > earned * HIGH_SWAP_RATIO and not usage.kills.count:
        reason = (
            f"The peak is {size(burst)} over the limit, "
            f"which is more than half of the entitlement of {size(earned)}."
        )
        yield Finding("burst_over_entitlement", "warning", reason, APPLY)


def _killed(kills: KillsSeen) -> Finding:
    times = "once" if kills.count == 1 else f"{kills.count} times"
    cause = ""
    fix = "Plan for 50% more, as the advice does, and run advise again after the next burst."
    if kills.by_node:
        cause = " when the node ran out of memory"
        fix = "Apply the advice, and size the other pods of that node too."
    elif kills.swap_unused:
        cause = " with swap to spare, as its memory could not swap"
    elif kills.ceiling:
        cause = f" under a ceiling of {size(kills.ceiling)}"
    reason = f"It was OOM-killed {times}{cause}. The true peak is unknown, and higher than seen."
    return Finding("oom_killed", "error", reason, fix)


def check_basis(
    usage: Usage, advice: Advice, limit: int | None, node: Node, policy: Policy
) -> Iterator[Finding]:
    if usage.observed < policy.window / 2:
        yield Finding(
            "too_little_history",
            "info",
            f"There is too little history: {duration(usage.observed)} of this revision "
            f"in a window of {duration(policy.window)}, which may miss its busiest hours.",
            "Treat the advice as a first estimate, and run advise again later.",
        )
    lowered = limit is None or advice.limit_bytes < limit
    if lowered and usage.startup_peak is None and policy.startup_peak is None:
        yield Finding(
            "start_not_seen",
            "info",
            "No start of this revision is in the window, so its start-up peak is unknown.",
            "Before lowering the limit, use a --window that has a start, or give --startup-peak.",
        )
    if advice.planned_peak_bytes > node.memory or advice.request_bytes > node.memory:
        needed = max(advice.planned_peak_bytes, advice.request_bytes)
        yield Finding(
            "demand_exceeds_node",
            "error",
            f"It may need {size(needed)}, and the node has {size(node.memory)}.",
            "Use a larger node, or split the work.",
        )
