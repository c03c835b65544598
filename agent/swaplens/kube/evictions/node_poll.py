"""The node's allocatable memory, from which the kubelet's eviction threshold follows.

{"status": {"capacity": {"memory": "3987916Ki", "hugepages-2Mi": "0"},
            "allocatable": {"memory": "3885516Ki"}, "nodeInfo": {"kubeletVersion": "v1.34.3"}}}
"""

import logging
import random
import re
from urllib.parse import quote

import msgspec
from msgspec import Struct

from swaplens.background import Background
from swaplens.kube.client import ApiError, KubeClient
from swaplens.model.eviction import Allocatable
from swaplens.model.quantity import parse_bytes

log = logging.getLogger("swaplens")

POLL_SECONDS = (240, 360)  # The figures change only when the kubelet restarts.
_RETRY_SECONDS = (20, 40)
_FORBIDDEN = 403
_HUGEPAGE_AWARE_FROM = (1, 37)  # The gate HugepageAwareEviction.


class _Info(Struct, rename="camel"):
    kubelet_version: str = ""


class _Status(Struct, rename="camel"):
    capacity: dict[str, str]
    allocatable: dict[str, str]
    node_info: _Info


class _Node(Struct):
    status: _Status


def parse_node(text: bytes) -> Allocatable:
    """Raises ValueError or KeyError for a node that has not reported its memory."""
    status = msgspec.json.decode(text, type=_Node).status
    pools = (size for name, size in status.capacity.items() if name.startswith("hugepages-"))
    version = tuple(map(int, re.findall(r"\d+", status.node_info.kubelet_version)[:2]))
    return Allocatable(
        memory=parse_bytes(status.allocatable["memory"]),
        hugepages=sum(map(parse_bytes, pools)),
        is_hugepage_aware=version >= _HUGEPAGE_AWARE_FROM,
    )


class NodePoll(Background):
    """A failure marks no source as down: it costs one series, and the right is optional."""

    def __init__(self, client: KubeClient, node_name: str, *, follow: bool) -> None:
        super().__init__()
        self.latest: Allocatable | None = None
        self._client = client
        self._path = f"/api/v1/nodes/{quote(node_name, safe='')}"
        self._follow = follow
        self._has_complained = False

    def run(self) -> None:
        while True:
            pause = self._poll()
            self.delivered()
            if not self._follow or self.stopped.wait(random.uniform(*pause)):
                return

    def _poll(self) -> tuple[float, float]:
        """Gives the range of seconds to wait before the next."""
        try:
            found = parse_node(self._client.get(self._path, {"resourceVersion": "0"}))
        except (ApiError, ValueError, KeyError) as error:
            is_away = isinstance(error, ApiError) and error.status is None  # The watch says so.
            if not (is_away or self.latest or self._has_complained):
                self._has_complained = True
                log.info("node: its eviction threshold is unknown: %s", error)
            is_refused = isinstance(error, ApiError) and error.status == _FORBIDDEN
            return POLL_SECONDS if is_refused or self.latest else _RETRY_SECONDS
        if found != self.latest:
            self.latest = found
        return POLL_SECONDS
