import gzip
import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.agent import serving
from tests.support.programs import eventually, swaplens
from tests.support.terminal import HOSTILE, line_of, refusal, shown


def kills(*flags, **options):
    return json.loads(shown("oom", "-o", "json", *flags, **options))


def logged(**fields):
    return json.dumps({"kind": "oom_incident", "id": "a-1", "format": 1, **fields})


def prose(text):
    return " ".join(text.split())


def test_the_list_gives_ages_on_the_recordings_clock(recording):
    (kill,) = kills("--recording", recording)
    assert {"time", "namespace", "pod", "container", "boundary", "swap"} <= kill.keys()
    row = line_of(shown("oom", "--recording", recording), "crashing").split()
    assert row == ["10", "s", "inference/crashing/server", "container", "exhausted", kill["id"]]


def test_it_explains_a_kill_by_any_of_its_names(recording):
    (kill,) = kills("--recording", recording)
    names = (kill["id"], "crashing", "inference/crashing", "inference/crashing/server")
    (text,) = {shown("oom", name, "--recording", recording) for name in names}
    assert "its own memory limit of 8 GiB" in line_of(text, "Boundary")
    assert "1 GiB of 1 GiB, 100%" in line_of(text, "exhausted")
    assert "python3 (PID 1000)" in line_of(text, "2 more died")
    assert kill["advice"] in prose(text)
    assert max(map(len, text.splitlines())) <= 80


def test_the_chart_is_to_scale_and_blank_where_nothing_was_sampled():
    history = {"seconds": [-40, -39, -1, 0], "usage_bytes": [200, 200, 400, 800]}
    history |= {"swap_bytes": [0] * 4, "counter_seconds": [-90, -20, 0]}
    history |= {"swap_in_bytes_total": [0, 1000, 5000], "stall_seconds_total": [0, 1, 6]}
    text = shown("oom", "a-1", "--from", "-", input=logged(limit_bytes=800, history=history))
    rows = [line[15:] for line in text.splitlines() if line[14:15] in ("┤", "│")]
    assert rows == [" " * 59 + "█"] * 2 + [" " * 58 + "██", " " * 19 + "████" + " " * 35 + "██"]
    assert "200 B/s read back from swap, stalled 25% of the time" in text


def test_a_pod_without_a_kill_gets_its_last_termination(node, tmp_path):
    probed = node.add_pod("probed")["server"]
    probed.end("Error", 137)
    probed.start()
    evicted = node.add_pod("evicted")
    evicted.status = {"reason": "Evicted", "message": "The node was low on resource: memory."}
    evicted["server"].end("ContainerStatusUnknown", 137)
    with serving(tmp_path / "agent", *node.flags) as agent:
        for source in (node.flags, ["--url", agent.url]):
            text = prose(shown("oom", "probed", *source))
            assert text.startswith("No OOM kill of probed")
            assert "Error, exit code 137. That is SIGKILL" in text
            assert "`swaplens why` also knows" in text
            assert "was Evicted: The node was low" in prose(shown("oom", "evicted", *source))
            assert kills("probed", *source) == []
            assert "did you mean probed?" in refusal("oom", "probd", *source)


def test_the_agents_log_its_page_and_the_array_all_agree(node, tmp_path):
    server = node.add_pod("vllm")["server"]
    with serving(tmp_path / "agent", *node.flags) as agent:
        server.kill(name=HOSTILE.replace("\n", ""))
        eventually(lambda: agent.stdout.endswith("\n"))
        array = shown("oom", "-o", "json", "--url", agent.url)
        assert json.loads(array) == agent.incidents
        for text in (agent.stderr + agent.stdout, array, json.dumps(agent.incidents, indent=2)):
            assert kills("--from", "-", input=text) == agent.incidents
    assert array.isascii()
    for arguments in ([], ["vllm"]):
        text = shown("oom", *arguments, "--from", "-", input=array, columns=160)
        assert "[red]x[/]\\x1b" in text
        assert all(map(str.isprintable, text.split("\n")))


AT = "2027-01-02T03:04:05.678Z"
LINE = logged(pod="vllm", namespace="default")


