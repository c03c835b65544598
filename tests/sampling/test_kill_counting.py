"""Every kill counts once, whatever the agent gets to see of it."""

import time

import pytest

from swaplens.model.oom.explain import explain
from tests.support.agent import store_in
from tests.support.fake_node import GIB, FakeCgroup, FakeNode, write

TWO = {"a": {"request": GIB, "limit": 2 * GIB}, "b": {"request": GIB, "limit": 2 * GIB}}
with_and_without_log = pytest.mark.parametrize("log", ["whole", "limited", None])


def kills(agent):
    scrape = agent.scrape
    assert scrape.total("node_oom_kills_total") == len(agent.incidents)
    return {
        f"{sample.labels['pod']}/{sample.labels['container']}": sample.value
        for sample in scrape.series("container_oom_kills_total")
        if sample.value
    }


def test_series_start_at_zero_also_for_containers_that_do_not_run(node, watch):
    node.add_pod("web", **TWO)["b"].end("Completed", 0)
    scrape = watch(node).scrape
    assert scrape.by("container", "container_oom_kills_total") == {"a": 0, "b": 0}
    assert scrape.value("pod_oom_kills_total") == 0
    assert scrape.value("unit_oom_kills_total", unit="kubelet.service") == 0
    assert scrape.value("node_oom_kills_total", boundary="node") == 0


@with_and_without_log
@pytest.mark.parametrize("is_seen_alive", [True, False])
def test_a_group_kill_is_one_kill(node, watch, log, is_seen_alive):
    victim = node.add_pod("web", **TWO)["a"]
    agent = watch(node)
    victim.kill(processes=4, log=log)
    if is_seen_alive:
        agent.tick()
    victim.end()
    assert kills(agent.tick(12)) == {"web/a": 1}
    victim.start()
    assert kills(agent.tick(12)) == {"web/a": 1}
    assert agent.scrape.value("pod_oom_kills_total") == 1


def test_a_group_kill_that_is_read_half_way(node, watch):
    victim = node.add_pod("web")["server"]
    agent = watch(node).tick()
    victim.cgroup.count(oom_kill=1)
    agent.tick()
    victim.cgroup.count(oom_kill=2, oom_group_kill=1)
    agent.tick(step=0.3)
    victim.cgroup.count(oom_kill=2)
    victim.end()
    assert kills(agent.tick(step=0.2)) == {"web/server": 1}


@with_and_without_log
def test_workers_killed_in_a_container_that_lives(node, watch, log):
    victim = node.add_pod("web", **TWO)["b"]
    agent = watch(node)
    for _ in range(15):
        victim.kill(group=False, log=log)
    assert kills(agent.tick()) == {"web/b": 15}
    assert {i["victim"] and i["victim"]["name"] for i in agent.incidents} == {log and "python3"}


@with_and_without_log
def test_a_job_that_ends_before_it_is_ever_sampled(node, watch, log):
    agent = watch(node)
    job = node.add_pod("job")
    job["server"].kill(log=log)
    job["server"].end()
    job.cgroup.remove()
    assert kills(agent.tick()) == {"job/server": 1}


def test_a_kill_that_fits_no_container_counts_on_the_pod_or_the_node(node, watch):
    pod = node.add_pod("web", **TWO)
    agent = watch(node)
    init = pod.add_cgroup("e" * 64)
    node.kill(init, pod.cgroup, group=False, name="runc:[1:CHILD]")
    init.remove()
    unseen = node.add_pod("unseen")
    unseen["server"].kill(log=None)
    unseen.delete()
    assert kills(agent.tick()) == {}
    assert agent.scrape.value("pod_oom_kills_total") == 1
    assert agent.scrape.total("node_oom_kills_total") == 2
    assert agent.scrape.value("pod_last_oom_timestamp_seconds", pod="web")
    assert agent.scrape.value("node_last_oom_timestamp_seconds")


