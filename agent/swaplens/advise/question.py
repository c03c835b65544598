"""What the user asks of `advise`: one field for each flag."""

from pathlib import Path

from swaplens.advise.history.access import PrometheusAccess
from swaplens.advise.sizing.ledger import Packing
from swaplens.advise.sizing.policy import Profile
from swaplens.advise.spec import WorkloadKey


class Question(PrometheusAccess, frozen=True, kw_only=True):
    filename: tuple[str, ...]
    cluster: bool
    kubeconfig: Path | None
    context: str | None
    namespace: str | None
    workload: str | None
    node_memory: int | None
    node_swap: int | None
    reserve: int | None
    replicas_per_node: int | None
    startup_peak: int | None
    prometheus: str | None
    cluster_label: str | None
    window: int
    until: float | None
    startup_time: int
    profile: Profile
    output: str

    @property
    def packing(self) -> Packing | None:
        if (self.reserve, self.replicas_per_node, self.startup_peak) == (None, None, None):
            return None
        return Packing(self.reserve or 0, self.replicas_per_node or 1, self.startup_peak)

    def selects(self, key: WorkloadKey) -> bool:
        names = ("", key.name.lower(), f"{key.kind}/{key.name}".lower())
        return (self.workload or "").lower() in names and self.namespace in (None, key.namespace)
