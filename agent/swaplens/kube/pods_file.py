"""The node's pods, from a file."""

import json
import time
from pathlib import Path

import msgspec

from swaplens.errors import SwaplensError
from swaplens.kube.pod_collector import Contact
from swaplens.kube.pod_reader import essentials, to_pod
from swaplens.kube.pod_schema import ApiPod, PodList

MAX_LIST_SIZE = 256 << 20


class PodsFile:
    """A PodList, read again when it changes. A bad version leaves the last good one in force."""

    def __init__(self, path: Path, node_name: str | None) -> None:
        self._problem = ""
        self._path = path
        self._node_name = node_name
        self._stamp: tuple[int, int, int] | None = None
        self._pods: tuple[ApiPod, ...] = ()
        self._load()

    def pods(self) -> tuple[ApiPod, ...]:
        try:
            self._load()
        except SwaplensError as error:
            self._stamp = None
            self._problem = str(error)
        return self._pods

    def evicted_and_deleted(self) -> tuple[ApiPod, ...]:
        return ()

    def allocatable(self) -> None:
        return None

    def contact(self) -> Contact:
        return Contact(time.time(), self._problem)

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
        self._problem = ""

    def _read(self) -> tuple[ApiPod, ...]:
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
        return tuple(essentials(pod, is_picked_by_node=bool(node)) for pod in pods)
