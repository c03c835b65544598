"""vm.swappiness. At 0, reclaim at a cgroup's limit never swaps, so no entitlement can be used."""

from msgspec import Struct

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.kernel.node import NodeFiles
from swaplens.kernel.parsers import parse_count
from swaplens.model.series import single


class Swappiness(Struct, frozen=True):
    value: int | None = None


class SwappinessCollector(Collector[Swappiness]):
    metrics = (
        single(
            "swaplens_node_swappiness",
            lambda record: record.value,
            "vm.swappiness. At 0, a container at its limit is killed instead of swapped.",
        ),
    )

    def __init__(self, health: Health, files: NodeFiles) -> None:
        super().__init__(health)
        self._files = files

    def collect(self, step: Step, records: Records) -> Swappiness:
        if not step.is_full:
            return records.of(Swappiness)
        # "60\n". Documentation/admin-guide/sysctl/vm.rst
        return Swappiness(self._files.parse("proc/sys/vm/swappiness", parse_count))
