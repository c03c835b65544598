"""Where pods come from: a file, or a list and watch of the API server."""

import json
import random
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from swaplens.errors import SwaplensError
from swaplens.health import Health
from swaplens.kube.client import ApiError, ApiStatus, KubeClient
from swaplens.kube.pod_schema import ApiPod, PodList, to_pod

MAX_LIST_SIZE = 256 << 20
WATCH_SECONDS = (60, 120)  # Short, since only its end shows that a quiet connection is alive.
_WATCH_GRACE = 15
_SHORTEST_WATCH = 1.0
_BACKOFF = (0.8, 30.0)
_GONE, _TOO_NEW = 410, 504


class PodSource(Protocol):
    health: Health

    def pods(self) -> Sequence[ApiPod]:
        """The node's pods: the very same object for as long as nothing has changed."""


class PodsFile:
    """A PodList, read again when it changes. A bad version leaves the last good one in force."""

    def __init__(self, path: Path, node_name: str | None) -> None:
        self.health = Health("pods")
        self._path = path
        self._node_name = node_name
        self._stamp: tuple[int, int, int] | None = None
        self._pods: Sequence[ApiPod] = ()
        self._load()

    def pods(self) -> Sequence[ApiPod]:
        try:
            self._load()
        except SwaplensError as error:
            self._stamp = None
            self.health.failed(str(error))
        return self._pods

    def _load(self) -> None:
        try:
            status = self._path.stat()
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
            if stamp != self._stamp:
                self._pods, self._stamp = self._read(), stamp
        except OSError as error:
            raise SwaplensError(f"cannot read {self._path}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise SwaplensError(f"{self._path} is not a PodList in JSON: {error}") from error
        self.health.worked()

    def _read(self) -> list[ApiPod]:
        with self._path.open("rb") as file:
            content = file.read(MAX_LIST_SIZE + 1)
        if len(content) > MAX_LIST_SIZE:
            raise SwaplensError(f"{self._path} is larger than {MAX_LIST_SIZE >> 20} MiB")
        listed = msgspec.json.decode(content.decode(json.detect_encoding(content)), type=PodList)
        node = self._node_name
        pods = [pod for pod in listed.items or () if not node or pod.spec.node_name in ("", node)]
        for number, pod in enumerate(pods, 1):
            if not (pod.metadata.name and pod.metadata.uid):
                raise SwaplensError(f"{self._path}: pod {number} lacks metadata.name or .uid")
            try:
                to_pod(pod)
            except ValueError as error:
                raise SwaplensError(f"{self._path}: pod {pod.metadata.name}: {error}") from error
        return pods


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class PodWatch:
    """Keeps the last known pods while the API server is away."""

    def __init__(self, client: KubeClient, node_name: str) -> None:
        self.health = Health("pods")
        self.client = client
        self.tried = threading.Event()
        self._selector = {"fieldSelector": f"spec.nodeName={node_name}"}
        self._by_uid: dict[str, ApiPod] = {}
        self._pods: Sequence[ApiPod] = ()
        self._version: str | None = None
        self._may_be_stale = True

    def pods(self) -> Sequence[ApiPod]:
        return self._pods

    def list_once(self) -> None:
        self._attempt(watch=False)

    def run(self, stop: threading.Event) -> None:
        delay = _BACKOFF[0]
        while not stop.is_set():
            if (asked := self._attempt(watch=True)) is None:
                delay = _BACKOFF[0]
            else:
                stop.wait(max(min(asked, 300), delay * random.uniform(0.5, 1)))
                delay = min(delay * 2, _BACKOFF[1])

    def _attempt(self, watch: bool) -> float | None:
        """None if it went well, or else the least time to wait."""
        from urllib3.exceptions import HTTPError

        try:
            if self._version is None:
                self._list()
            self.tried.set()
            if watch:
                self._watch()
        except ApiError as error:
            if error.status in (_GONE, _TOO_NEW):
                self._version = None
            if error.status != _GONE:  # An expired version is routine.
                self.health.failed(str(error))
            return error.retry_after
        except Exception as error:  # Whatever the server sends, the watch must go on.
            if not isinstance(error, HTTPError):
                self._version = None
            self.health.failed(f"the watch of {self.client.host} broke: {error}")
            return 0.0
        finally:
            self.tried.set()
        return None

    def _list(self) -> None:
        # A cached answer spares etcd when all agents start at once, but could undo what we know.
        query = self._selector | ({"resourceVersion": "0"} if self._may_be_stale else {})
        listed = msgspec.json.decode(self.client.get("/api/v1/pods", query), type=PodList)
        self._by_uid = {pod.metadata.uid: _unversioned(pod) for pod in listed.items or ()}
        self._pods = tuple(self._by_uid.values())
        self._version, self._may_be_stale = listed.metadata.resource_version, False
        self.health.worked()

    def _watch(self) -> None:
        started, heard = time.monotonic(), False
        for line in self._events():
            event = msgspec.json.decode(line, type=_Event)
            if event.type == "ERROR":
                status = msgspec.json.decode(event.object, type=ApiStatus)
                raise ApiError(f"the watch failed: {status.message}", status.code)
            pod = msgspec.json.decode(event.object, type=ApiPod)
            self._version, heard = pod.metadata.resource_version, True
            uid, pod = pod.metadata.uid, _unversioned(pod)
            if event.type == "DELETED":
                self._by_uid.pop(uid, None)
                self._pods = tuple(self._by_uid.values())
            elif event.type != "BOOKMARK" and self._by_uid.get(uid) != pod:
                self._by_uid[uid] = pod
                self._pods = tuple(self._by_uid.values())
            self.health.worked()
        if not heard and time.monotonic() - started < _SHORTEST_WATCH:
            raise ApiError(f"{self.client.host} ended the watch at once")

    def _events(self) -> Iterator[bytes]:
        seconds = random.randint(*WATCH_SECONDS)
        query: dict[str, str | int] = {
            **self._selector,
            "watch": 1,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
            "resourceVersion": self._version or "",
        }
        response = self.client.request("/api/v1/pods", query, timeout=seconds + _WATCH_GRACE)
        self.health.worked()
        try:
            yield from filter(bytes.strip, response)
        finally:
            response.close()
            response.release_conn()


def _unversioned(pod: ApiPod) -> ApiPod:
    """So that an update to fields we do not keep compares as no change."""
    metadata = msgspec.structs.replace(pod.metadata, resource_version="")
    return msgspec.structs.replace(pod, metadata=metadata)
