"""The node's pods, from a list and watch of the API server."""

import random
import time

import msgspec

from swaplens.background import Background
from swaplens.errors import TooLargeError
from swaplens.kube.client import ApiError, ApiStatus, KubeClient
from swaplens.kube.evictions.node_poll import NodePoll
from swaplens.kube.pod_collector import Contact
from swaplens.kube.pod_reader import essentials
from swaplens.kube.pod_schema import ApiPod, PodList
from swaplens.model.eviction import Allocatable

WATCH_SECONDS = (60, 120)  # Short, since only its end shows that a quiet connection is alive.
_WATCH_GRACE = 15
_SHORTEST_WATCH = 5.0  # One that ends sooner is followed by a pause, as a failure is.
_BACKOFF = (0.8, 30.0)
_MOST_DELETED = 100
_GONE, _TOO_NEW = 410, 504


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class PodWatch(Background):
    """Keeps the last known pods while the API server is away."""

    def __init__(self, client: KubeClient, node_name: str, follow: bool = True) -> None:
        """With `follow` off, it lists the pods once."""
        super().__init__()
        self.client = client
        self._follow = follow
        self._contact: Contact | None = None
        self._selector = {"fieldSelector": f"spec.nodeName={node_name}"}
        self._by_uid: dict[str, ApiPod] = {}
        self._pods: tuple[ApiPod, ...] = ()
        self._deleted: tuple[ApiPod, ...] = ()
        self._version: str | None = None
        self._may_be_stale = True
        self._node = NodePoll(client, node_name, follow=follow)

    def start(self) -> None:
        super().start()
        self._node.start()

    def stop(self) -> None:
        super().stop()
        self._node.stop()

    def allocatable(self) -> Allocatable | None:
        return self._node.latest

    def pods(self) -> tuple[ApiPod, ...]:
        return self._pods

    def evicted_and_deleted(self) -> tuple[ApiPod, ...]:
        return self._deleted

    def contact(self) -> Contact | None:
        self.raise_if_crashed()
        return self._contact

    def wait_for_list(self, seconds: float) -> None:
        if not self.tried.wait(seconds):
            self._note(f"{self.client.host} has not answered yet")
        elif not self._follow:  # A single sample has no later chance.
            self._node.tried.wait(seconds)

    def run(self) -> None:
        if not self._follow:
            self._attempt(watch=False)
            return
        delay = _BACKOFF[0]
        while not self.stopped.is_set():
            started = time.monotonic()
            asked = self._attempt(watch=True)
            if asked is None and time.monotonic() - started >= _SHORTEST_WATCH:
                delay = _BACKOFF[0]
            else:
                self.stopped.wait(max(min(asked or 0, 300), delay * random.uniform(0.5, 1)))
                delay = min(delay * 2, _BACKOFF[1])

    def _attempt(self, watch: bool) -> float | None:
        """None if it went well, or else the least time to wait."""
        try:
            if self._version is None:
                self._list()
            if watch:
                self._watch()
        except ApiError as error:
            # A line that is too long would come again if the watch went on where it was.
            if error.status in (_GONE, _TOO_NEW) or isinstance(error.__cause__, TooLargeError):
                self._version = None
            if error.status != _GONE:  # An expired version is routine.
                self._note(str(error))
            return error.retry_after
        except Exception as error:  # Whatever the server sends, the watch must go on.
            self._version = None
            self._note(f"the watch of {self.client.host} broke: {error}")
            return 0.0
        return None

    def _note(self, problem: str = "") -> None:
        failures = (self._contact.failures if self._contact else 0) + bool(problem)
        self._contact = Contact(time.time(), problem, failures)
        self.delivered()

    def _list(self) -> None:
        # A cached answer spares etcd when all agents start at once, but could undo what we know.
        query = self._selector | ({"resourceVersion": "0"} if self._may_be_stale else {})
        listed = msgspec.json.decode(self.client.get("/api/v1/pods", query), type=PodList)
        pods = (essentials(pod, is_picked_by_node=True) for pod in listed.items or ())
        self._by_uid = {pod.metadata.uid: pod for pod in pods}
        self._pods = tuple(self._by_uid.values())
        self._version, self._may_be_stale = listed.metadata.resource_version, False
        self._note()

    def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query: dict[str, str | int] = {
            **self._selector,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
            "resourceVersion": self._version or "",
        }
        started, heard = time.monotonic(), False
        with self.client.watch("/api/v1/pods", query, timeout=seconds + _WATCH_GRACE) as lines:
            self._note()
            for line in lines:
                self._apply(msgspec.json.decode(line, type=_Event))
                heard = True
                self._note()
        if not heard and time.monotonic() - started < _SHORTEST_WATCH:
            raise ApiError(f"{self.client.host} ended the watch at once")

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=ApiStatus)
            raise ApiError(f"the watch failed: {status.message}", status.code)
        pod = msgspec.json.decode(event.object, type=ApiPod)
        self._version = pod.metadata.resource_version
        uid, pod = pod.metadata.uid, essentials(pod, is_picked_by_node=True)
        if event.type == "DELETED":
            if pod.status.message:  # It may have been evicted and deleted between two samples.
                self._deleted = (*self._deleted, pod)[-_MOST_DELETED:]
            self._by_uid.pop(uid, None)
            self._pods = tuple(self._by_uid.values())
        elif event.type != "BOOKMARK" and self._by_uid.get(uid) != pod:
            self._by_uid[uid] = pod
            self._pods = tuple(self._by_uid.values())
