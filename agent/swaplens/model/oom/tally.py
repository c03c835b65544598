"""Kill counts and last kills for the metrics. No count ever falls."""

from collections.abc import Collection, Iterable, Mapping
from typing import get_args

from msgspec import Struct

from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import RETENTION
from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import Attribution
from swaplens.model.snapshot import Boundary, ContainerKey, Kills, LastKill, PodKey

_MAX_ABSENT = 1000


class LatestKill(Struct, frozen=True):
    incident: str
    kill: LastKill


class KillAccount(Struct):
    """The kills of a pod, of a unit, or of the node outside both."""

    active: float  # When it was last present or killed.
    name: PodKey | None = None
    total: int = 0
    containers: dict[str, int] = {}
    last: dict[str, LatestKill] = {}  # By container, and under "" for kills tied to none.


class Tally(Struct):
    node: dict[Boundary, int] = {}
    pods: dict[str, KillAccount] = {}  # By UID.
    units: dict[str, KillAccount] = {}
    last_on_node: dict[str, LatestKill] = {}

    def add(
        self, incident: Incident, earlier: Attribution | None, now: float, number: int = 1
    ) -> Attribution:
        """Count an incident on those of its series that did not count it `earlier`."""
        if earlier is None:
            self.node[incident.boundary] = self.node.get(incident.boundary, 0) + number
        earlier = earlier or Attribution()
        last = self.last_on_node
        if incident.unit:
            account = self.units.setdefault(incident.unit, KillAccount(now))
            account.total += number if incident.unit != earlier.unit else 0
            account.active, last = now, account.last
        if incident.pod_uid:
            account = self.pods.setdefault(incident.pod_uid, KillAccount(now))
            is_moved = incident.pod_uid != earlier.pod_uid
            account.active, account.total = now, account.total + (number if is_moved else 0)
            if (name := incident.container) and (is_moved or name != earlier.container):
                account.containers[name] = account.containers.get(name, 0) + number
            if incident.namespace and incident.pod:
                account.name, last = (incident.namespace, incident.pod), account.last
        self._set_last(last, incident, earlier)
        return Attribution(incident.unit, incident.pod_uid, incident.container)

    def _set_last(
        self, last: dict[str, LatestKill], incident: Incident, earlier: Attribution
    ) -> None:
        accounts = (self.pods.get(earlier.pod_uid or ""), self.units.get(earlier.unit or ""))
        for former in (self.last_on_node, *(account.last for account in accounts if account)):
            for key in [key for key, each in former.items() if each.incident == incident.id]:
                del former[key]
        if incident.time:
            kill = LastKill(incident.time.timestamp(), incident.boundary, incident.swap)
            key = incident.container or ""
            if key not in last or last[key].kill.time <= kill.time:
                last[key] = LatestKill(incident.id, kill)

    def expire(self, pod_uids: Collection[str], units: Collection[str], now: float) -> None:
        """Drop accounts that have been absent for longer than their series stay."""
        for accounts, present in ((self.pods, pod_uids), (self.units, units)):
            absent = []
            for key, account in accounts.items():
                if key in present:
                    account.active = now
                else:
                    absent.append((account.active, key))
            for rank, (active, key) in enumerate(sorted(absent, reverse=True)):
                if rank >= _MAX_ABSENT or now - active > RETENTION:
                    del accounts[key]

    def kills(self, shown: Mapping[str, Pod], units: Iterable[str], now: float) -> Kills:
        """Every known pod, container and unit has a count, from 0."""
        containers: dict[ContainerKey, int] = {}
        pods: dict[PodKey, int] = {}
        last_by_container: dict[ContainerKey, LastKill] = {}
        last_by_pod: dict[PodKey, LastKill] = {}
        clean = KillAccount(0)
        for uid, pod in shown.items():
            account = self.pods.get(uid, clean)
            pods[pod.namespace, pod.name] = account.total
            for spec in pod.containers:
                containers[pod.namespace, pod.name, spec.name] = account.containers.get(
                    spec.name, 0
                )
        for uid, account in self.pods.items():
            for container, last in account.last.items():
                if not account.name or (uid not in shown and now - last.kill.time > RETENTION):
                    continue
                # The kill of a pod that was replaced under its name must still alert.
                if container and uid in shown:
                    last_by_container[(*account.name, container)] = last.kill
                elif last_by_pod.get(account.name, last.kill).time <= last.kill.time:
                    last_by_pod[account.name] = last.kill
        on_node = self.last_on_node.get("")
        return Kills(
            containers=containers,
            pods=pods,
            units={(u,): self.units.get(u, clean).total for u in sorted({*units, *self.units})},
            node={(boundary,): self.node.get(boundary, 0) for boundary in get_args(Boundary)},
            last_by_container=last_by_container,
            last_by_pod=last_by_pod,
            last_by_unit={(u,): a.last[""].kill for u, a in self.units.items() if a.last},
            last_on_node=on_node.kill if on_node else None,
        )
