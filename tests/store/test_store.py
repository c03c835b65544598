import random
import resource
import sqlite3
import time
from contextlib import closing

import pytest

from swaplens.sampling.kill_tracker import MAX_INCIDENTS
from swaplens.store.database import FILE_NAME
from tests.support.agent import serving, store_in
from tests.support.programs import REPOSITORY, eventually


def rows(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        return [key for (key,) in database.execute("SELECT id FROM incidents ORDER BY position")]


def test_sigkill_at_any_moment_loses_and_repeats_nothing(node, tmp_path):
    victim, chance, stored = node.add_pod("web")["server"], random.Random(1), []
    for round_number in range(8):
        with serving(tmp_path, *node.flags, "--state-dir", tmp_path / "state") as agent:
            ids = [incident["id"] for incident in agent.incidents]
            assert ids[: len(stored)] == stored
            assert len(ids) == agent.scrape.value("container_oom_kills_total") == 5 * round_number
            for _ in range(5):
                victim.kill(group=False, log=chance.choice(["whole", None]))
                time.sleep(chance.uniform(0, 0.15))
        stored = rows(tmp_path / "state")


def test_the_store_is_bounded_and_the_count_is_not(node, watch, tmp_path):
    victim = node.add_pod("web")["server"]
    agent = watch(node, store=store_in(tmp_path))
    for _ in range(12):
        victim.cgroup.count(oom_kill=100)
        agent.tick(2)
    assert rows(tmp_path) == [incident["id"] for incident in agent.incidents]
    assert len(rows(tmp_path)) == MAX_INCIDENTS
    assert watch(node, store=store_in(tmp_path)).scrape.value("pod_oom_kills_total") == 1200


@pytest.mark.parametrize("damage", ["bytes", "cut", "record"])
def test_a_damaged_store_is_set_aside(node, watch, tmp_path, damage):
    node.add_pod("web")["server"].kill()
    watch(node, store=store_in(tmp_path))
    file = tmp_path / FILE_NAME
    if damage == "record":
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE state SET json = '{'")
    else:
        file.write_bytes(b"not a database" * 99 if damage == "bytes" else file.read_bytes()[:5000])
    content, store = file.read_bytes(), store_in(tmp_path)
    assert len(watch(node, store=store).incidents) == len(rows(tmp_path)) == 1
    assert [aside.read_bytes() for aside in tmp_path.glob("*.damaged-*")] == [content]
    assert (store.health.status.up, store.health.status.errors) == (True, 1)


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


def test_what_a_full_disk_refused_is_written_later(node, watch, tmp_path):
    victim, store = node.add_pod("web")["server"], store_in(tmp_path)
    agent = watch(node, store=store)
    victim.kill()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        agent.tick()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (store.health.status.up, rows(tmp_path)) == (False, [])
    assert store.write()
    assert rows(tmp_path) == [agent.incidents[0]["id"]]


def test_a_store_of_format_1_opens_whole(node, watch, tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.executescript((REPOSITORY / "fixtures/store-format-1.sql").read_text())
    stored, store = rows(tmp_path), store_in(tmp_path)
    agent = watch(node, store=store)
    assert [incident["id"] for incident in agent.incidents] == stored
    assert agent.scrape.total("node_oom_kills_total") == len(stored) > 5
    assert any(incident["history"] and incident["victim"] for incident in agent.incidents)
    assert store.health.status.errors == 0
