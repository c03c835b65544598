"""The clusters in a store, and the nodes of each."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from swaplens.advise.history.clusters import cluster_labels
from swaplens.advise.history.prometheus import Prometheus
from swaplens.advise.history.scope import NODE, Labels, Scope, node_name
from swaplens.advise.spec import Node

DAY = 86400
_METRICS = ("memory_total_bytes", "swap_total_bytes", "swappiness")


def read_clusters(server: Prometheus, scope: Scope) -> dict[Labels, dict[str, Node]]:
    """Each cluster's nodes by name. Its key has the labels that tell it from the others."""
    # Oldest first, so that the latest value stays. An agent that restarted leaves an older one.
    queries = [
        (metric, f"last_over_time({scope.selector(f'node_{metric}')}[{day.window}s])", day.end)
        for day in scope.slices(DAY)
        for metric in _METRICS
    ]
    queries += [(metric, scope.selector(f"node_{metric}"), scope.end) for metric in _METRICS]
    answers = server.query_all(query[1:] for query in queries)
    latest: dict[tuple[str, Labels], int] = {}
    for (metric, *_), rows in zip(queries, answers, strict=True):
        for labels, value in sorted(rows, key=lambda row: -row.value):
            key = metric, tuple(labels.items())
            latest.pop(key, None)  # To the end, as several agents may speak for one node.
            latest[key] = int(value)

    names = cluster_labels(server, scope, [dict(agent) for _, agent in latest])
    figures: dict[tuple[Labels, str], dict[str, int]] = defaultdict(dict)
    for (metric, agent), value in latest.items():
        labels = dict(agent)
        figures[tuple((n, labels.get(n, "")) for n in names), node_name(labels)][metric] = value
    clusters: dict[Labels, dict[str, Node]] = {}
    for (cluster, name), values in figures.items():
        nodes = clusters.setdefault(cluster, {})
        memory, swap, swappiness = map(values.get, _METRICS)
        if memory and swap is not None:
            nodes[name] = Node(memory, swap, swappiness=swappiness)
    return dict(sorted(clusters.items())) or {(): {}}


def with_swap_behavior(
    server: Prometheus, scope: Scope, nodes: Mapping[str, Node]
) -> dict[str, Node]:
    """A container keeps what the kubelet gave it at its start, so an old one does not decide."""
    denied = scope.selector("container_swap_disabled", 'reason="kubelet_no_swap"')
    limit, before = scope.selector("container_swap_limit_bytes"), f"offset {scope.window}s"
    entitled = f"({limit} > 0 < Inf)"
    of_all = f"{denied} unless on ({NODE}) {entitled}"
    new_denied, new_entitled = (
        f"{denied} unless {denied} {before}",
        f"{entitled} unless {limit} {before}",
    )
    of_new = f"({new_denied}) unless on ({NODE}) ({new_entitled})"
    rows = server.query(f"count by ({NODE}) (({of_all}) or ({of_new}))", scope.end)
    no_swap = {node_name(labels) for labels, _ in rows}
    return {name: replace(node, kubelet_swaps=name not in no_swap) for name, node in nodes.items()}
