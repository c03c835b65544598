"""Random orders of kills, removals, lost log records, restarts, two agents, and other faults."""

import hashlib
import json
import sqlite3
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from unittest.mock import patch

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from swaplens.store.database import FILE_NAME
from tests.support.agent import Stepper, store_in
from tests.support.fake_node import GIB, FakeNode, rfc3339, write
from tests.support.oom_log import oom_records

SIZES = {"request": GIB, "limit": 2 * GIB}
BREAKABLE = st.sampled_from(
    [
        "sampling.kill_explainer.explain",
        "sampling.kill_tracker.name_new_kills",
        "model.oom.stored.encode_state",
        "model.oom.tally.Tally.add",
        "model.oom.reconciler.Reconciler._add_unbooked",
    ]
)
LOGS = st.sampled_from(["whole", "whole", "limited", None])
# In the product 2,048, 200 and 50, which no run here would reach.
SMALL_BOUNDS = {"_MAX_REMEMBERED_CONTAINERS": 4, "MAX_OPEN_KILLS": 8, "_ALWAYS_OPEN": 4}


class SharedFileNode(FakeNode):
    """Its pods file may also hold the pods of other nodes."""

    far_pods = ()

    def write_pods(self):
        draft = self.pods_file.with_suffix(".new")
        items = [*self.far_pods, *(pod.manifest() for pod in self.pods)]
        draft.write_text(json.dumps({"items": items}))
        draft.replace(self.pods_file)


def ids_of(agent):
    return {incident["id"] for incident in agent.incidents}


