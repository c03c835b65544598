"""Names for pod UIDs and container IDs, merged from the API and the log folders, and remembered."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct, structs

from swaplens.model.identity.layout import Cgroup
from swaplens.model.identity.pods import ContainerSpec, Pod
from swaplens.model.snapshot import PodKey

RETENTION = 15 * 60
MAX_GONE_PODS = 500
ID_PREFIX = 12  # A log link's name may be cut inside the ID.
_IDS_PER_CONTAINER = 16


class LogNames(Struct, frozen=True):
    pods: tuple[Pod, ...] = ()
    ids: Mapping[PodKey, Mapping[str, str]] = {}  # Container names by ID.


class _Entry(Struct):
    pod: Pod
    names: dict[str, str] = {}  # By ID prefix, oldest first.
    left: float | None = None
    sandbox: str = ""

    def learn(self, names: Iterable[tuple[str, str]]) -> None:
        for container_id, name in names:
            if len(container_id) >= ID_PREFIX:
                self.names[container_id[:ID_PREFIX]] = name
        while len(self.names) > _IDS_PER_CONTAINER * max(len(self.pod.containers), 1):
            del self.names[next(iter(self.names))]

    def find_sandbox(self, cgroups: Iterable[Cgroup]) -> None:
        """It has no name and runs beside a container that has. Any other is just not named yet."""
        ids = [cgroup.container_id for cgroup in cgroups if cgroup.container_id]
        unnamed = [each for each in ids if each[:ID_PREFIX] not in self.names]
        if len(unnamed) == 1 and len(ids) > 1 and self.sandbox not in ids:
            self.sandbox = unnamed[0]


class Roster:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self.shown: dict[str, Pod] = {}  # By UID: the one pod that each name now stands for.
        self.next_expiry = float("inf")
        self.lists_only_other_nodes = False
        self._own_names: set[str] = set()  # What the listed pods call this node.

    def update(
        self,
        listed: Iterable[Pod],
        logs: LogNames,
        cgroups: Iterable[Cgroup],
        now: float,
        keep: Iterable[str] = (),
    ) -> None:
        """Merge the sources. Of too many gone pods, those with a UID in `keep` go last."""
        in_logs = {pod.uid: pod for pod in logs.pods}
        running: dict[str, list[Cgroup]] = {}  # Oldest first.
        for cgroup in sorted(cgroups, key=lambda cgroup: cgroup.serial):
            running.setdefault(cgroup.pod_uid, []).append(cgroup)
        listed = list(listed)
        self._find_own_names(listed, {*running, *in_logs} - {""})
        in_api = {pod.uid: pod for pod in listed if self.is_on_node(pod)}
        self.lists_only_other_nodes = bool(listed) and not in_api
        for uid, pod in (in_logs | in_api).items():
            entry = self._entries.setdefault(uid, _Entry(pod))
            if uid in in_api:
                entry.pod = pod
            if uid in in_logs:
                entry.pod = _with_containers(entry.pod, in_logs[uid].containers)
            if entry.pod.qos is None and uid in running:
                entry.pod = structs.replace(entry.pod, qos=running[uid][0].qos)
            entry.learn(logs.ids.get((pod.namespace, pod.name), {}).items())
            entry.learn((t.container_id, c.name) for c in pod.containers for t in c.terminations)
            entry.learn((c.id, c.name) for c in pod.containers)
            entry.find_sandbox(running.get(uid, ()))
        self._expire({*in_api, *in_logs, *running}, now, set(keep))

        def recency(entry: _Entry) -> tuple[float, ...]:
            uid = entry.pod.uid
            serial = running[uid][0].serial if uid in running else 0
            return (entry.left is None, uid in running, uid in in_api, entry.pod.created, serial)

        by_name = {
            (entry.pod.namespace, entry.pod.name): entry.pod
            for entry in sorted(self._entries.values(), key=recency)
        }
        self.shown = {pod.uid: pod for _, pod in sorted(by_name.items())}

    def is_on_node(self, pod: Pod) -> bool:
        """A pods file may hold a whole cluster."""
        return not pod.node or pod.node in self._own_names

    def _find_own_names(self, listed: Collection[Pod], here: Collection[str]) -> None:
        """The pods with a cgroup or a log here tell. On a node with none, a sole name stands."""
        if proven := {pod.node for pod in listed if pod.node and pod.uid in here}:
            self._own_names = proven
        elif not here and len(named := {pod.node for pod in listed if pod.node}) == 1:
            self._own_names = self._own_names or named

    @property
    def uids(self) -> Collection[str]:
        return self._entries.keys()

    def pod(self, uid: str) -> Pod | None:
        entry = self._entries.get(uid)
        return entry.pod if entry else None

    def container_name(self, uid: str, container_id: str) -> str | None:
        """None for a pause container, and for one that no source has named yet."""
        entry = self._entries.get(uid)
        return entry.names.get(container_id[:ID_PREFIX]) if entry else None

    def is_sandbox(self, uid: str, container_id: str) -> bool:
        return (
            bool(container_id)
            and uid in self._entries
            and self._entries[uid].sandbox == container_id
        )

    def _expire(self, present: set[str], now: float, keep: set[str]) -> None:
        gone = []
        for uid, entry in self._entries.items():
            if uid in present:
                entry.left = None
            else:
                entry.left = now if entry.left is None else entry.left
                gone.append((uid in keep, entry.left + RETENTION, uid))
        self.next_expiry = float("inf")
        for rank, (_, expiry, uid) in enumerate(sorted(gone, reverse=True)):
            if rank >= MAX_GONE_PODS or expiry <= now:
                del self._entries[uid]
            else:
                self.next_expiry = min(self.next_expiry, expiry)


def _with_containers(pod: Pod, others: Iterable[ContainerSpec]) -> Pod:
    missing = tuple(spec for spec in others if pod.container(spec.name) is None)
    return structs.replace(pod, containers=pod.containers + missing) if missing else pod