@pytest.mark.parametrize("log", ["whole", None])
def test_the_pause_container_is_not_the_users(node, watch, log):
    pod = node.add_pod("web")
    agent = watch(node)
    node.kill(pod.pause, pod.cgroup, group=False, log=log, name="pause", adjustment=-998)
    assert kills(agent.tick()) == {}
    assert agent.incidents[0]["boundary"] == "pod"
    assert agent.scrape.value("pod_oom_kills_total") == 1


@with_and_without_log
def test_a_unit_that_is_killed_and_started_again(node, watch, log):
    agent = watch(node)
    for count in (1, 2, 3):
        unit = FakeCgroup(node, "/system.slice/backup.service", limit=GIB)
        agent.tick(2)
        node.kill(unit, unit, group=False, log=log)
        agent.tick()
        unit.remove()
        assert agent.tick(2).scrape.value("unit_oom_kills_total", unit="backup.service") == count
    assert [incident["boundary"] for incident in agent.incidents] == ["unit"] * 3


def test_evictions_and_other_sigkills_do_not_count(node, watch):
    pod = node.add_pod("web")
    agent = watch(node)
    pod.cgroup.count(max=50, oom=3)
    pod.status = {"reason": "Evicted"}
    pod["server"].end("Error", 137)
    assert agent.tick(12).incidents == []


def test_a_log_that_is_ahead_of_the_counters_or_behind_them(node, watch):
    ahead, behind = node.add_pod("ahead")["server"], node.add_pod("behind")["server"]
    agent = watch(node).tick()
    ahead.kill(counters=False)
    behind.kill(log=None)
    assert kills(agent.tick(5)) == {"ahead/server": 1, "behind/server": 1}
    node.next_pid -= 2
    ahead.kill(log=None)
    behind.kill(counters=False)
    assert kills(agent.tick(70)) == {"ahead/server": 1, "behind/server": 1}
    assert all(incident["victim"] for incident in agent.incidents)


def test_old_kills_have_their_true_time_or_none(node, watch):
    then = int(time.time()) - 1200
    logged, ended, silent = (node.add_pod(name)["server"] for name in ("log", "status", "silent"))
    logged.kill(at=then)
    ended.kill(log=None)
    ended.end(at=then + 7)
    silent.kill(log=None, group=False)
    agent = watch(node).tick(3)
    assert kills(agent) == {"log/server": 1, "status/server": 1, "silent/server": 1}
    times = agent.scrape.by("pod", "container_last_oom_timestamp_seconds")
    assert times == {"log": then, "status": then + 7}


def test_ambiguous_counters_give_the_smallest_count_and_later_evidence_adds(node, watch):
    victim = node.add_pod("web")["server"]
    victim.kill(group=False, log=None)
    victim.kill(log=None)
    agent = watch(node)
    assert [incident["approximate"] for incident in agent.incidents] == [True]
    victim.kill(group=False, counters=False, at=node.clock() - 60)
    victim.kill(counters=False, at=node.clock() - 50)
    assert kills(agent.tick(2)) == {"web/server": 2}
    assert [incident["approximate"] for incident in agent.incidents] == [False, False]


def test_a_later_status_moves_a_kill_from_the_pod_to_its_container(node, watch):
    victim = node.add_pod("web", **TWO)["a"]
    node.lists_pods = False
    victim.kill(log=None)
    victim.end()
    agent = watch(node)
    assert (kills(agent), agent.scrape.value("pod_oom_kills_total")) == ({}, 1)
    node.lists_pods = True
    node.write_pods()
    assert (kills(agent.tick()), agent.scrape.value("pod_oom_kills_total")) == ({"web/a": 1}, 1)
    assert [incident.subject for incident in agent.news] == ["default/web", "default/web/a"]


def test_series_stay_for_fifteen_minutes_after_the_pod(node, watch):
    pod = node.add_pod("web")
    agent = watch(node)
    pod["server"].kill()
    pod.delete()
    assert kills(agent.tick().tick(step=890)) == {"web/server": 1}
    assert agent.scrape.value("container_info", pod="web") == 1
    assert 'pod="web"' not in agent.tick(step=20).scrape.text


