"""Opens the sources of a running node."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from swaplens.collector import Published
from swaplens.errors import SwaplensError
from swaplens.gpu.nvml import Nvml, Pace
from swaplens.kernel.processes import Inspector
from swaplens.kernel.volumes import VolumeGauge
from swaplens.kube.client import ApiError, KubeClient
from swaplens.kube.credentials import in_cluster
from swaplens.kube.pod_watch import PodWatch
from swaplens.kube.pods_file import PodsFile
from swaplens.logs import log
from swaplens.sampling.collectors import Inputs
from swaplens.sampling.sampler import Sampler, live_steps
from swaplens.sampling.settings import NodeSettings

_FIRST_LIST_SECONDS = 5.0
_FIRST_POLL_SECONDS = 2.0  # The agent starts without its GPUs after this.
_ONLY_POLL = Pace(deadline=10.0)


class LiveNode(NamedTuple):
    inputs: Inputs
    wait: Callable[[float], None]
    client: KubeClient | None

    def run(self, sampler: Sampler | None = None) -> Iterator[Published]:
        running = sampler or Sampler(self.inputs)
        return running.run(live_steps(self.wait, lambda: running.is_settled))


@contextmanager
def open_node(settings: NodeSettings, follow: bool) -> Iterator[LiveNode]:
    """With `follow` off, the sources are good for one sample and cost less."""
    if sys.platform != "linux":
        raise SwaplensError("only a Linux node can be read directly: give --cluster or --url")
    from swaplens.host.live import LiveHost  # Here, as it needs Linux.

    host = LiveHost(settings.host_root, follow)
    pods = _pod_source(settings, follow)
    watch = pods if isinstance(pods, PodWatch) else None
    nvml = Nvml(Pace() if follow else _ONLY_POLL) if settings.gpu else None
    inspector = Inspector(settings.host_root) if follow else None
    volumes = VolumeGauge(settings.host_root) if follow else None
    with ExitStack() as started:
        for background in filter(None, (nvml, watch, inspector, volumes)):
            background.start()
            started.callback(background.stop)
        if watch:
            watch.wait_for_list(_FIRST_LIST_SECONDS)
        if nvml:
            nvml.tried.wait(_FIRST_POLL_SECONDS if follow else _ONLY_POLL.deadline + 1)
        inputs = Inputs(
            host,
            pods,
            settings.node_name,
            settings.kernel_log,
            settings.pod_logs,
            nvml,
            inspector=inspector,
            volumes=volumes,
        )
        yield LiveNode(inputs, host.wait, watch.client if watch else None)


def sample_once(settings: NodeSettings) -> Published:
    with open_node(settings, follow=False) as node:
        return next(node.run())


def _pod_source(settings: NodeSettings, follow: bool) -> PodsFile | PodWatch | None:
    if settings.pods_file and settings.kubeconfig:
        raise SwaplensError("give one source of pods: --pods-file or --kubeconfig")
    if settings.pods_file:
        file = PodsFile(settings.pods_file, settings.node_name)
        if len({pod.spec.node_name for pod in file.pods()} - {""}) > 1:
            log.info("pods: of the file's nodes, only the one whose pods run here is used")
        return file
    if settings.kubeconfig:
        if not settings.node_name:
            raise SwaplensError("--kubeconfig needs --node-name, to list only this node's pods")
        client = KubeClient(settings.kubeconfig, patient=not follow)
        return PodWatch(client, settings.node_name, follow)
    if settings.node_name and in_cluster():
        try:
            client = KubeClient(own_account=True, patient=not follow)
            return PodWatch(client, settings.node_name, follow)
        except ApiError as error:
            log.warning("pods: %s", error)
    log.info("pods: no API server or --pods-file, so requests and workloads are unknown")
    return None
