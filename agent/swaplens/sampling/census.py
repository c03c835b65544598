"""Keeps the node's cgroups and their names current."""

from collections.abc import Callable, Collection, Sequence

from msgspec import structs

from swaplens.collector import Collector, Records, Step
from swaplens.health import Health
from swaplens.host.interface import Host
from swaplens.kernel.cgroup_tree import TROUBLES, CgroupTree
from swaplens.kube.pod_collector import ListedPods
from swaplens.kube.pod_logs import PodLogs
from swaplens.model.identity.census import Census
from swaplens.model.identity.members import Members
from swaplens.model.identity.pods import Pod
from swaplens.model.identity.roster import LogNames

_YOUNG_SECONDS = 2.5  # The runtime writes a cgroup's limits just after it has made it.


class CensusCollector(Collector[Census]):
    def __init__(
        self,
        health: Health,
        host: Host,
        *,
        pod_logs: bool,
        disk_patience: float | None,
        pods_to_keep: Callable[[Records], Collection[str]],
    ) -> None:
        """Where too many pods are gone, the UIDs from `pods_to_keep` lose their names last."""
        super().__init__(health)
        self._host = host
        self._tree = CgroupTree(host, health)
        self._logs = PodLogs(host, health, patience=disk_patience) if pod_logs else None
        self._pods_to_keep = pods_to_keep
        self._listed: Sequence[Pod] = ()
        self._log_names = LogNames()
        self._census = Census()
        self._young_until: dict[str, float] = {}
        self._is_first, self._was_cut_short = True, False

    def collect(self, step: Step, records: Records) -> Census:
        now, census = step.now.steady, self._census
        changes = self._host.changes()
        if self._was_cut_short:
            changes = changes._replace(lost=True)
        has_new_cgroups = self._tree.refresh(changes, now)
        replaced = self._tree.replaced if has_new_cgroups else ()
        self._young_until = {path: end for path, end in self._young_until.items() if end > now}
        has_changed = self._has_new_names(now, records) | has_new_cgroups | self._was_cut_short
        if has_changed:
            census = self._renewed(now, replaced, self._pods_to_keep(records))
        if step.is_full:
            census = structs.replace(census, trouble=self._tree.trouble())
            self._report(census, step)
        self._was_cut_short = False
        self._census = structs.replace(
            census,
            young=self._young_until.keys(),
            has_changed=has_changed,
            replaced=replaced,
            written=changes.files,
            lost_notifications=changes.lost,
        )
        return self._census

    def after_error(self, last: Census) -> Census:
        """The names that were known still stand."""
        self._was_cut_short = True
        return structs.replace(last, has_changed=False, replaced=(), written=(), young=())

    def _has_new_names(self, now: float, records: Records) -> bool:
        listed = records.of(ListedPods).pods
        log_names = self._logs.names() if self._logs else self._log_names
        is_same = listed is self._listed and log_names is self._log_names
        self._listed, self._log_names = listed, log_names
        return not is_same or now >= self._census.roster.next_expiry

    def _renewed(self, now: float, replaced: Collection[str], keep: Collection[str]) -> Census:
        layout, roster = self._tree.layout, self._census.roster
        roster.update(self._listed, self._log_names, layout.cgroups.values(), now, keep)
        members = Members(layout, roster)
        new = members.paths - self._census.members.paths.difference(replaced)
        self._young_until |= dict.fromkeys(new, now + _YOUNG_SECONDS)
        return Census(layout, roster, members, tuple(roster.shown.values()), self._census.trouble)

    def _report(self, census: Census, step: Step) -> None:
        if self._is_first:  # The root is young too, so that a node without pods has rates as soon.
            self._is_first, self._young_until[""] = False, step.now.steady + _YOUNG_SECONDS
        if census.trouble:
            self.health.failed(TROUBLES[census.trouble])
            return
        self.health.worked(step.now.wall)
        if census.roster.lists_only_other_nodes:
            self.health.say_once(
                "no pod of the pods file runs here, so it is not used; give --node-name"
            )
        if not census.members.pod_roots:
            self.health.say_once("no kubelet has made pod cgroups here, so there are no pods")
        elif census.members.unnamed_pods and not census.pods:
            self.health.say_once(
                "nothing names the pods; give credentials and --node-name, or --pods-file"
            )
