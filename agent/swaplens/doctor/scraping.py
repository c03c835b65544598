"""Whether Prometheus has the latency of each inference server, without which none can page."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from swaplens.advise.history.prometheus import Prometheus
from swaplens.advise.servers.launch import Launch
from swaplens.client.cluster.objects import collection, selector
from swaplens.doctor.facts import Check, Outcome
from swaplens.errors import SwaplensError
from swaplens.kube.client import KubeClient
from swaplens.net.tls import ClientTls
from swaplens.text import counted, some_of

MOST_PODS = 20_000
_PAGE_LENGTH = 500
_SETTLED_SECONDS = 300  # For the first scrape, and the rules' next run.
# Every server that the rules know has this series, even while it is idle.
_RECORDED = "last_over_time(pod:swaplens_inference_requests_waiting:sum[5m])"
# The rules know these too, while `advise` has no need to.
_OTHER_IMAGES = re.compile(r"(^|/)(text-generation-inference|tritonserver)([:@]|$)")
_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"  # Only a group's leader has metrics.


class _Container(msgspec.Struct):
    image: str = ""
    command: list[str] = []
    args: list[str] = []


class _Spec(msgspec.Struct):
    containers: list[_Container]


class _Condition(msgspec.Struct, rename="camel"):
    type: str
    status: str
    last_transition_time: datetime | None = None


class _Status(msgspec.Struct):
    conditions: list[_Condition] = []


class _Metadata(msgspec.Struct):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    next_page: str = msgspec.field(default="", name="continue")


class _Pod(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status


class _Page(msgspec.Struct):
    metadata: _Metadata
    items: list[_Pod] | None = None


def check_scraping(client: KubeClient, url: str | None, nodes: Sequence[str]) -> Check:
    try:
        outcome = _scraping(client, url, nodes)
    except SwaplensError as error:
        outcome = Outcome("skip", f"unknown whether inference servers are scraped: {error}")
    return Check("inference", *outcome)


def _scraping(client: KubeClient, url: str | None, nodes: Sequence[str]) -> Outcome:
    if not url:
        raise SwaplensError("that takes --prometheus")
    rows = Prometheus(url, headers={}, tls=ClientTls()).query(_RECORDED, time.time())
    scraped = {
        f"{labels.get('exported_namespace') or labels.get('namespace')}/{labels.get('pod')}"
        for labels, _ in rows
    }
    pods = (pod for node in nodes or [""] for pod in _running_pods(client, node))
    servers = [f"{p.metadata.namespace}/{p.metadata.name}" for p in pods if _is_serving(p)]
    if not servers:
        return Outcome("skip", "no known inference server has been ready for 5 min")
    if not (missing := [server for server in servers if server not in scraped]):
        return Outcome("ok", f"{counted(len(servers), 'server')}, all scraped")
    return Outcome(
        "warn",
        f"Prometheus has no figures of {len(missing)} of {counted(len(servers), 'server')},"
        f" so SwaplensInferenceSlowed cannot page for {some_of(missing)}",
        "Scrape each server's pod with a PodMonitor, and load the chart's rules. SGLang needs"
        " --enable-metrics, and llama.cpp --metrics (docs/inference.md).",
    )


def _running_pods(client: KubeClient, node: str) -> Iterator[_Pod]:
    fields = {"status.phase": "Running"} | ({"spec.nodeName": node} if node else {})
    query: dict[str, str | int] = {"fieldSelector": selector(fields), "limit": _PAGE_LENGTH}
    for _ in range(MOST_PODS // _PAGE_LENGTH):
        try:
            page = msgspec.json.decode(client.get(collection("pods", None), query), type=_Page)
        except ValueError as error:
            raise SwaplensError(f"{client.host} gave no list of pods: {error}") from error
        yield from page.items or ()
        if not page.metadata.next_page:
            return
        query["continue"] = page.metadata.next_page
    raise SwaplensError(f"over {MOST_PODS:,} pods run here, so choose some with --node")


def _is_serving(pod: _Pod) -> bool:
    ready = (c for c in pod.status.conditions if (c.type, c.status) == ("Ready", "True"))
    since = next((condition.last_transition_time for condition in ready), None)
    is_settled = since is not None and time.time() - since.timestamp() > _SETTLED_SECONDS
    is_leader = pod.metadata.labels.get(_WORKER_INDEX, "0") == "0"
    return is_settled and is_leader and any(map(_is_server, pod.spec.containers))


def _is_server(container: _Container) -> bool:
    command = [*container.command, *container.args]
    launch = Launch(image=container.image, command=command, env={}, gpus=0, files={})
    return bool(launch.server or _OTHER_IMAGES.search(container.image))
