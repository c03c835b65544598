"""One incident on one screen. The fix comes last, so that it never scrolls away."""

from collections.abc import Iterator

from rich.text import Text

from swaplens.client.why.answer import Findings
from swaplens.client.why.ranking import FATAL, Sighting
from swaplens.model.incidents.schema import Cause, Culprit, MemoryIncident, VramHolder
from swaplens.text import duration, size
from swaplens.views.chart import course_lines
from swaplens.views.incident import fact_lines, kill_facts
from swaplens.views.terminal import BAD, FAINT, Page, outside, paragraph
from swaplens.views.why.clock import from_to, moment, time_of_day

_MOST_NAMED = 3
_HEADLINES: dict[Cause, str] = {
    "oom_kill": "OOM kill in {}",
    "eviction": "Eviction of {}",
    "swap_thrash": "Swap thrashing in {}",
    "file_thrash": "File thrashing in {}",
    "node_pressure": "The node's lack of memory hurt {}",
    "throttled": "Memory throttling in {}",
    "cuda_oom": "GPU out of memory in {}",
    "shm_full": "A full memory volume in {}",
}


def story_lines(sighting: Sighting, findings: Findings, page: Page) -> Iterator[Text]:
    incident = sighting.incident
    yield from paragraph(outside(_HEADLINES[incident.cause].format(incident.subject), BAD), page)
    node = incident.node or sighting.account.node
    yield from paragraph(outside(_when(sighting) + (f", on {node}" if node else "")), page)
    facts = {"Cause": incident.summary}
    if kill := incident.as_kill():
        of_kill = kill_facts(kill)
        facts = {"Cause": of_kill["Boundary"].partition(": ")[2]}
        facts |= {"Swap": of_kill["Swap"].partition(": ")[2]}
        facts |= {label: of_kill[label] for label in ("Victim", "Memory", "GPU")}
    yield from fact_lines(facts, page)
    for number, culprit in enumerate(_culprits(incident)):
        yield from fact_lines({"" if number else "Culprit": culprit}, page)
    facts = {"Harm": _harm(incident), "Pod": _settings(incident), "Largest": _processes(incident)}
    yield from fact_lines(facts | {"Cost": _cost(sighting, findings)}, page)
    start = incident.time.timestamp() if incident.time else None
    label = "{:+.0f} s".format if start is None else lambda seconds: time_of_day(start + seconds)
    yield from list(course_lines(incident, page, label)) or [
        Text("No chart: no agent had sampled it.", FAINT)
    ]


def fix_lines(sighting: Sighting, findings: Findings, page: Page) -> Iterator[Text]:
    """No command is wrapped and the rest are comments, so that they can be pasted together."""
    incident, steps = sighting.incident, findings.fixes.get(sighting, ())
    # The steps know the limit as it is now, and the advice only as it was.
    is_restated = steps and incident.suggested_limit_bytes and not incident.volume
    advice = "It needs a higher memory limit." if is_restated else incident.advice
    yield from fact_lines({"Fix": advice}, page, "bold")
    for step in steps:
        for line in paragraph(outside(step.says), page._replace(width=page.width - 2)):
            yield Text(f"# {line.plain}", FAINT)
        if step.command:
            yield outside(step.command, "green")


def _when(sighting: Sighting) -> str:
    incident, period, now = sighting.incident, sighting.period, sighting.account.now
    if incident.time is None:
        return "at an unknown time"
    lasted = duration(period.end - period.start)
    if incident.is_open:
        if sighting.account.witnessed == "agent_log":
            return f"since {moment(period.start)}, with no end in this log"
        return f"since {moment(period.start)} ({lasted}), and still going on"
    if incident.cause in FATAL or period.start == period.end:
        return f"at {moment(period.start)}, {duration(max(now - period.start, 0))} ago"
    until = {"unwatched": ", when the agent stopped", "container_ended": ", when it ended"}
    return f"{from_to(period)} ({lasted}){until.get(incident.ending or '', '')}"


def _culprits(incident: MemoryIncident) -> list[str]:
    if incident.cuda:
        holders = sorted(incident.cuda.holders, key=lambda holder: -holder.memory_bytes)
        named = list(map(_holder, holders)) or ["Who held the VRAM is not known."]
    else:
        named = [_culprit(each, incident) for each in incident.culprits]
    if not named:
        return ["No pod or service stands out."] * incident.culprits_sought
    more = len(named) - _MOST_NAMED
    return named[:_MOST_NAMED] + [f"and {more} more"] * (more > 0)


def _culprit(culprit: Culprit, incident: MemoryIncident) -> str:
    is_itself = culprit.pod and (culprit.namespace, culprit.pod) == (
        incident.namespace,
        incident.pod,
    )
    text = f"{culprit.subject}{' itself' if is_itself else ''} used {size(culprit.usage_bytes)}"
    if culprit.over_request_bytes and culprit.request_bytes:
        text += f", {size(culprit.over_request_bytes)} over its request"
    elif culprit.pod and culprit.request_bytes == 0:
        text += " with no request"
    if culprit.grew_bytes and culprit.grew_seconds:
        verb = "started and took" if culprit.is_new else "grew by"
        text += f"; it {verb} {size(culprit.grew_bytes)} in {duration(culprit.grew_seconds)}"
    return text


def _holder(holder: VramHolder) -> str:
    who = "/".join(filter(None, (holder.namespace, holder.pod, holder.container)))
    return f"{who or 'no known pod'} held {size(holder.memory_bytes)} of {holder.gpu_uuid}"


def _harm(incident: MemoryIncident) -> str:
    reads = {
        "back from swap": incident.swap_read_bytes,
        "again from files": incident.file_read_bytes,
    }
    parts = [
        f"{size(count)} read {where}" for where, count in reads.items() if count and count >> 20
    ]
    if (stall := max(incident.stall_seconds or 0, incident.io_stall_seconds or 0)) >= 1:
        parts.append(f"stalled for {duration(stall)}")
    return ", ".join(parts)


def _settings(incident: MemoryIncident) -> str:
    owner = f"{incident.workload_kind} {incident.workload}"
    parts = [owner if incident.workload and incident.workload_kind != "Pod" else "", incident.qos]
    parts.append((incident.request_bytes and f"request {size(incident.request_bytes)}") or "")
    if isinstance(limit := incident.limit_bytes, int) and not incident.kill:
        parts.append(f"limit {size(limit)}")
    return ", ".join(filter(None, parts))


def _processes(incident: MemoryIncident) -> str:
    if incident.kill and incident.kill.victim and len(incident.processes) < 2:
        return ""
    return "; ".join(
        f"{each.name} (PID {each.pid}) {size(each.ram_bytes)}"
        + (f" + {size(each.swap_bytes)} swap" if each.swap_bytes else "")
        for each in incident.processes[:2]
    )


def _cost(sighting: Sighting, findings: Findings) -> str:
    if not (sighting.incident.pod and sighting.incident.time):
        return ""
    if sighting not in findings.costs:
        return f"Not known: {findings.cost_problem or 'latency needs a Prometheus (--prometheus)'}."
    if (cost := findings.costs[sighting]) is None:
        return "Prometheus has no inference server's figures for it then."
    from swaplens.views.why.cost import cost_text  # Here, as it loads the HTTP client.

    return cost_text(cost, sighting.incident)
