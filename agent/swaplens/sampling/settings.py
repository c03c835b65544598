"""How to read a node. Apart from the sampler, which a command that asks an agent never loads."""

from pathlib import Path
from typing import NamedTuple

TICK_SECONDS = 1.0


class NodeSettings(NamedTuple):
    host_root: Path
    node_name: str | None
    kubeconfig: Path | None
    pods_file: Path | None
    pod_logs: bool
    kernel_log: bool
    gpu: bool
