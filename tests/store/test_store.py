import json
import random
import resource
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest

from swaplens.api.incidents import incident_page
from swaplens.model.incidents.desk import Desk
from swaplens.model.incidents.schema import MemoryIncident, clock_time
from swaplens.model.journal import Entry, Kept, pack
from swaplens.model.oom.stored import decode_incident, decode_state, encode_state, entry_of
from swaplens.sampling import collectors
from swaplens.sampling.incidents import filing
from swaplens.sampling.kill_tracker import MAX_INCIDENTS
from swaplens.store.database import FILE_NAME
from swaplens.store.sinks import Sinks
from tests.support.agent import serving, store_in
from tests.support.fake_node import write
from tests.support.programs import REPOSITORY, eventually


def rows(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        query = "SELECT id FROM incidents WHERE id NOT LIKE '%+annex' ORDER BY position"
        return [key for (key,) in database.execute(query)]


def test_sigkill_at_any_moment_loses_and_repeats_nothing(node, tmp_path, request):
    node.clock = lambda: time.time() - 600  # So that the reboot is in the real agent's past.
    victim, _ = request.getfixturevalue("eight_kills")
    node.clock, chance, stored = time.time, random.Random(1), rows(tmp_path)
    for round_number in range(8):
        with serving(tmp_path, *node.flags, "--state-dir", tmp_path) as agent:
            ids = [incident["id"] for incident in agent.incidents]
            assert ids[: len(stored)] == stored
            counted = agent.scrape.value("container_oom_kills_total")
            assert len(ids) == counted == 8 + 5 * round_number
            for _ in range(5):
                victim.kill(group=False, log=chance.choice(["whole", None]))
                time.sleep(chance.uniform(0, 0.15))
        stored = rows(tmp_path)


def test_the_store_is_bounded_and_the_count_is_not(node, watch, tmp_path):
    victim = node.add_pod("web")["server"]
    agent = watch(node, store=store_in(tmp_path))
    for _ in range(12):
        victim.cgroup.count(oom_kill=100)
        agent.tick(2)
    assert rows(tmp_path) == [incident["id"] for incident in agent.incidents]
    assert len(rows(tmp_path)) == MAX_INCIDENTS
    assert watch(node, store=store_in(tmp_path)).scrape.value("pod_oom_kills_total") == 1200


def sql(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database, database:
        return database.execute(statement).fetchall()


def total(agent):
    return agent.scrape.total("node_oom_kills_total")


def kill_workers(victim, agent, count, **how):
    for _ in range(count):
        victim.kill(group=False, **how)
        agent.tick(3)


@pytest.fixture
def eight_kills(node, watch, tmp_path):
    """Five that only the store knows, from before a reboot, and three since."""
    victim = node.add_pod("web")["server"]
    kill_workers(victim, watch(node, store=store_in(tmp_path)), 5)
    node.reboot()
    agent = watch(node, store=store_in(tmp_path))
    kill_workers(victim, agent, 3, log=None)
    return victim, agent


@pytest.fixture
def threaded(node, watch, tmp_path, monkeypatch):
    """Starts a sampler whose store writes, retries and checks by itself, as the agent's does."""
    monkeypatch.setattr("swaplens.store.database.RETRY_SECONDS", 0.02)
    monkeypatch.setattr("swaplens.store.database.CHECK_SECONDS", 0.02)
    store, is_parked, for_ever = store_in(tmp_path), threading.Event(), threading.Event().wait
    yield lambda: (watch(node, journal=Sinks(Mock(run=for_ever), store, None)), store)
    # Its thread has no end, and must open no file during a later test.
    store.write = lambda: is_parked.set() or for_ever()
    store.save("end", Kept((), None))
    assert is_parked.wait(30)


@pytest.mark.parametrize("damage", ["bytes", "cut"])
def test_a_damaged_store_is_set_aside(node, watch, tmp_path, damage):
    node.add_pod("web")["server"].kill()
    watch(node, store=store_in(tmp_path))
    file = tmp_path / FILE_NAME
    file.write_bytes(b"not a database" * 99 if damage == "bytes" else file.read_bytes()[:5000])
    content, store = file.read_bytes(), store_in(tmp_path)
    assert len(watch(node, store=store).incidents) == len(rows(tmp_path)) == 1
    assert [aside.read_bytes() for aside in tmp_path.glob("*.damaged-*")] == [content]
    assert (store.health.status.up, store.health.status.errors) == (True, 1)


@pytest.mark.parametrize(
    ("table", "left"), [("incidents", 7), ("states", 8)], ids=["incident", "state"]
)
def test_one_bad_row_costs_only_that_row(node, watch, tmp_path, eight_kills, table, left):
    _, earlier = eight_kills
    sql(
        tmp_path,
        f"UPDATE {table} SET json = x'7bff' WHERE rowid = (SELECT min(rowid) FROM {table})",
    )
    store = store_in(tmp_path)
    agent = watch(node, store=store).tick(3)
    assert total(agent) == agent.scrape.value("container_oom_kills_total") == 8
    assert (agent.incidents, agent.news) == (earlier.incidents[-left:], [])
    assert sql(tmp_path, "SELECT json FROM damaged") == [(b"{\xff",)]
    assert (store.health.status.up, store.health.status.errors) == (True, 1)


@pytest.mark.parametrize("damage", ["time = 'x'", "\"end\" = x'00'", "id = CAST(id AS BLOB)"])
def test_a_row_with_a_column_of_the_wrong_type_is_bad_too(
    node, watch, tmp_path, eight_kills, damage
):
    _, earlier = eight_kills
    first = "WHERE rowid = (SELECT min(rowid) FROM incidents)"
    sql(tmp_path, f"UPDATE incidents SET {damage} {first}")
    agent = watch(node, store=store_in(tmp_path)).tick(3)
    assert (total(agent), agent.incidents) == (8, earlier.incidents[1:])
    assert len(incident_page(agent.published, None).incidents) == 7
    assert len(sql(tmp_path, "SELECT json FROM damaged")) == 1


def test_a_store_that_is_locked_at_start_is_taken_up_later(
    node, watch, tmp_path, eight_kills, threaded, monkeypatch
):
    monkeypatch.setattr("swaplens.store.database.LOCK_SECONDS", 0)
    victim, _ = eight_kills
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        agent, store = threaded()
        kill_workers(victim, agent, 1, name="meanwhile")
        assert (total(agent), store.health.is_up) == (4, False)
    eventually(lambda: store.health.is_up)
    assert total(agent.tick(3)) == 9
    assert store.flush(30)
    assert len(rows(tmp_path)) == 9
    assert agent.incidents[-1]["victim"]["name"] == "meanwhile"
    assert agent.incidents[-1]["history"]
    monkeypatch.setattr("swaplens.store.database.LOCK_SECONDS", 30)  # It meets the first's checks.
    assert total(watch(node, store=store_in(tmp_path))) == 9


@pytest.mark.parametrize("how", ["removed", "damaged"])
def test_a_store_lost_under_the_agent_is_written_anew(node, watch, tmp_path, eight_kills, how):
    victim, agent = eight_kills
    (tmp_path / FILE_NAME).unlink()
    if how == "damaged":
        (tmp_path / FILE_NAME).write_bytes(b"junk" * 2000)
    kill_workers(victim, agent, 1)
    restarted = watch(node, store=store_in(tmp_path)).tick(3)
    assert (total(restarted), restarted.incidents, restarted.news) == (9, agent.incidents, [])


@pytest.mark.parametrize("how", ["removed", "damaged"])
def test_a_lost_store_is_noticed_without_a_kill(tmp_path, eight_kills, threaded, how):
    def has_all_eight():
        with suppress(sqlite3.Error):
            return file.exists() and len(rows(tmp_path)) == 8

    file, (_, store) = tmp_path / FILE_NAME, threaded()
    assert store.flush(30)
    if how == "removed":
        file.unlink()
    else:
        write(tmp_path / "junk", "junk" * 2000)
        (tmp_path / "junk").replace(file)
    eventually(has_all_eight)


def test_a_removed_store_comes_back_without_a_kill(node, tmp_path):
    node.add_pod("web")["server"].kill()
    with serving(tmp_path, *node.flags, "--state-dir", tmp_path) as agent:
        stored = eventually(lambda: rows(tmp_path))
        (tmp_path / FILE_NAME).unlink()
        agent.process.terminate()
        assert agent.process.wait(30) == 0
    assert rows(tmp_path) == stored


def test_a_write_that_hangs_takes_the_sink_down(node, tmp_path, threaded, monkeypatch):
    victim, may_go_on = node.add_pod("web")["server"], threading.Event()
    agent, store = threaded()
    monkeypatch.setattr("swaplens.store.database.STUCK_SECONDS", 0)
    monkeypatch.setattr("swaplens.store.tables.prepare", lambda _: may_go_on.wait())
    victim.kill()
    try:
        eventually(lambda: total(agent.tick()) == 1 and not store.health.is_up)
        assert "hangs" in store.health.status.problem
    finally:
        may_go_on.set()
    eventually(lambda: store.health.is_up and store.flush(0))
    assert rows(tmp_path) == [agent.incidents[0]["id"]]


def test_two_first_starts_share_one_store(tmp_path):
    for folder in (tmp_path / str(number) for number in range(10)):
        stores = [store_in(folder) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda store: store.open(), stores))
        assert all(store.health.is_up for store in stores)
        assert [path.name for path in folder.iterdir()] == [FILE_NAME]


@pytest.mark.parametrize("log", ["whole", None])
def test_two_agents_on_one_store_make_one_incident_a_kill(node, watch, tmp_path, log):
    victim = node.add_pod("web")["server"]
    agents = [watch(node, store=store_in(tmp_path), kernel_log=on) for on in (True, False)]
    for _ in range(3):
        victim.kill(group=False, log=log)
        for agent in agents:
            agent.tick(3)
        agents.reverse()
    assert [[each["id"] for each in agent.incidents] for agent in agents] == [rows(tmp_path)] * 2
    assert total(watch(node, store=store_in(tmp_path))) == len(rows(tmp_path)) == 3


def test_a_crash_loop_displaces_only_its_own_incidents(node, watch, tmp_path, monkeypatch):
    monkeypatch.setattr("swaplens.sampling.kill_tracker.MAX_INCIDENTS", 20)
    quiet, noisy = node.add_pod("quiet")["server"], node.add_pod("noisy")["server"]
    agent = watch(node, store=store_in(tmp_path))
    kill_workers(quiet, agent, 2)
    kill_workers(noisy, agent, 30)
    pods = [each["pod"] for each in watch(node, store=store_in(tmp_path)).incidents]
    assert pods == ["quiet"] * 2 + ["noisy"] * 18


def test_a_second_collector_keeps_incidents_that_grow_and_end(node, watch, tmp_path):
    store, victim = store_in(tmp_path), node.add_pod("web")["server"]
    agent = watch(node, store=store)
    for end in (None, 160.0):
        packed = pack(b"[%d]" % (end or 0))
        episode = Entry("episode-1", "swap_thrash", "default/web", 100.0, end, packed)
        store.save("episodes", Kept((episode,), b"{}"))
        kill_workers(victim, agent, 1)
        assert sql(tmp_path, "SELECT end FROM incidents WHERE cause = 'swap_thrash'") == [(end,)]
    assert len(watch(node, store=store_in(tmp_path)).incidents) == 2
    assert len(rows(tmp_path)) == 3


def test_a_store_of_a_newer_release_is_left_alone(node, watch, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    content, store = (tmp_path / FILE_NAME).read_bytes(), store_in(tmp_path)
    node.add_pod("web")["server"].kill()
    assert len(watch(node, store=store).incidents) == 1
    assert (tmp_path / FILE_NAME).read_bytes() == content
    assert "newer swaplens" in store.health.status.problem


def test_a_folder_that_cannot_be_written_costs_only_the_store(node, tmp_path):
    victim = node.add_pod("web")["server"]
    with serving(tmp_path, *node.flags, "--state-dir", node.pods_file / "state") as agent:
        victim.kill()
        eventually(lambda: agent.incidents and agent.stdout)
        assert agent.scrape.value("sink_up", sink="store") == 0
        assert agent.stderr.count("cannot use") == 1


def test_what_a_full_disk_refused_is_written_later(node, tmp_path, threaded):
    victim = node.add_pod("web")["server"]
    agent, store = threaded()
    assert store.flush(30)
    victim.kill()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        agent.tick()
        eventually(lambda: not store.health.is_up)
        assert rows(tmp_path) == []
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    eventually(lambda: store.health.is_up and store.flush(0))
    assert rows(tmp_path) == [agent.incidents[0]["id"]]


@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_each_format_opens_whole(node, watch, tmp_path, version):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((REPOSITORY / f"fixtures/store-format-{version}.sql").read_text())
    stored = [json.loads(text) for (text,) in sql(tmp_path, "SELECT json FROM incidents")]
    for _ in range(2):
        store = store_in(tmp_path)
        agent = watch(node, store=store)
        assert agent.incidents == stored
        assert agent.scrape.by("boundary", "node_oom_kills_total")["container"] == 9
        assert total(agent) == len(stored) == 11
        assert store.health.status.errors == 0
    assert sql(tmp_path, "PRAGMA user_version") == [(2,)]


def test_an_upgrade_within_one_boot_counts_no_kill_again(node, watch, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((REPOSITORY / "fixtures/store-format-1.sql").read_text())
    stored = rows(tmp_path)
    write(node.root / "proc/sys/kernel/random/boot_id", "68b0ed59-b4a3-4f78-b094-582b9aeed4ec\n")
    node.add_pod("no-swap", uid="0fbd5d4d-964e-4487-b698-34a84787a60a").cgroup.count(
        oom_kill=4, oom_group_kill=2
    )
    agent = watch(node, store=store_in(tmp_path)).tick(3)
    assert (total(agent), rows(tmp_path)) == (11, stored)
    assert agent.scrape.value("container_oom_kills_total", pod="no-swap") == 2


def test_the_stored_formats_keep_every_field():
    """What today's code writes for the fixture's records is what the fixture holds."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript((REPOSITORY / "fixtures/store-format-2.sql").read_text())
        (state,) = database.execute("SELECT CAST(json AS BLOB) FROM states").fetchone()
        incidents = database.execute("SELECT CAST(json AS BLOB) FROM incidents").fetchall()
    assert json.loads(encode_state(*decode_state(state))) == json.loads(state)
    for (text,) in incidents:
        assert json.loads(text).items() <= json.loads(entry_of(decode_incident(text)).json).items()


def is_within(stored, served):
    """Whether all that was stored is served, at any depth. A later release may add fields."""
    if isinstance(stored, dict):
        return all(key in served and is_within(stored[key], served[key]) for key in stored)
    if isinstance(stored, list):
        return len(stored) == len(served) and all(map(is_within, stored, served))
    return stored == served


def test_stored_episodes_and_annexes_open_whole(node, watch, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((REPOSITORY / "fixtures/store-format-2-episodes.sql").read_text())
        texts = database.execute("SELECT json FROM incidents WHERE collector = 'incidents'")
        episode, annex = (json.loads(text) for (text,) in texts)
    page = watch(node, store=store_in(tmp_path)).page
    served, kill = page["incidents"]
    assert is_within(episode, served)
    assert len(kill["processes"]) == 5
    assert is_within(annex["culprits"], kill["culprits"])
    assert len(page["watched"]) == 2


def test_a_real_nodes_store_opens_with_every_cause(node, watch, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((REPOSITORY / "fixtures/store-format-2-lab.sql").read_text())
        rows = database.execute("SELECT id FROM incidents").fetchall()
    served = watch(node, store=store_in(tmp_path)).page["incidents"]
    assert {each["id"] for each in served} == {key.removesuffix("+annex") for (key,) in rows}
    assert len({each["cause"] for each in served}) == 8


def test_a_flood_of_one_workloads_incidents_displaces_only_its_own(node, watch, monkeypatch):
    desk = Desk()
    monkeypatch.setattr(collectors, "Desk", lambda: desk)
    agent = watch(node)
    for number, pod in enumerate(["rare", *["loop"] * (filing.MAX_INCIDENTS + 4)], 1):
        at = clock_time(number)
        desk.report(MemoryIncident(str(number), "cuda_oom", time=at, end=at, pod=pod))
    page = agent.tick().page
    assert [each["id"] for each in page["incidents"][:2]] == ["1", "7"]
    assert len(page["incidents"]) == filing.MAX_INCIDENTS
    assert page["dropped_until"] == "1970-01-01T00:00:06Z"