def test_a_new_pod_of_the_same_name_starts_at_zero_and_the_page_survives(node, watch):
    old = node.add_pod("db-0")
    agent = watch(node).tick()
    old["server"].kill()
    killed = node.clock()
    old.delete()
    node.add_pod("db-0")
    scrape = agent.tick().scrape
    assert scrape.value("container_oom_kills_total") == scrape.value("pod_oom_kills_total") == 0
    assert scrape.value("container_last_oom_timestamp_seconds") is None
    assert scrape.value("pod_last_oom_timestamp_seconds") == pytest.approx(killed, abs=0.01)


@pytest.mark.parametrize("has_store", [True, False])
@with_and_without_log
def test_a_restart_makes_no_kill_and_loses_none(node, watch, tmp_path, log, has_store):
    def start():
        return watch(node, store=store_in(tmp_path / "state") if has_store else None)

    victim = node.add_pod("web")["server"]
    agent = start()
    for _ in range(2):  # Once while it watches, and once while it is down.
        victim.kill(processes=3, log=log)
        victim.end()
        victim.start()
        agent = start() if agent.incidents else agent.tick(3)
    assert kills(agent) == kills(start().tick(12)) == {"web/server": 2}


def test_counts_survive_a_reboot(node, watch, tmp_path):
    victim = node.add_pod("web")["server"]
    agent = watch(node, store=store_in(tmp_path))
    victim.kill()
    victim.end()
    agent.tick(30)
    node.reboot()
    victim.start()
    victim.kill()
    assert kills(watch(node, store=store_in(tmp_path))) == {"web/server": 2}


def test_a_kill_before_this_boot_is_known_from_the_status_alone(node, watch):
    node.add_pod("web")["server"].end(at=node.booted - 100)
    agent = watch(node).tick(12)
    assert kills(agent) == {"web/server": 1}
    assert agent.scrape.value("container_last_oom_timestamp_seconds") == node.booted - 100


def test_a_kernel_without_the_group_counter(tmp_path, watch):
    node = FakeNode(tmp_path, group_counter=False)
    victim = node.add_pod("web")["server"]
    node.add_pod("bystander")
    agent = watch(node)
    for count in (1, 2):
        victim.kill(processes=3, log=None)
        victim.end()
        assert kills(agent.tick(3)) == {"web/server": count}
        victim.start()
    write(victim.cgroup.folder / "memory.oom.group", "0\n")
    for _ in range(3):
        victim.kill(group=False, log=None)
    assert kills(agent.tick()) == {"web/server": 5}


def test_counters_that_do_not_propagate(node, watch):
    """With the mount option memory_localevents, only /proc/vmstat outlives the container."""
    victim = node.add_pod("web", **TWO)["a"]
    agent = watch(node).tick()
    node.set_vmstat(oom_kill=5)
    victim.end()
    assert kills(agent.tick(2)) == {"web/a": 1}


def test_a_node_in_a_container_takes_only_its_own_kills_from_the_log(node, watch, tmp_path):
    write(node.root / "sys/fs/cgroup/memory.events", "oom 0\noom_kill 0\noom_group_kill 0\n")
    victim = node.add_pod("web")["server"]
    foreign = FakeNode(tmp_path / "other").add_pod("foreign")["server"]
    agent = watch(node)
    node.kill(foreign.cgroup, foreign.cgroup)
    victim.kill()
    log = node.root / "dev/kmsg"
    log.write_text(
        log.read_text().replace("/kubepods.slice/", f"/docker/{'d' * 64}/kubepods.slice/")
    )
    assert kills(agent.tick(2)) == {"web/server": 1}
    assert agent.incidents[0]["victim"]


def test_thousands_of_old_kills_are_all_counted_but_not_all_kept(node, watch):
    node.add_pod("web").cgroup.count(oom_kill=100_000, oom_group_kill=50_000)
    agent = watch(node).tick(12)
    assert agent.scrape.value("container_oom_kills_total") == 50_000
    assert len(agent.incidents) == 100


