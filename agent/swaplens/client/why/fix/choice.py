"""Which lever an incident calls for."""

from collections.abc import Sequence

from swaplens.client.why.fix.limit import LimitMender
from swaplens.client.why.fix.request import RequestMender
from swaplens.client.why.fix.standing import StandingSource
from swaplens.client.why.fix.step import FixStep
from swaplens.client.why.ranking import Sighting


def steps_for(
    sighting: Sighting, standing: StandingSource, kubectl: Sequence[str]
) -> list[FixStep]:
    """Where the node ran short, no limit of the victim would have helped."""
    incident = sighting.incident
    is_nodes_kill = incident.kill and incident.kill.boundary in ("node", "allocatable")
    if is_nodes_kill or incident.cause in ("eviction", "node_pressure"):
        return RequestMender(sighting, standing, kubectl).steps()
    return LimitMender(sighting, standing, kubectl).steps()
