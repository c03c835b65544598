"""What one source tells of the incidents asked about, and what it cannot know."""

import time
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from swaplens.api.incident_query import blames, brief
from swaplens.api.incidents import incident_page
from swaplens.api.schema.incidents import IncidentPage, IncidentQuery
from swaplens.api.schema.top import Top, TopRow
from swaplens.api.top import top_of
from swaplens.client.agent_api import AgentPages, OlderAgentError
from swaplens.client.incident_log import LoggedIncidents
from swaplens.client.selection import (
    counted_kills,
    incidents_named,
    oldest_first,
    pods_named,
    pods_of_workload,
    rows_of,
)
from swaplens.client.why.fetching import Allowance, ask_for_page
from swaplens.client.why.window import Period, Window, period_of
from swaplens.collector import Published
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.incidents.schema import Cause, Culprit, MemoryIncident, clock_time, from_kill

_SHORTEST_GAP_SECONDS = 15  # The agent notes that it watches once in a full pass.
_LAG_SECONDS = 60  # An agent whose clock is this far behind is asked whether it is stuck.

# Only `agent` and `capture` have watched for every cause.
Witnessed = Literal["agent", "capture", "older_agent", "one_look", "agent_log", "kernel_log"]


class Inquiry(NamedTuple):
    name: str | None = None
    namespace: str | None = None
    window: Window = Window()
    needs_details: bool = True  # False for a cluster's ranking, which shows no chart and no fix.


class Account(Struct, frozen=True, kw_only=True):
    witnessed: Witnessed
    node: str | None
    now: float
    asked: Period
    incidents: Sequence[MemoryIncident]  # Oldest first, as are the next two.
    at_other_times: Sequence[MemoryIncident] = ()  # The nearest at least, in brief.
    timeless_kills: int = 0  # Left out, as a time was asked about.
    over_limit: int = 0  # Left out, as the whole cluster has too many.
    blaming: Sequence[MemoryIncident] = ()  # Those of others, which name it as a culprit.
    named_pods: Sequence[Pod] = ()
    other_names: Sequence[str] = ()  # Of the pods that a mistyped name may mean.
    pods: Sequence[Pod] = ()  # With `top`, those that a fix may change, as they are now.
    top: Top | None = None
    watched: Sequence[Period] = ()
    dropped_until: float | None = None
    sources_down: Sequence[str] = ()
    undetailed_kills: int = 0  # Counted by the metrics, with no incident kept.
    unseen: Sequence[Cause] = ()  # What this agent has no means to see.
    rows: Sequence[TopRow] = ()  # The named pods as they are now, where no incident is open.
    is_stuck: bool = False
    caveat: str = ""

    @property
    def knows_name(self) -> bool:
        known = self.incidents, self.at_other_times, self.blaming, self.named_pods
        return any(known) or bool(self.undetailed_kills or self.timeless_kills)


def ask_agent(agent: AgentPages, inquiry: Inquiry, allowance: Allowance | None = None) -> Account:
    query = IncidentQuery(inquiry.namespace, inquiry.name, brief=not inquiry.needs_details)
    witnessed: Witnessed
    try:
        page = ask_for_page(agent, query, inquiry.window, allowance)
        witnessed = "capture" if page.is_capture else "agent"
    except OlderAgentError:
        kills = tuple(map(from_kill, agent.incidents()))
        page, witnessed = IncidentPage(clock_time(time.time()), incidents=kills), "older_agent"

    def look() -> tuple[Sequence[Pod], Top | None]:
        """Most nodes never had what is named, and are spared the largest page."""
        pods, name = agent.pods(), inquiry.name
        is_here = not name or pods_named(pods, name) or pods_of_workload(pods, name)
        may_be_unit = not inquiry.namespace
        return pods, agent.top() if is_here or page.incidents or may_be_unit else None

    return _account(page, witnessed, inquiry, look)


def read_published(published: Published, inquiry: Inquiry, *, is_capture: bool) -> Account:
    page, snapshot = incident_page(published, None, is_capture=is_capture), published.snapshot
    witnessed: Witnessed = "capture" if is_capture else "one_look"
    return _account(page, witnessed, inquiry, lambda: (snapshot.pods, top_of(snapshot, None)))