@pytest.mark.parametrize(
    "content",
    [
        f"starting {{\n{AT} {LINE}\nstopping".encode(),
        f"[pod/swaplens-x7k2p/swaplens] {AT} {LINE}\n".encode(),
        f"{AT} stdout F {LINE}\n".encode(),
        f"{AT} stdout P {LINE[:14]}\n{AT} stderr F x\n{AT} stdout F {LINE[14:]}\n".encode(),
        f'{{"stream": "stdout", "message": {LINE}}}\n'.encode(),
        f"[\r\n{LINE}\r\n]\r\n".encode("utf-8-sig"),
        f"{LINE}\r\n".encode("utf-16"),
        b"\xff\x80 noise\n" + LINE.encode(),
    ],
    ids=["timestamps", "prefix", "cri", "cri-split", "wrapped", "bom", "powershell", "noise"],
)
def test_logs_as_they_are_really_saved(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    assert [kill["pod"] for kill in kills("--from", tmp_path / "log")] == ["vllm"]


def test_a_later_line_replaces_an_earlier_one_and_a_cut_one_is_reported():
    lines = [logged(boundary="unknown"), logged(boundary="pod"), logged(id="a-2")[:-9]]
    done = swaplens("oom", "--from", "-", "-o", "json", input="\n".join(lines))
    assert [kill["boundary"] for kill in json.loads(done.stdout)] == ["pod"]
    assert "left out 1 line of standard input" in done.stderr


def test_kills_of_unknown_time_and_place_come_first():
    lines = [
        logged(id="new", time=AT, unit="kubelet.service", approximate=True),
        logged(id="old", pod_uid="1234"),
        logged(id="bare"),
    ]
    log = "\n".join(lines)
    rows = [row.split() for row in shown("oom", "--from", "-", input=log).splitlines()[1:4]]
    assert [row[-1] for row in rows] == ["old", "bare", "new~"]
    assert rows[1][:3] == ["?", "the", "node"]
    assert "at an unknown time" in shown("oom", "bare", "--from", "-", input=log)
    assert "approximate" in shown("oom", "kubelet", "--from", "-", input=log)


def test_the_victim_is_explained_rather_than_the_pause_process_after_it():
    where = {"time": AT, "namespace": "a", "pod": "web", "pod_uid": "1"}
    log = f"{logged(container='server', **where)}\n{logged(id='a-2', **where)}"
    assert shown("oom", "web", "--from", "-", input=log).startswith("OOM kill in a/web/server")


def test_a_workload_names_the_kills_of_all_its_pods():
    log = "\n".join(
        logged(id=f"a-{n}", time=f"2027-01-0{n}T00:00:00Z", workload="web", pod=f"web-{n}", **where)
        for n, where in ((3, {"namespace": "a"}), (1, {"namespace": "a"}), (2, {"namespace": "b"}))
    )
    text = shown("oom", "a/web", "--from", "-", input=log)
    assert text.startswith("OOM kill in a/web-3")
    assert "1 other kill:" in text
    assert [kill["id"] for kill in kills("-n", "b", "--from", "-", input=log)] == ["a-2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (logged(format=2, boundary="new").encode(), "format 2"),
        (logged(boundary=7).encode(), "malformed incident"),
        (LINE[:-5].encode(), "cut short"),
        (f"[{LINE},".encode(), "not an array"),
        (b'[{"name": "x"}]', "malformed incident"),
        (gzip.compress(LINE.encode(), mtime=1 << 24 | 0x10101), "not text"),
        (b"x" * (33 << 20), "32 MiB"),
    ],
    ids=["newer", "wrong", "cut", "cut-array", "other-array", "gzip", "huge"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "log").write_bytes(content)
    line = refusal("oom", "--from", tmp_path / "log")
    assert cause in line
    assert str(tmp_path / "log") in line


def test_it_says_when_a_source_of_kills_is_down(node):
    (node.root / "dev/kmsg").unlink()
    done = swaplens("oom", *node.flags)
    assert done.stdout.startswith("No OOM kills")
    assert "kernel_log: cannot read dev/kmsg" in done.stderr


def test_an_id_read_straight_from_the_node_holds_for_the_next_run(node):
    node.add_pod("vllm")["server"].kill(log=None)
    (kill,) = kills(*node.flags)
    time.sleep(1)
    assert shown("oom", kill["id"], *node.flags).startswith("OOM kill in default/vllm")


def test_a_kill_that_is_counted_is_never_denied(node, tmp_path):
    node.add_pod("web")["server"].kill()
    flags = [*node.flags, "--state-dir", tmp_path]
    with serving(tmp_path, *flags) as agent:
        agent.process.terminate()
        agent.process.wait(30)
    with closing(sqlite3.connect(tmp_path / "incidents.sqlite3")) as database, database:
        database.execute("DELETE FROM incidents")
        database.execute("UPDATE states SET json = json_set(json, '$.ledger.kills', json('[]'))")
    with serving(tmp_path, *flags) as agent:
        for name in ([], ["web"], ["default/web/server"], ["-n", "default"]):
            text = shown("oom", *name, "--url", agent.url)
            assert text.startswith("1 OOM kill")
            assert "no details kept" in text
        assert "1 OOM kill" in swaplens("oom", "-o", "json", "--url", agent.url).stderr


def test_the_line_of_the_agent_that_watched_a_kill_outlasts_a_later_agents():
    history = {"seconds": [0], "usage_bytes": [1], "swap_bytes": [0], "counter_seconds": []}
    history |= {"swap_in_bytes_total": [], "stall_seconds_total": []}
    log = f"{logged(swap='exhausted', history=history)}\n{logged()}"
    assert [kill["swap"] for kill in kills("--from", "-", input=log)] == ["exhausted"]


def test_a_node_whose_pods_have_all_ended_still_has_their_kills(node):
    pod = node.add_pod("job")
    pod["server"].end(at=node.booted - 60)
    node.lists_pods = False
    pod.delete()
    assert [kill["pod"] for kill in kills(*node.flags)] == ["job"]
