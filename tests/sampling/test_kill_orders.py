"""Random orders of kills, removals, lost log records and restarts."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tests.support.agent import Stepper, store_in
from tests.support.fake_node import GIB, FakeNode

SIZES = {"request": GIB, "limit": 2 * GIB}
LOGS = st.sampled_from(["whole", "whole", "limited", None])


class Kills(RuleBasedStateMachine):
    """The truth is the list of decisions made.

    The inputs leave it open in one case only: a single kill that the log does not place, beside a
    group kill that the same look finds, may be one more member of that group.
    """

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.node = FakeNode(Path(self.folder.name))
        self.truth, self.counts = Counter(), Counter()
        self.unseen = []  # Of each kill since the last look: whether a group, and its log form.
        self.doubtful = 0
        self.agent = None
        self.add_pod(1)
        self.restart()

    def teardown(self):
        self.agent.close()
        self.folder.cleanup()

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

    @precondition(lambda self: self.node.pods)
    @rule(data=st.data())
    def delete_pod(self, data):
        self.node.pods[data.draw(st.integers(0, len(self.node.pods) - 1))].delete()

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
        self.has_log, store = has_log, store_in(self.node.root / "state")
        self.agent = Stepper(self.node, store=store, kernel_log=has_log)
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
        assert total == len(self.agent.published.incidents)
        for (_, name), count in kills.pods.items():
            assert count >= self.counts[name], "a counter fell"
            self.counts[name] = count


TestKills = Kills.TestCase
TestKills.settings = settings(max_examples=60, stateful_step_count=25)
