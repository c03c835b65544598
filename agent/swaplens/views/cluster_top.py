"""`top` over a cluster: what is missing, the worst nodes, and all containers in one ranking."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import structs
from rich.text import Text

from swaplens.api.schema.top import FORMAT, Top, TopRow, share
from swaplens.api.top import arranged
from swaplens.client.cluster.answers import Answers
from swaplens.model.thresholds import STALL_RATIO, THRASH_BYTES_PER_SECOND
from swaplens.text import counted, some_of, timestamp
from swaplens.views.cluster import gap_lines, show_parts
from swaplens.views.containers import container_lines
from swaplens.views.names import fitted
from swaplens.views.node import node_lines
from swaplens.views.processes import process_lines
from swaplens.views.terminal import BAD, FAINT, WARY, Column, Page, outside, short_size, table
from swaplens.views.top import ScrolledView

_MOST_NODES, _MOST_GAPS = 5, 4
_NODE_SHARE = 6  # A node's name takes at most a sixth of the width.


class _Ranking(NamedTuple):
    answers: Answers[Top]
    order: str
    merged: Top  # Only its time, GPUs and containers speak for the cluster.
    nodes: Mapping[int, str]  # By the identity of a row.


def _ranked(answers: Answers[Top], order: str, namespace: str | None) -> _Ranking:
    tops = answers.by_node.values()
    merged = structs.replace(
        max(tops, key=lambda top: top.time),
        gpus=next((top.gpus for top in tops if top.gpus), ()),
        containers=tuple(row for top in tops for row in top.containers),
    )
    nodes = {id(row): node for node, top in answers.by_node.items() for row in top.containers}
    return _Ranking(answers, order, arranged(merged, order, namespace), nodes)


def show_cluster_json(answers: Answers[Top], order: str, namespace: str | None) -> None:
    ranking = _ranked(answers, order, namespace)

    def node_part(name: str, top: Top) -> dict[str, object]:
        whole = structs.asdict(structs.replace(top, node=structs.replace(top.node, name=name)))
        return {key: value for key, value in whole.items() if key not in ("format", "containers")}

    def row_part(row: TopRow) -> dict[str, object]:
        return {"node": ranking.nodes[id(row)], **msgspec.to_builtins(row)}

    parts = {
        "format": FORMAT,
        "nodes": (node_part(name, top) for name, top in answers.by_node.items()),
        "containers": map(row_part, ranking.merged.containers),
    }
    show_parts(parts, answers.gaps)


class ClusterTopView(ScrolledView[Answers[Top]]):
    _last: _Ranking | None = None

    def head(self, figures: Answers[Top], page: Page) -> list[Text]:
        tops, gaps = figures.by_node, gap_lines(figures.gaps, _MOST_GAPS)
        if len(tops) == 1 and figures.is_complete:
            return node_lines(next(iter(tops.values())), self.origin, page)
        times = [Text(timestamp(max(top.time for top in tops.values())))] if tops else []
        coverage = Text(figures.coverage, "bold" if figures.is_complete else BAD)
        title = Text("  ").join([coverage, *times, outside(self.origin, FAINT)])
        return [title, *gaps, *_troubles(tops), *_worst_nodes(tops, page)]

    def row_count(self, figures: Answers[Top]) -> int:
        return len(self._ranking(figures).merged.containers) if figures.by_node else 0

    def table(self, figures: Answers[Top], page: Page, shown: slice) -> list[Text]:
        if not self.row_count(figures):
            whose = f" of the namespace {self.namespace}" if self.namespace else ""
            whose += f" in a pod named {self.pod}" if self.pod else ""
            return [outside(f"No container{whose}, according to {figures.coverage}.")]
        ranking = self._ranking(figures)
        processes = process_lines(ranking.merged) if self.pod else []
        if len(figures.by_node) == 1 and figures.is_complete:
            return [*container_lines(ranking.merged, page, shown), *processes]
        room = page.width // _NODE_SHARE if page.may_cut else None
        rows = ranking.merged.containers[shown]
        nodes = Column("NODE", [_node_name(ranking.nodes[id(row)], room) for row in rows])
        width = nodes.width + 1
        lines = container_lines(ranking.merged, page._replace(width=page.width - width), shown)
        names = [Text(nodes.heading, "bold"), *nodes.cells]
        return [
            Text.assemble(name, " " * (width - name.cell_len), line)
            for name, line in zip(names, lines, strict=True)
        ] + processes

    def _ranking(self, answers: Answers[Top]) -> _Ranking:
        """Kept, so that scrolling sorts nothing."""
        if not (self._last and self._last.answers is answers and self._last.order == self.order):
            self._last = _ranked(answers, self.order, self.namespace)
        return self._last


def _node_name(name: str, room: int | None) -> Text:
    """Where room is short, the domain of ip-10-0-1-2.ec2.internal goes first."""
    is_tight = room is not None and len(name) > room and not name[:1].isdigit()
    return fitted((None, name.partition(".")[0] if is_tight else name, None), room, FAINT)


def _troubles(tops: Mapping[str, Top]) -> Iterator[Text]:
    nodes: defaultdict[str, list[str]] = defaultdict(list)
    for name, top in tops.items():
        for status in top.down:
            nodes[f"{status.name} is down"].append(name)
        if top.node.unnamed_pods:
            nodes["pods with no name are not shown"].append(name)
    for trouble, names in nodes.items():
        yield outside(f"{trouble} on {some_of(names)} (see `doctor`)", WARY)


def _worst_nodes(tops: Mapping[str, Top], page: Page) -> list[Text]:
    def badness(name: str) -> tuple[float, float]:
        node = tops[name].node
        free = share(node.memory_available_bytes, node.memory_total_bytes)
        stall = node.stall_ratio or 0
        return -stall * (stall > STALL_RATIO), 1 if free is None else free

    names = sorted(tops, key=badness)[:_MOST_NODES]
    nodes, room = [tops[name].node for name in names], page.width // 2 if page.may_cut else None
    heading = "NODE" if len(names) == len(tops) else f"WORST {counted(len(names), 'node').upper()}"
    ram = [_used(node.memory_total_bytes, node.memory_available_bytes) for node in nodes]
    swap = [_used(node.swap_total_bytes, node.swap_free_bytes) for node in nodes]
    columns = [
        Column(heading, [fitted((None, name, None), room) for name in names]),
        Column("RAM", ram, True),
        Column("SWAP", swap, True),
        Column("THRASH", [_rate(node.thrash_bytes_per_second) for node in nodes], True),
        Column("STALL", [_ratio(node.stall_ratio) for node in nodes], True),
        Column("KILLS", [Text(str(n.oom_kills), WARY if n.oom_kills else "") for n in nodes], True),
    ]
    return table(columns, 1) if names else []


def _used(total: int | None, free: int | None) -> Text:
    if not total or free is None:
        return Text("none" if total == 0 else "-", FAINT)
    return Text.assemble(short_size(max(total - free, 0)), (f"/{short_size(total)}", FAINT))


def _rate(rate: float | None) -> Text:
    if rate is None:
        return Text("-", FAINT)
    return Text(f"{short_size(rate)}/s", BAD if rate > THRASH_BYTES_PER_SECOND else "")


def _ratio(ratio: float | None) -> Text:
    if ratio is None:
        return Text("-", FAINT)
    return Text(f"{ratio:.0%}", BAD if ratio > STALL_RATIO else "")
