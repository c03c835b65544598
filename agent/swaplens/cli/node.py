"""The flags of every command that reads a node, and the sources that they open."""

import functools
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import click

from swaplens.cli.options import option
from swaplens.errors import SwaplensError
from swaplens.gpu.nvml import Nvml, Pace
from swaplens.host.live import LiveHost
from swaplens.kube.client import ApiError, KubeClient, in_cluster
from swaplens.kube.pods import PodsFile, PodWatch
from swaplens.sampling.sampler import Inputs, Published, Sampler, live_steps
from swaplens.text import printable

log = logging.getLogger("swaplens")

FIRST_LIST_SECONDS = 5.0
_FIRST_POLL_SECONDS = 2.0  # The agent starts without its GPUs after this.
_ONLY_POLL = Pace(deadline=10.0)
PATH = click.Path(path_type=Path, readable=False)

_FLAGS = [
    option("--host-root", type=PATH, default="/", metavar="DIR",
           help="Where the node's sys, proc, dev/kmsg and var/log lie."),
    option("--node-name", metavar="NAME", help="This node's name, to find its pods."),
    option("--kubeconfig", type=PATH, metavar="FILE",
           help="Credentials for the API server. In a pod, its own are the default."),
    option("--pods-file", type=PATH, metavar="FILE",
           help="Take pods from this PodList, as `kubectl get pods -o json` prints it."),
    option("--pod-logs/--no-pod-logs", default=True, help="Fill in names from var/log."),
    option("--kernel-log/--no-kernel-log", default=True, help="Read OOM reports from dev/kmsg."),
    option("--gpu/--no-gpu", default=True, help="Read VRAM through NVML."),
]  # fmt: skip

recording_option = option(
    "--recording", type=PATH, metavar="FILE", help="Read this capture archive instead of the node."
)


@dataclass(frozen=True)
class NodeFlags:
    host_root: Path
    node_name: str | None
    kubeconfig: Path | None
    pods_file: Path | None
    pod_logs: bool
    kernel_log: bool
    gpu: bool


def node_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which gets them as its argument `node`."""

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        command(node=NodeFlags(*(values.pop(f.name) for f in fields(NodeFlags))), **values)

    return functools.reduce(lambda wrapped, flag: flag(wrapped), reversed(_FLAGS), with_flags)


class _SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def show_log(timestamps: bool = False) -> None:
    """Print what the sources have to say on standard error."""
    handler = logging.StreamHandler()
    prefix = "%(asctime)s %(levelname)s" if timestamps else "swaplens:"
    handler.setFormatter(_SafeFormatter(f"{prefix} %(message)s"))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


class LiveNode(NamedTuple):
    inputs: Inputs
    wait: Callable[[float], None]
    client: KubeClient | None

    def run(self, sampler: Sampler) -> Iterator[Published]:
        return sampler.run(live_steps(self.wait, lambda: sampler.is_settled))


@contextmanager
def open_node(flags: NodeFlags, follow: bool) -> Iterator[LiveNode]:
    """With `follow` off, the sources are good for one sample and cost less."""
    stop = threading.Event()
    host = LiveHost(flags.host_root, follow)
    pods = _pod_source(flags)
    nvml = Nvml(Pace() if follow else _ONLY_POLL) if flags.gpu else None
    if nvml:
        threading.Thread(target=nvml.run, name="nvml", daemon=True).start()
    if isinstance(pods, PodWatch):
        work = functools.partial(pods.run, stop) if follow else pods.list_once
        threading.Thread(target=work, daemon=True).start()
        if not pods.tried.wait(FIRST_LIST_SECONDS):
            pods.health.failed(f"{pods.client.host} has not answered yet")
    inputs = Inputs(host, pods, flags.node_name, flags.kernel_log, flags.pod_logs, nvml)
    try:
        if nvml:
            nvml.tried.wait(_FIRST_POLL_SECONDS if follow else _ONLY_POLL.deadline + 1)
        yield LiveNode(inputs, host.wait, pods.client if isinstance(pods, PodWatch) else None)
    finally:
        stop.set()
        if nvml:
            nvml.stop()


def _pod_source(flags: NodeFlags) -> PodsFile | PodWatch | None:
    if flags.pods_file and flags.kubeconfig:
        raise SwaplensError("give one source of pods: --pods-file or --kubeconfig")
    if flags.pods_file:
        return PodsFile(flags.pods_file, flags.node_name)
    if flags.kubeconfig:
        if not flags.node_name:
            raise SwaplensError("--kubeconfig needs --node-name, to list only this node's pods")
        return PodWatch(KubeClient(flags.kubeconfig), flags.node_name)
    if flags.node_name and in_cluster():
        try:
            return PodWatch(KubeClient(), flags.node_name)
        except ApiError as error:
            log.warning("pods: %s", error)
    log.info("pods: no API server or --pods-file, so requests and workloads are unknown")
    return None


def sample_once(flags: NodeFlags, recording: Path | None = None) -> tuple[Sampler, Published]:
    """The node now, or the end of a recording."""
    if recording:
        from swaplens.sampling.replay import Replay

        replay = Replay(recording)
        return replay.sampler, deque(replay.run(), maxlen=1)[0]
    with open_node(flags, follow=False) as node:
        sampler = Sampler(node.inputs)
        return sampler, next(node.run(sampler))
