"""The checks of many nodes, with equal results as one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import get_args

from msgspec import Struct

from swaplens.doctor.facts import Check, Verdict


class SharedCheck(Struct, frozen=True):
    check: str
    status: Verdict
    message: str
    fix: str | None
    nodes: tuple[str, ...]  # Empty for a check of the whole cluster.


def grouped(by_node: Mapping[str, Sequence[Check]], *of_cluster: Check) -> list[SharedCheck]:
    """In the order of the checks; within one, the gravest and then the commonest first."""
    nodes: defaultdict[Check, list[str]] = defaultdict(list)
    for node, checks in by_node.items():
        for check in checks:
            nodes[check].append(node)
    nodes.update({check: [] for check in of_cluster})
    names = list(dict.fromkeys(check.check for check in nodes))
    shared = [SharedCheck(c.check, c.status, c.message, c.fix, tuple(n)) for c, n in nodes.items()]
    gravity = get_args(Verdict).index
    return sorted(shared, key=lambda s: (names.index(s.check), -gravity(s.status), -len(s.nodes)))
