"""What the agents of a cluster said, together with what is missing from it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from swaplens.text import some_of

Answer = TypeVar("Answer")

GapCause = Literal["forbidden", "no_agent", "agent_down", "timeout", "older_agent", "error"]


class Gap(Struct, frozen=True):
    """Why an answer is partial. It is part of the JSON output, so its names are promises."""

    node: str | None  # None where it is unknown which nodes are missing.
    cause: GapCause
    message: str


UNFIT = "no agent can run there (Windows, or a virtual node)"


@dataclass(frozen=True)
class Answers(Generic[Answer]):
    by_node: Mapping[str, Answer]
    gaps: Sequence[Gap] = ()
    unfit: Sequence[str] = ()  # Nodes that can have no agent, and so are no gap.

    @property
    def is_complete(self) -> bool:
        return not self.gaps

    def doubting(self, is_stuck: Callable[[Answer], bool], what: str) -> "Answers[Answer]":
        """An agent that is stuck gives the `what` that it has, and counts as a gap too."""
        stuck = (node for node, answer in self.by_node.items() if is_stuck(answer))
        gaps = (Gap(node, "agent_down", f"its agent may lack the latest {what}") for node in stuck)
        return replace(self, gaps=[*self.gaps, *gaps])

    def needing(self, nodes: Sequence[str]) -> "Answers[Answer]":
        """An unfit node is a gap after all where what is asked about runs on it."""
        gaps = (Gap(node, "no_agent", UNFIT) for node in self.unfit if node in nodes)
        rest = [node for node in self.unfit if node not in nodes]
        return Answers(self.by_node, [*self.gaps, *gaps], rest)

    @property
    def coverage(self) -> str:
        """Such as "498 of 500 nodes"."""
        count = len(self.by_node)
        asked = len({*self.by_node, *(gap.node for gap in self.gaps if gap.node)})
        if asked == count == 1:
            return f"the node {next(iter(self.by_node))}"
        return f"{count:,} of {asked:,} nodes" if asked > count else f"{count:,} nodes"


def described(gaps: Iterable[Gap]) -> list[str]:
    """One line for all the nodes that are missing for the same reason."""
    nodes: defaultdict[str, list[str]] = defaultdict(list)
    for gap in gaps:
        nodes[gap.message] += [gap.node] if gap.node else []
    return [f"{some_of(names)}: {said}" if names else said for said, names in nodes.items()]