@pytest.mark.parametrize(
    "name", [",task_memcg=/a", "x) total-vm:1kB", '"\n\x1b[2J\\', "Tasks in /"]
)
def test_a_process_name_blames_no_other_pod(node, watch, name):
    victim = node.add_pod("web")["server"]
    agent = watch(node)
    victim.kill(name=name)
    assert kills(agent.tick()) == {"web/server": 1}
    assert agent.incidents[0]["victim"]["name"] == name


def test_records_that_a_process_wrote_are_ignored(node, watch):
    framed = node.add_pod("framed")["server"]
    agent = watch(node)
    framed.kill(counters=False)
    log = node.root / "dev/kmsg"
    log.write_text("".join(f"1{line}" for line in log.read_text().splitlines(True)))
    assert agent.tick(2).incidents == []


@with_and_without_log
@pytest.mark.parametrize("group", [True, False])
def test_every_agent_gives_a_kill_the_same_id(node, watch, log, group):
    victims = [node.add_pod(name)["server"] for name in ("web", "db")]
    watching = watch(node).tick(3)
    for number, victim in enumerate(victims * 3):
        victim.kill(group=group, log=log, processes=1 + number)
        if group:
            victim.end()
            victim.start()
        watching.tick(3)

    def ids(agent):
        oldest_first = sorted(agent.incidents, key=lambda each: each["time"] or "")
        return {pod: [i["id"] for i in oldest_first if i["pod"] == pod] for pod in ("web", "db")}

    assert len({each["id"] for each in watching.incidents}) == 6
    assert ids(watch(node, kernel_log=False)) == ids(watch(node)) == ids(watching)


def test_more_old_statuses_than_containers_are_remembered(node, watch, monkeypatch):
    monkeypatch.setattr("swaplens.model.oom.ledger._MAX_REMEMBERED_CONTAINERS", 4)
    monkeypatch.setattr("swaplens.model.oom.ledger.MAX_OPEN_KILLS", 2)
    monkeypatch.setattr("swaplens.model.oom.ledger._ALWAYS_OPEN", 1)
    for number in range(9):
        node.add_pod(f"job-{number}")["server"].end(at=node.booted - 100 - number)
    assert sum(kills(watch(node).tick(35)).values()) == 9


def step_clock(node, seconds):
    now = node.clock() + seconds
    node.clock, node.booted = lambda: now, node.booted + seconds
    write(node.root / "proc/stat", f"btime {node.booted}\n")


def test_a_clock_step_does_not_move_a_status_before_the_boot(node, watch):
    victim = node.add_pod("web")["server"]
    victim.kill(log=None)
    victim.end()
    victim.start()
    step_clock(node, 7200)
    assert kills(watch(node).tick(12)) == {"web/server": 1}


def test_a_clock_step_does_not_part_a_kill_from_its_log_record(node, watch, tmp_path):
    victim = node.add_pod("web")["server"]
    agent = watch(node, store=store_in(tmp_path), kernel_log=False).tick(3)
    victim.kill(group=False)
    agent.tick(3)
    step_clock(node, 7200)
    assert kills(watch(node, store=store_in(tmp_path)).tick(12)) == {"web/server": 1}


def test_a_kill_that_cannot_be_explained_is_counted_and_holds_up_no_other(node, watch, monkeypatch):
    def explain_or_fail(kill, *others):
        if kill.report.victim.name == "odd":
            raise RuntimeError("a bug")
        return explain(kill, *others)

    monkeypatch.setattr("swaplens.sampling.kill_explainer.explain", explain_or_fail)
    victim, agent = node.add_pod("web")["server"], watch(node).tick(3)
    for name in ("odd", "plain"):
        victim.kill(group=False, name=name)
    scrape = agent.tick(6).scrape
    assert scrape.value("pod_oom_kills_total") == 2
    assert scrape.value("source_errors_total", source="cgroups") >= 1
    assert [each["boundary"] for each in agent.incidents] == ["container", "unknown"]
