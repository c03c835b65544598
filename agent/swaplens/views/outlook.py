"""The lines of `top` on who takes the node's memory, and who would go first for it."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from swaplens.api.schema.top import Top, TopNode, share
from swaplens.model.incidents.schema import Culprit
from swaplens.model.thresholds import EVICTION_HEADROOM_RATIO
from swaplens.text import duration, size
from swaplens.views.names import fitted
from swaplens.views.terminal import BAD, Page, short_size

_MOST_CULPRITS = 2
_MOST_NAMES = 3
_LEAST_ROOM = 20

Name = tuple[str | None, str | None, str | None]  # Namespace, pod and container.


def outlook_lines(top: Top, page: Page) -> Iterator[Text]:
    """No countdown: swapping can hold a node just above the threshold for any time."""
    yield from (_culprit(culprit, page) for culprit in top.culprits[:_MOST_CULPRITS])
    if top.node.eviction_threshold_bytes == 0:
        yield _labelled("Kubelet").append("has no hard threshold for memory")
    elif top.evicted_next or top.node.eviction_headroom_bytes is not None:
        names = [(each.namespace, each.pod, None) for each in top.evicted_next]
        yield _in_order(_labelled("Kubelet") + _distance(top.node), "evict", names, page)
    if names_killed := [(each.namespace, each.pod, each.container) for each in top.killed_next]:
        yield _in_order(_labelled("Kernel"), "kill", names_killed, page)


def _labelled(label: str) -> Text:
    return Text.assemble((label.ljust(9), "bold"))


def _distance(node: TopNode) -> Text:
    if (headroom := node.eviction_headroom_bytes) is None:
        return Text()
    is_near = (share(headroom, node.memory_total_bytes) or 0) < EVICTION_HEADROOM_RATIO
    words = f"{short_size(abs(headroom))} {'past' if headroom < 0 else 'from'} its threshold"
    return Text.assemble((words, BAD if is_near else ""), "; ")


def _in_order(line: Text, verb: str, names: Sequence[Name], page: Page) -> Text:
    """The first name always, and the next ones as far as they fit whole."""
    if not names:
        return line.append(f"no pod to {verb} is known")
    line.append(f"would {verb} ")
    line.append_text(fitted(names[0], _room(page, line.cell_len)))
    for name in names[1:_MOST_NAMES]:
        longer = line + ", then " + fitted(name, None)
        if longer.cell_len > page.width:
            break
        line = longer
    return line


def _room(page: Page, taken: int) -> int | None:
    return max(page.width - taken, _LEAST_ROOM) if page.may_cut else None


def _culprit(culprit: Culprit, page: Page) -> Text:
    facts = f" holds {size(culprit.usage_bytes)}"
    if culprit.grew_bytes and culprit.grew_seconds:
        facts = f" grew {short_size(culprit.grew_bytes)} in {duration(culprit.grew_seconds)}"
    if (over := culprit.over_request_bytes or 0) > 0:
        facts += f", {short_size(over)} over its request"
    line, name = _labelled("Culprit"), (culprit.namespace, culprit.pod or culprit.unit, None)
    return line + fitted(name, _room(page, line.cell_len + len(facts)), BAD) + facts