class Kills(RuleBasedStateMachine):
    """The truth is the list of decisions made.

    The inputs leave it open in one case only: a single kill that the log does not place, beside a
    group kill that the same look finds, may be one more member of that group.
    """

    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.node = SharedFileNode(Path(self.cleanup.enter_context(tempfile.TemporaryDirectory())))
        self.cleanup.enter_context(patch.multiple("swaplens.model.oom.ledger", **SMALL_BOUNDS))
        self.truth, self.counts = Counter(), Counter()
        self.unseen = []  # Of each kill since the last look: whether a group, and its log form.
        self.doubtful = 0
        self.agent = None
        self.file = self.node.root / "state" / FILE_NAME
        self.bad_rows = 0
        self.add_pod(1)
        self.restart()

    def teardown(self):
        self.agent.close()
        self.cleanup.close()

    def running(self):
        pods = self.node.pods
        return [c for pod in pods for c in pod.containers.values() if "running" in c.state]

    @rule(containers=st.integers(1, 2))
    def add_pod(self, containers):
        name = f"pod-{len(self.truth)}"
        self.truth[name] = 0
        self.node.add_pod(name, **dict.fromkeys("ab"[:containers], SIZES))

    @precondition(running)
    @rule(data=st.data(), processes=st.integers(1, 4), log=LOGS, is_seen=st.booleans())
    def kill_group(self, data, processes, log, is_seen):
        victim = self.kill(data, group=True, processes=processes, log=log)
        if is_seen:
            self.look()
        victim.end()
        if data.draw(st.booleans()):
            victim.start()

    @precondition(running)
    @rule(data=st.data(), log=LOGS)
    def kill_worker(self, data, log):
        self.kill(data, group=False, log=log)

    def kill(self, data, **how):
        running = self.running()
        victim = running[data.draw(st.integers(0, len(running) - 1))]
        victim.kill(**how)
        self.truth[victim.pod.name] += 1
        self.unseen.append((how["group"], how["log"]))
        return victim

    @rule(count=st.sampled_from([1, 12]))
    def list_kills_from_before_the_boot(self, count):
        self.look()
        for _ in range(count):
            self.add_pod(1)
            pod = self.node.pods[-1]
            pod["a"].end(at=self.node.booted - 100 * len(self.truth))
            pod.cgroup.remove()
            self.truth[pod.name] += 1
        self.look()

    @rule(age=st.sampled_from([0, 10**6]))
    def list_kills_of_other_nodes(self, age):
        for number in range(2):  # A sole name would be taken for this node's, while it has no pod.
            name = f"far-{len(self.node.far_pods)}"
            end = {"reason": "OOMKilled", "finishedAt": rfc3339(self.node.clock() - age)}
            end["containerID"] = f"containerd://{hashlib.sha256(name.encode()).hexdigest()}"
            pod = {
                "metadata": {"name": name, "uid": name},
                "spec": {"nodeName": f"other-{number}", "containers": [{"name": "a"}]},
                "status": {"containerStatuses": [{"name": "a", "state": {"terminated": end}}]},
            }
            self.node.far_pods += (pod,)
        self.node.write_pods()
        self.look()

    @precondition(lambda self: self.node.pods)
    @rule(data=st.data())
    def delete_pod(self, data):
        self.node.pods[data.draw(st.integers(0, len(self.node.pods) - 1))].delete()

    @precondition(running)
    @rule()
    def forge_a_report(self):
        """A record that a process writes has a priority of 8 or more."""
        victim = self.running()[0].cgroup
        self.node.log(*oom_records(victim, victim, [1], False, False), priority=11)

    @rule()
    def overwrite_log(self):
        log = self.node.root / "dev/kmsg"
        log.unlink()
        log.touch()
        self.unseen = [(group, None) for group, _ in self.unseen]

    @rule(has_log=st.booleans())
    def restart(self, has_log=True):
        if self.agent:
            self.agent.close()
        self.start(has_log)
        self.look()

    def start(self, has_log):
        self.has_log, self.store = has_log, store_in(self.file.parent)
        self.agent = Stepper(self.node, store=self.store, kernel_log=has_log)

    @precondition(running)
    @rule(data=st.data(), group=st.booleans(), log=LOGS, has_log=st.booleans())
    def kill_under_two_agents(self, data, group, log, has_log):
        self.look()
        clock = self.node.clock
        with closing(Stepper(self.node, kernel_log=has_log).tick(3)) as second:
            self.node.clock = clock
            self.agent.step(second.now.wall - self.agent.now.wall)  # They share one clock.
            known = [ids_of(self.agent), ids_of(second)]
            self.kill(data, group=group, log=log)
            self.look()
            (new,) = ids_of(self.agent) - known[0]
            assert ids_of(second.tick(3)) - known[1] == {new}

    @rule()
    def restart_while_the_store_is_locked(self):
        self.look()
        self.agent.close()
        with closing(sqlite3.connect(self.file)) as other:
            other.execute("BEGIN EXCLUSIVE")
            with patch("swaplens.store.database.LOCK_SECONDS", 0):
                self.start(self.has_log)
        assert self.store.write()
        self.look()

    @rule(content=st.sampled_from([None, b"", b"junk" * 2000]))
    def lose_the_store(self, content):
        self.file.unlink()
        if content is not None:
            self.file.write_bytes(content)
        assert self.store.write()  # As the agent does within a minute, and when it ends.

    @rule()
    def restart_with_a_bad_row(self):
        with closing(sqlite3.connect(self.file)) as database, database:
            self.bad_rows += database.execute(
                "UPDATE incidents SET json = '{' WHERE rowid = (SELECT max(rowid) FROM incidents)"
            ).rowcount
        self.restart(self.has_log)

    @rule(has_log=st.booleans())
    def restart_after_the_clock_steps(self, has_log):
        self.look()
        now = self.node.clock() + 7200
        self.node.clock, self.node.booted = lambda: now, self.node.booted + 7200
        write(self.node.root / "proc/stat", f"btime {self.node.booted}\n")
        self.restart(has_log)

    @rule(part=BREAKABLE)
    def look_with_an_error_half_way(self, part):
        with patch(f"swaplens.{part}", side_effect=RuntimeError("a bug")):
            self.agent.step(1, is_tick=True)
            self.agent.step(0.2)
        self.look()

    @rule()
    def look(self):
        self.agent.tick(3)
        if any(group for group, _ in self.unseen):
            self.doubtful += sum(
                not (group or (log == "whole" and self.has_log)) for group, log in self.unseen
            )
        self.unseen = []

    @precondition(lambda self: not self.unseen)
    @invariant()
    def count_is_exact_where_the_inputs_determine_it(self):
        kills = self.agent.published.snapshot.kills
        total = sum(kills.node.values())
        assert self.truth.total() - self.doubtful <= total <= self.truth.total()
        assert total - self.bad_rows <= len(self.agent.published.incidents) <= total
        for (_, name), count in kills.pods.items():
            assert count >= self.counts[name], "a counter fell"
            self.counts[name] = count


TestKills = Kills.TestCase
TestKills.settings = settings(max_examples=50, stateful_step_count=25)
