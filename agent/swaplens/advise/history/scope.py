"""Which containers a query is about, over what window, and under which label names."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

Labels = tuple[tuple[str, str], ...]

NODE = "node, instance"
LOOKBACK = 300  # How long Prometheus keeps a sample current.
MOST_STEPS = 29_000  # VictoriaMetrics refuses a subquery of over 30,000.
_STEPS = (2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60, 100, 150, 300)  # Each divides LOOKBACK.


class LabelNames(NamedTuple):
    namespace: str = "namespace"
    pod: str = "pod"
    container: str = "container"

    @classmethod
    def of(cls, labels: Mapping[str, str]) -> "LabelNames":
        """A scraper that keeps these labels for itself, as OpenShift's does, renames ours."""
        return cls(*(f"exported_{n}" if f"exported_{n}" in labels else n for n in cls._fields))


class RunKey(NamedTuple):
    namespace: str
    pod: str
    container: str
    revision: str = ""


class QueryCost(NamedTuple):
    """What a query asks of the server."""

    selectors: int
    steps: float  # Of its finest subquery; 0 without one.
    length: int  # Bytes, without the names of pods and GPUs.


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def any_of(label: str, values: Iterable[str]) -> str:
    # re.escape would also escape "-", and Prometheus then no longer sees a set of names.
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(set(values)))
    return f"{label}=~{literal('|'.join(escaped))}"


def node_name(labels: Mapping[str, str]) -> str:
    return (labels.get("node") or labels.get("instance", "")).lower()


class Scope(Struct, frozen=True, kw_only=True):
    """A pod has one revision for life, so its samples are normally read as they lie.

    A StatefulSet reuses its pods' names, and `by_revision` then asks at each step whose the sample
    is. That join is too slow to do for everything.
    """

    window: int
    end: float
    startup: int  # Seconds that a container takes to start.
    matchers: tuple[str, ...] = ()  # For every metric.
    cluster_label: str | None = None  # Given by the user.
    namespaces: tuple[str, ...] = ()  # Each of these three is empty for all.
    pods: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    names: LabelNames = LabelNames()
    by_revision: bool = False
    note_step: Callable[[int], object] = lambda step: None  # Told of each subquery, for `cost`.

    @property
    def fine_step(self) -> int:
        """Half of the 2 min that a peak gauge remembers; less in a short window, more in a long."""
        usual = max(step for step in _STEPS if step <= max(2, min(60, self.window // 2880)))
        return min(step for step in _STEPS if step >= max(usual, self.window / MOST_STEPS))

    @property
    def coarse_step(self) -> int:
        """A multiple of the fine step, and never so long that a lingering pod is missed."""
        return min(self.fine_step * 5, LOOKBACK)

    @property
    def container(self) -> str:
        """The labels that name a container."""
        return ", ".join(self.names)

    @property
    def pod(self) -> str:
        return f"{self.names.namespace}, {self.names.pod}"

    def slices(self, longest: float) -> list["Scope"]:
        """The window in pieces of at most about `longest` seconds, oldest first."""
        step = self.coarse_step
        length, end = max(int(longest) // step, 1) * step, -(-self.end // step) * step
        return [
            replace(self, end=end - back, window=min(length, self.window - back))
            for back in reversed(range(0, self.window, length))
        ]

    def cost(self, query: Callable[["Scope"], str]) -> QueryCost:
        """From a dry run, in which each selector gets a mark and each subquery notes its step."""
        steps: list[int] = []
        mark, one = "\0", ("-",)
        dry = replace(self, namespaces=one, pods=one, gpus=one, note_step=steps.append)
        text = query(replace(dry, matchers=(*self.matchers, mark)))
        finest = self.window / min(steps) if steps else 0
        return QueryCost(text.count(mark), finest, len(text.encode()))

    def key(self, labels: Mapping[str, str]) -> RunKey:
        """Kubernetes' names are in lower case, whatever case Azure gives them."""
        return RunKey(*(labels.get(name, "").lower() for name in (*self.names, "revision")))

    def selector(self, metric: str, *matchers: str) -> str:
        return f"swaplens_{metric}{{{', '.join((*matchers, *self.matchers))}}}"

    def of_pods(self, metric: str, *matchers: str) -> str:
        return self.selector(metric, *matchers, *self._chosen())

    def of_servers(self, series: str, *matchers: str) -> str:
        """A series that comes from an inference server and not the agent, by its whole name."""
        return f"{series}{{{', '.join((*matchers, *self._chosen(), *self.matchers))}}}"

    def _chosen(self) -> list[str]:
        chosen = ((self.names.namespace, self.namespaces), (self.names.pod, self.pods))
        return [any_of(*pair) for pair in chosen if pair[1]]

    def series(self, metric: str, *matchers: str) -> str:
        return self.of_pods(f"container_{metric}", *matchers)

    def of_gpus(self, metric: str) -> str:
        return self.selector(metric, *([any_of("gpu_uuid", self.gpus)] if self.gpus else []))

    def each_container(self, expression: str) -> str:
        """Drops target labels, which merges Prometheus replicas and restarted agents."""
        return f"max by ({self.container}) ({expression})"

    def over_steps(self, function: str, expression: str, step: int = 0, first: str = "") -> str:
        """`function`_over_time of an expression, with `first` as its leading argument."""
        by, step = self.container, step or self.fine_step
        self.note_step(step)
        if self.by_revision:
            info = f"max by ({by}, revision) ({self.series('info')})"
            expression = f"{info} * on ({by}) group_left () {self.each_container(expression)}"
        steps = f"({expression})[{self.window}s:{step}s]"
        return f"max by ({by}, revision) ({function}_over_time({first}{steps}))"

    def over_samples(self, function: str, series: str, first: str = "") -> str:
        if self.by_revision:
            return self.over_steps(function, series, first=first)
        return self.each_container(f"{function}_over_time({first}{series}[{self.window}s])")