def read_logged(logged: LoggedIncidents, inquiry: Inquiry) -> Account:
    page = IncidentPage(clock_time(time.time()), incidents=tuple(logged.incidents))
    witnessed: Witnessed = "kernel_log" if logged.is_kernel_log else "agent_log"
    return replace(_account(page, witnessed, inquiry, lambda: ((), None)), caveat=logged.caveat)


def _account(
    page: IncidentPage,
    witnessed: Witnessed,
    inquiry: Inquiry,
    look: Callable[[], tuple[Sequence[Pod], Top | None]],
) -> Account:
    name, namespace, now = inquiry.name, inquiry.namespace, page.time.timestamp()
    pods: Sequence[Pod] = ()
    top, caveat = None, ""
    if inquiry.needs_details or (witnessed == "agent" and now < time.time() - _LAG_SECONDS):
        try:
            pods, top = look()
        except SwaplensError as error:  # An agent that is stuck still serves its incidents.
            caveat = str(error)
    every, asked = oldest_first(page.incidents), inquiry.window.period(now)
    own = [each for each in every if namespace in (None, each.namespace)]
    near = [pod for pod in pods if namespace in (None, pod.namespace)]
    named_pods, blaming = [], []
    names = {pod.name for pod in near} | {each.pod for each in own if each.pod}
    if name:
        own = incidents_named(own, name, near)
        named_pods = pods_named(near, name) or pods_of_workload(near, name)
        blaming = [each for each in every if blames(each, name, namespace)]

    def is_asked(incident: MemoryIncident) -> bool:
        return asked.overlaps(period_of(incident, now))

    found = [each if inquiry.needs_details else brief(each) for each in own if is_asked(each)]
    counted = counted_kills(top, name, namespace, named_pods) if top else 0
    detailed = sum(each.cause == "oom_kill" for each in own) + page.left_out.kills
    others = [brief(each) for each in own if not is_asked(each)]
    involved = _involved(pods, found)
    is_unexplained = asked.overlaps(Period(now, now)) and not any(each.is_open for each in own)
    return Account(
        witnessed=witnessed,
        node=page.node,
        now=now,
        asked=asked,
        incidents=found,
        at_other_times=others,
        timeless_kills=sum(not each.time for each in others) + page.left_out.timeless_kills,
        over_limit=page.left_out.over_limit,
        blaming=[brief(each) for each in blaming if is_asked(each) and each not in own],
        named_pods=named_pods,
        other_names=sorted(names) if name else (),
        pods=involved,
        top=replace(top, containers=tuple(rows_of(top, involved))) if top and found else None,
        watched=[Period(span.start.timestamp(), span.end.timestamp()) for span in page.watched],
        dropped_until=page.dropped_until.timestamp() if page.dropped_until else None,
        sources_down=page.sources_down,
        undetailed_kills=max(counted - detailed, 0),
        unseen=page.unseen,
        rows=rows_of(top, named_pods) if top and is_unexplained else (),
        is_stuck=bool(caveat),
        caveat=caveat,
    )


def _involved(pods: Sequence[Pod], incidents: Sequence[MemoryIncident]) -> list[Pod]:
    """The victims, the culprits, and the other pods of their workloads."""
    parties: list[MemoryIncident | Culprit] = [*incidents]
    parties += (culprit for each in incidents for culprit in each.culprits)
    names = {(each.namespace, name) for each in parties for name in (each.pod, each.workload)}
    return [p for p in pods if {(p.namespace, p.name), (p.namespace, p.workload)} & names]


def unwatched(account: Account) -> list[Period]:
    """The parts of the time asked about in which no agent watched.

    With no time asked for, that begins with the agent's first record.
    """
    starts = [span.start for span in account.watched] or [account.now]
    start = starts[0] if account.asked == Period() else account.asked.start
    end, gaps = min(account.asked.end, account.now), []
    for span in (*account.watched, Period(end, end)):
        if min(span.start, end) - start > _SHORTEST_GAP_SECONDS:
            gaps.append(Period(start, min(span.start, end)))
        start = max(start, span.end)
    return gaps
