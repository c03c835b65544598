"""What `oom` was asked for, out of one source's history or those of a cluster's nodes."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from swaplens.client.incident_log import LineProgress, log_name, open_log, read_log
from swaplens.client.origins import KillHistory, Origin, history_of
from swaplens.client.selection import (
    closest_name,
    counted_kills,
    has_the_latest,
    incidents_named,
    oldest_first,
    pods_named,
    pods_of_workload,
)
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident
from swaplens.text import some_of

if TYPE_CHECKING:
    from swaplens.client.cluster.answers import Answers
    from swaplens.client.cluster.fleet import Fleet


class FoundKills(NamedTuple):
    incidents: list[Incident]  # Oldest first.
    pods: Sequence[Pod]  # Those that the name means.
    counted: int  # By the metrics, which may know of more kills than there are incidents.
    now: float
    caveats: Sequence[str]
    other_names: set[str] | None  # Of the pods there, if the name asked for is surely unknown.
    is_current: bool

    def check_name(self, name: str | None, source: str, otherwise: str) -> None:
        """A name that nothing knows must not read as a pod that was never killed."""
        if name and self.other_names is not None:
            close = closest_name(name, self.other_names)
            hint = f"; did you mean {close}?" if close else otherwise
            raise SwaplensError(f"{source} knows no OOM kill and no pod by the name {name}{hint}")


def history_in_log(
    path: Path, about: Sequence[str | None], progress: LineProgress
) -> tuple[str, KillHistory]:
    """With the name of its source, as the next one gives it too."""
    with open_log(path) as lines:
        incidents, caveat = read_log(progress(lines, "Reading", "lines"), log_name(path), about)
    return log_name(path), KillHistory(incidents, caveat=caveat)


def history_at(origin: Origin) -> tuple[str, KillHistory]:
    history = origin.history()
    return origin.name + " (a recording)" * bool(history.top and history.top.is_recording), history


def find_kills(history: KillHistory, name: str | None, namespace: str | None) -> FoundKills:
    incidents = oldest_first(i for i in history.incidents if namespace in (None, i.namespace))
    known: Sequence[Pod] = ()
    pods: Sequence[Pod] = ()
    if name:
        known = [p for p in (history.pods or tuple)() if namespace in (None, p.namespace)]
        incidents = incidents_named(incidents, name, known)
        pods = pods_named(known, name) or pods_of_workload(known, name)
    top = history.top
    counted = counted_kills(top, name, namespace, pods) if top else 0
    is_unknown = name and history.pods and not (incidents or pods or counted)
    names = {*(pod.name for pod in known), *(each.pod for each in history.incidents if each.pod)}
    problems = (f"{s.name}: {s.problem}" for s in (top.down if top else ()) if s.name != "gpu")
    return FoundKills(
        incidents=incidents,
        pods=pods,
        counted=counted,
        now=top.time if top else time.time(),
        caveats=list(filter(None, (history.caveat, *problems))),
        other_names=names if is_unknown else None,
        is_current=top is not None,
    )


def ask_for_kills(fleet: "Fleet", name: str | None, namespace: str | None) -> "Answers[FoundKills]":
    from swaplens.client.cluster.fleet import some_answer
    from swaplens.client.cluster.whereabouts import Whereabouts

    where = fleet.locate(name, namespace) if name else Whereabouts()
    answers = fleet.ask_about(
        where,
        lambda agent: find_kills(history_of(agent), name, namespace or where.namespace),
        has_news=lambda found: has_the_latest(
            (each.time.timestamp() for each in found.incidents if each.time), found.pods
        ),
    )
    return some_answer(answers).doubting(lambda found: not found.is_current, "kills")


def merged(answers: "Answers[FoundKills]") -> FoundKills:
    parts = answers.by_node.values()
    nodes: dict[str, list[str]] = {}
    for node, found in answers.by_node.items():
        for caveat in found.caveats:
            nodes.setdefault(caveat, []).append(node)
    names = [found.other_names for found in parts if found.other_names is not None]
    is_unknown = len(names) == len(parts) and answers.is_complete
    return FoundKills(
        incidents=oldest_first(each for found in parts for each in found.incidents),
        pods=[pod for found in parts for pod in found.pods],
        counted=sum(max(found.counted, len(found.incidents)) for found in parts),
        now=max(found.now for found in parts),
        caveats=[f"{some_of(where)}: {caveat}" for caveat, where in nodes.items()],
        other_names=set().union(*names) if is_unknown else None,
        is_current=all(found.is_current for found in parts),
    )
