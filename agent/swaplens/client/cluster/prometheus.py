"""Finds, among a cluster's Services, the Prometheus that scrapes the agents."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from swaplens.client.cluster.agents import ROLE_HINT
from swaplens.client.cluster.connection import PodConnection, PodPort
from swaplens.client.cluster.fan_out import fan_out
from swaplens.client.cluster.objects import ListedService, ServicePort, collection
from swaplens.client.cluster.services import forwarded, pod_behind
from swaplens.errors import SwaplensError
from swaplens.kube.client import ApiError, KubeClient

_PROBE = urlencode({"query": "count(swaplens_source_up)"})
_PROBE_SECONDS = 5.0
_MOST_TRIED = 8
# Words in a Service's name or labels. The first are preferred: Thanos may hold other clusters too.
_SERVERS = ("prometheus", "vmsingle", "victoria-metrics-single", "thanos-query", "thanos-querier")
_COMPANIONS = (
    "alertmanager", "exporter", "operator", "adapter", "pushgateway", "grafana", "state-metrics",
    "kubelet", "coredns", "kube-proxy", "kube-etcd", "kube-scheduler", "controller-manager",
)  # fmt: skip
_NAME_LABELS = ("app.kubernetes.io/name", "app")
_PORT_NAMES = ("web", "http-web", "http", "https")
_USUAL_PORT = 9090


class FoundPrometheus(NamedTuple):
    url: str | None  # On loopback. None where there is none to use.
    remark: str  # Which was chosen, or why none was. Always show it.


class _Series(msgspec.Struct):
    result: list[msgspec.Raw]


class _Probed(msgspec.Struct):
    data: _Series


@contextmanager
def find_prometheus(connect: Callable[[], KubeClient]) -> Iterator[FoundPrometheus]:
    """The URL works until the block ends. Finding none is no error."""
    try:
        client = connect()
        name, target = _choose(client)
    except SwaplensError as error:
        problem = f"found no Prometheus to use: {error}. Give one with --prometheus URL"
    else:
        with forwarded(client, target) as url:
            yield FoundPrometheus(url, f"using the Prometheus of the Service {name}")
        return
    yield FoundPrometheus(None, problem)


def _choose(client: KubeClient) -> tuple[str, PodPort]:
    try:
        services = client.cached_list(collection("services", None), ListedService, {})
    except ApiError as error:
        if error.status == 403:
            raise SwaplensError(f"you may not list services; {ROLE_HINT}") from error
        raise
    ranked = sorted((r, _name(s), s) for s in services if (r := _rank(s)) is not None)
    candidates = {name: service for _, name, service in ranked[:_MOST_TRIED]}
    if not candidates:
        raise SwaplensError("no Service looks like one")
    ending = fan_out(lambda name: _try(client, candidates[name]), list(candidates), _MOST_TRIED)
    results: dict[str, PodPort | str] = {}
    for name in candidates:
        while name not in results:
            results.update([next(ending)])
        if isinstance(result := results[name], PodPort):
            return name, result
    raise SwaplensError("; ".join(f"{name}: {results[name]}" for name in candidates))


def _name(service: ListedService) -> str:
    return f"{service.metadata.namespace}/{service.metadata.name}"


def _rank(service: ListedService) -> tuple[int, bool] | None:
    metadata, spec = service.metadata, service.spec
    words = " ".join([metadata.name, *(metadata.labels.get(key, "") for key in _NAME_LABELS)])
    has_usual_port = any(_USUAL_PORT in (each.port, each.target_port) for each in spec.ports)
    is_companion = not has_usual_port and any(word in words for word in _COMPANIONS)
    kind = next((rank for rank, word in enumerate(_SERVERS) if word in words), None)
    if kind is None or is_companion or not (spec.selector and spec.ports):
        return None
    return kind, not has_usual_port


def _query_port(service: ListedService) -> ServicePort:
    return min(
        service.spec.ports,
        key=lambda p: (_USUAL_PORT not in (p.port, p.target_port), p.name not in _PORT_NAMES),
    )


def _try(client: KubeClient, service: ListedService) -> PodPort | str:
    """The pod to use, or why not. No credentials are sent, as anyone may name a Service so."""
    try:
        target = pod_behind(client, service, _query_port(service))
        with closing(PodConnection(client, target)) as connection:
            deadline = time.monotonic() + _PROBE_SECONDS
            path = f"/api/v1/query?{_PROBE}"
            status, body = connection.request(path, deadline=deadline, limit=1 << 20)
    except SwaplensError as error:
        if isinstance(error, ApiError) and error.status == 403:
            value = f"operatorsPrometheusNamespace={service.metadata.namespace}"
            return f"you may not forward a port to it (the chart's {value} allows that)"
        return str(error)
    try:
        has_series = msgspec.json.decode(body, type=_Probed).data.result
    except ValueError:
        return f"it answers a query with {status}, and no result"
    return target if has_series else "it has no series of swaplens"
