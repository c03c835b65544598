"""Which labels tell a store's clusters apart: by their names, or by what runs under them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from swaplens.advise.history.prometheus import Prometheus
from swaplens.advise.history.scope import LabelNames, Scope, node_name
from swaplens.errors import UsageError

Target = dict[str, str]  # The labels of one series.

ONE_CLUSTER = "none"
# Besides any label with "cluster" in its name.
_USUAL_NAMES = {
    *("prometheus", "env", "environment", "stage", "tenant", "tenant_id"),
    *("account", "account_id", "project", "project_id"),
    *("region", "location", "datacenter", "dc", "site"),
}
_OF_ONE_AGENT = {"__name__", "node", "instance", "pod"}


def cluster_labels(server: Prometheus, scope: Scope, agents: Sequence[Target]) -> list[str]:
    """`agents` has the labels of each agent that was scraped in the window."""
    values = {name: {agent.get(name, "") for agent in agents} for name in set[str]().union(*agents)}
    if given := scope.cluster_label:
        if agents and given not in (*values, ONE_CLUSTER):
            raise UsageError(f"--cluster-label {given}: the agent's series have no such label")
        return [given] if len(values.get(given, ())) > 1 else []
    varying = sorted(name for name in values.keys() - _OF_ONE_AGENT if len(values[name]) > 1)
    chosen = [name for name in varying if _is_usual(name)]
    others = [name for name in varying if name not in chosen and not _names_node(name, agents)]
    if not others:
        return chosen
    running = [labels for labels, _ in server.query(_undisturbed(scope), scope.end)]
    clashes = [
        {name for name in others if _values(one, name).isdisjoint(_values(other, name))}
        for one, other in _clashes(running, chosen)
    ]
    # The label that parts the most clashes, into the fewest clusters: not a zone within one.
    while parted := Counter(name for names in clashes for name in names):
        best = min(parted, key=lambda name: (-parted[name], len(values[name]), name))
        chosen.append(best)
        clashes = [names for names in clashes if best not in names]
    return sorted(chosen)


def _is_usual(name: str) -> bool:
    return name in _USUAL_NAMES or ("cluster" in name.lower() and "replica" not in name.lower())


def _names_node(name: str, agents: Sequence[Target]) -> bool:
    """As a host's name or address does. Two such values may as well be two small clusters."""
    pairs = {(agent.get(name), node_name(agent)) for agent in agents}
    values, nodes = map(set, zip(*pairs, strict=True))
    return values == nodes or (len(pairs) == len(values) and len(nodes) > 2)


def _values(targets: Iterable[Target], name: str) -> set[str]:
    return {target.get(name, "") for target in targets}


def _undisturbed(scope: Scope) -> str:
    """Containers that have run for an hour with no restart or kill, and so are in no rollout.

    Of all namespaces, as any of them can show that there are two clusters.
    """
    info = scope.selector("container_info", 'workload_kind=~"(?i)Deployment|StatefulSet"')
    faults = scope.selector("container_major_faults_total")
    killed = f"{scope.selector('container_oom_kills_total')} > 0"
    well = f"{faults} and {faults} offset 1h unless resets({faults}[1h]) > 0 unless {killed}"
    return f"{info} and ignoring (workload_kind, workload, revision, qos) ({well})"


def _clashes(
    running: Iterable[Target], known: Sequence[str]
) -> Iterator[tuple[list[Target], list[Target]]]:
    """What one cluster does not hold: two revisions of a Deployment, or a pod in two places.

    Replicas of Prometheus see the same pods, so they never clash.
    """
    sides: dict[tuple[str, ...], dict[tuple[str, str], list[Target]]] = defaultdict(dict)
    for labels in running:
        names, kind = LabelNames.of(labels), labels["workload_kind"].lower()
        by_pod = kind == "statefulset"
        same = (*known, names.namespace, names.pod if by_pod else "workload", names.container)
        identity = kind, *(labels.get(name, "") for name in same)
        side = labels.get("revision", ""), labels.get("node", "") if by_pod else ""
        sides[identity].setdefault(side, []).append(labels)
    for found in sides.values():
        yield from combinations(found.values(), 2)
