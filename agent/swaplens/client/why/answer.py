"""The whole answer of `why`, from the accounts of its sources."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from swaplens.client.selection import closest_name
from swaplens.client.why.accounts import Account, Inquiry
from swaplens.client.why.ranking import Sighting, Trouble, most_telling, sightings, worst_first
from swaplens.errors import SwaplensError

if TYPE_CHECKING:
    from swaplens.advise.history.prometheus import Prometheus
    from swaplens.client.why.cost import Cost
    from swaplens.client.why.fix.step import FixStep
    from swaplens.kube.client import KubeClient

MOST_DETAILED = 20  # Each fix and each cost takes a few requests.


@dataclass
class Findings:
    inquiry: Inquiry
    source: str
    accounts: Sequence[Account]
    is_complete: bool = True
    fixes: dict[Sighting, Sequence["FixStep"]] = field(default_factory=dict)
    costs: dict[Sighting, "Cost | None"] = field(default_factory=dict)
    cost_problem: str = ""

    def __post_init__(self) -> None:
        self.found = sightings(self.accounts)
        self.troubles: list[Trouble] = worst_first(self.found)
        self.explained: Sighting | None = None
        is_single = len(self.troubles) == 1 and self.inquiry.needs_details
        if self.found and (self.inquiry.name or (is_single and self.inquiry.window.at is not None)):
            at = self.inquiry.window.at
            self.explained = most_telling(self.found, is_about_a_moment=at is not None)

    def detailed(self, *, lists_each: bool) -> list[Sighting]:
        """The incidents whose fix and cost are worth looking up."""
        first = [self.explained] if self.explained else [each.last for each in self.troubles]
        rest = reversed(self.found) if lists_each else ()
        return list(dict.fromkeys((*first, *rest)))[:MOST_DETAILED]

    def check_name(self) -> None:
        """A name that no source knows must not read as a pod that is well."""
        name, accounts = self.inquiry.name, self.accounts
        if not name or not self.is_complete or any(each.knows_name for each in accounts):
            return
        if any(each.witnessed in ("agent_log", "kernel_log") or each.caveat for each in accounts):
            return  # These cannot list their pods.
        close = closest_name(name, {other for each in accounts for other in each.other_names})
        hint = f"did you mean {close}?" if close else "it may be on another node, or long gone"
        raise SwaplensError(f"no incident and no pod is named {name} on {self.source}; {hint}")

    def add_fixes(
        self, wanted: Sequence[Sighting], client: "KubeClient | None", kubectl: Sequence[str]
    ) -> None:
        from swaplens.client.why.fix.choice import steps_for
        from swaplens.client.why.fix.standing import AgentStanding, ClusterStanding, StandingSource

        for each in wanted:
            standing: StandingSource = AgentStanding(each.account)
            if client:
                standing = ClusterStanding(client, standing)
            self.fixes[each] = steps_for(each, standing, kubectl)

    def add_costs(
        self, wanted: Sequence[Sighting], server: "Prometheus", matchers: Sequence[str]
    ) -> None:
        """A Prometheus that fails costs the answer only these figures."""
        from swaplens.client.why.scrapes import measure_cost

        try:
            for each in wanted:
                self.costs[each] = measure_cost(server, matchers, each)
        except SwaplensError as error:
            self.cost_problem = str(error)
