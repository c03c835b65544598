"""Pod and container names from the kubelet's log folders."""

import re

from swaplens.background import Errand
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.model.identity.pods import ContainerSpec, Pod
from swaplens.model.identity.roster import LogNames
from swaplens.model.snapshot import PodKey

_PODS, _LINKS = "var/log/pods", "var/log/containers"
_POD_FOLDER = re.compile(r"([^_]+)_([^_]+)_(.+)")
_LINK = re.compile(r"([^_]+)_([^_]+)_(.+)-([0-9a-f]{12,64})\.log")
_STATIC_UID = re.compile(r"[0-9a-f]{32}")


class PodLogs:
    def __init__(self, host: Host, health: Health, *, patience: float | None = None) -> None:
        """The folders lie on a disk, so a listing is waited for at most `patience` seconds."""
        self._patience = patience
        self._listing: Errand[LogNames] | None = None
        self._host = host
        self._health = health
        self._stamps: object = None
        self._settled = False
        self._names = LogNames()

    def names(self) -> LogNames:
        """The very same object for as long as nothing has changed."""
        stamps = (self._host.stamp(_PODS), self._host.stamp(_LINKS))
        # List once more after a change: a second one within a clock tick leaves the same stamp.
        if not self._listing and (stamps != self._stamps or not self._settled):
            self._settled, self._stamps = stamps == self._stamps, stamps
            self._listing = Errand(self._read, patience=self._patience)
        if (listing := self._listing) and listing.is_done:
            self._listing = None
            if (names := listing.result()) != self._names:
                self._names = names
        return self._names

    def _read(self) -> LogNames:
        ids: dict[PodKey, dict[str, str]] = {}
        for link in filter(None, map(_LINK.fullmatch, self._list(_LINKS))):
            pod, namespace, container, container_id = link.groups()
            ids.setdefault((namespace, pod), {})[container_id] = container
        pods = []
        for folder in filter(None, map(_POD_FOLDER.fullmatch, self._list(_PODS))):
            namespace, pod, uid = folder.groups()
            names = self._list(f"{_PODS}/{folder[0]}") or ids.get((namespace, pod), {}).values()
            containers = tuple(map(ContainerSpec, dict.fromkeys(names)))
            is_static = bool(_STATIC_UID.fullmatch(uid))
            pods.append(Pod(uid, namespace, pod, containers, critical=is_static))
        return LogNames(tuple(pods), ids)

    def _list(self, folder: str) -> list[str]:
        try:
            return sorted(self._host.names(folder) or ())
        except OSError as error:
            self._health.say_once(f"cannot list {folder}: {error.strerror}", topic="logs")
            return []
