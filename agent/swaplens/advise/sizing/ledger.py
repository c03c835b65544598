"""Whether a node holds a workload's replicas during a rollout."""

from msgspec import Struct

from swaplens.advise.finding import Finding
from swaplens.advise.spec import Node, Workload
from swaplens.text import size


class Packing(Struct, frozen=True):
    reserve: int = 0
    replicas: int = 1
    startup_peak: int | None = None


class NodeLedger(Struct, frozen=True):
    node_bytes: int
    reserve_bytes: int
    replicas: int
    replica_bytes: int
    steady_bytes: int
    surge_bytes: int
    total_bytes: int
    over_bytes: int

    def sentence(self) -> str:
        steady = (
            f"{size(self.reserve_bytes)} reserved + {self.replicas} x {size(self.replica_bytes)}"
            f" = {size(self.steady_bytes)} of {size(self.node_bytes)}"
        )
        surge = f"a replacement at {size(self.surge_bytes)} makes {size(self.total_bytes)}"
        verdict = f"{size(self.over_bytes)} over" if self.over_bytes else "it fits"
        return f"{steady}; {surge if self.surge_bytes else 'no surge'}: {verdict}."


def ledger(workload: Workload, node: Node, packing: Packing) -> NodeLedger:
    replica, limit = workload.memory.request or 0, workload.memory.limit or 0
    steady = packing.reserve + packing.replicas * replica
    surge = (packing.startup_peak or limit) if workload.surges else 0
    return NodeLedger(
        node_bytes=node.memory,
        reserve_bytes=packing.reserve,
        replicas=packing.replicas,
        replica_bytes=replica,
        steady_bytes=steady,
        surge_bytes=surge,
        total_bytes=steady + surge,
        over_bytes=max(0, steady + surge - node.memory),
    )


def check_ledger(entry: NodeLedger) -> list[Finding]:
    if entry.steady_bytes > entry.node_bytes:
        fix = "Run fewer replicas on a node, or use a larger one."
        return [Finding("node_overcommitted", "error", entry.sentence(), fix)]
    if entry.over_bytes:
        fix = "Roll out with maxSurge: 0, run fewer replicas on a node, or keep a spare node."
        return [Finding("rollout_does_not_fit", "error", entry.sentence(), fix)]
    return []
