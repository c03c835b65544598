"""The flags of every command that reads a node."""

import functools
from collections.abc import Callable
from typing import Any

from swaplens.cli.options import option
from swaplens.cli.values import PATH
from swaplens.sampling.settings import NodeSettings

_FLAGS = [
    option("--host-root", type=PATH, default="/", metavar="DIR",
           help="Where the node's sys, proc, dev/kmsg and var/log lie."),
    option("--node-name", metavar="NAME", help="This node's name, to find its pods."),
    option("--kubeconfig", type=PATH, metavar="FILE",
           help="Credentials for the API server. In a pod, its own are the default."),
    option("--pods-file", type=PATH, metavar="FILE",
           help="Take pods from this PodList, as `kubectl get pods -o json` prints it."),
    option("--pod-logs/--no-pod-logs", default=True, help="Names and CUDA errors from var/log."),
    option("--kernel-log/--no-kernel-log", default=True, help="Read OOM reports from dev/kmsg."),
    option("--gpu/--no-gpu", default=True, help="Read VRAM through NVML."),
]  # fmt: skip

recording_option = option(
    "--recording", type=PATH, metavar="FILE", help="Read this capture archive instead of the node."
)


def node_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, which gets them as its argument `node`."""

    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        command(node=NodeSettings(*map(values.pop, NodeSettings._fields)), **values)

    return functools.reduce(lambda wrapped, flag: flag(wrapped), reversed(_FLAGS), with_flags)
