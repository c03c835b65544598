"""Asks an agent for the incidents that matter, and for no more than this machine can hold."""

import math
import threading
import time

from msgspec.structs import replace

from swaplens.api.schema.incidents import IncidentPage, IncidentQuery
from swaplens.client.agent_api import AgentPages
from swaplens.client.why.window import Period, Window

_EACH_NODE, _SHARED = 5, 2000  # Whole incidents. The second is all that one agent keeps.
_BRIEF_PER_WHOLE = 10
_SKEW_SECONDS = 60


class Allowance:
    """How many incidents the nodes of a cluster may send: a few each, and more while any last."""

    def __init__(self, *, is_brief: bool) -> None:
        scale = _BRIEF_PER_WHOLE if is_brief else 1
        self.each, self._shared = _EACH_NODE * scale, _SHARED * scale
        self._lock = threading.Lock()

    def take(self, wanted: int) -> int:
        with self._lock:
            taken = min(wanted, self._shared)
            self._shared -= taken
        return taken


def ask_for_page(
    agent: AgentPages, query: IncidentQuery, window: Window, allowance: Allowance | None
) -> IncidentPage:
    def ask(period: Period, limit: int | None) -> IncidentPage:
        since, until = (None if math.isinf(edge) else round(edge) for edge in period)
        return agent.incident_page(replace(query, since=since, until=until, limit=limit))

    period, limit = _widened(window.period(time.time())), allowance.each if allowance else None
    page = ask(period, limit)
    meant = window.period(page.time.timestamp())  # By the agent's clock, which may be far off.
    if meant.start < period.start or meant.end > period.end:
        page = ask(period := _widened(meant), limit)
    if allowance and (more := allowance.take(page.left_out.over_limit)):
        page = ask(period, allowance.each + more)
    return page


def _widened(period: Period) -> Period:
    return Period(period.start - _SKEW_SECONDS, period.end + _SKEW_SECONDS)
