import json
import shlex
import time
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from swaplens.api.schema.pods import ServedContainer, ServedPod
from swaplens.api.schema.top import TopRow
from swaplens.client.why.window import parse_when, resolved
from swaplens.model.incidents.schema import Culprit, clock_time, from_kill
from swaplens.model.oom.incident import History, Incident
from tests.support.programs import REPOSITORY
from tests.support.terminal import HOSTILE, record, shown, troubled
from tests.support.why import GIB, MIB, NOW, agent_with, as_log, incident, listed, pages, said, why

STARVED = REPOSITORY / "fixtures/model-server.tar.gz"
HOG = Culprit("batch", "hog", usage_bytes=3 * GIB, request_bytes=GIB, over_request_bytes=2 * GIB)


def asked(served, *arguments, **options):
    with agent_with(served) as port:
        return said(*arguments, "--url", f"127.0.0.1:{port}", **options)


def pod(name, limit=GIB, **fields):
    container = ServedContainer("main", 512 * MIB, limit)
    return ServedPod("u", "ai", name, (container,), "u", "Burstable", **fields)


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_a_real_starved_server_fits_one_screen_with_its_chart_and_fix():
    lines = why("starved", "--recording", STARVED).stdout.splitlines()
    commands = [line for line in lines if line.startswith("# kubectl")]
    assert lines[0].startswith("File thrashing in default/starved-")
    assert {"RAM", "Files", "Stall"} <= {line.partition(" ")[0] for line in lines}
    assert [command.split()[2] for command in commands] == ["patch", "set"]
    assert max(len(line) for line in lines if line not in commands) <= 80
    assert sum(len(line) // 81 + 1 for line in lines) < 24


def test_the_chart_has_the_rate_of_file_rereads_where_the_history_has_them():
    history = History((0, 10), (GIB, GIB), (0, 0), (0, 10), (0, 0), (0, 0))
    assert "Files" not in said("a", log=as_log(incident("file_thrash", "ai/a", history=history)))
    history = replace(history, file_refault_bytes_total=(GIB, GIB + 300 * MIB))
    text = said("a", log=as_log(incident("file_thrash", "ai/a", history=history)))
    assert "Files 30M/s" in text


def test_its_json_reads_back_whole_and_oom_takes_the_kills_from_it():
    found = listed("--recording", REPOSITORY / "agent/swaplens/demo.tar.gz")
    promised = {
        "cause",
        "time",
        "end",
        "node",
        "namespace",
        "pod",
        "container",
        "culprits",
        "advice",
    }
    assert all(promised <= each.keys() for each in found)
    again = listed(log=json.dumps(found))
    assert [each | {"fix": None} for each in again] == [each | {"fix": None} for each in found]
    kills = json.loads(shown("oom", "--from", "-", "-o", "json", input=json.dumps(found)))
    assert [k["id"] for k in kills] == [i["id"] for i in found if i["cause"] == "oom_kill"] != []


def test_the_last_line_of_an_episode_wins_and_a_log_gives_no_command():
    opened = incident("swap_thrash", "ai/a", end=None, suggested_limit_bytes=2 * GIB)
    assert "with no end in this log" in said("a", log=as_log(opened))
    log = as_log(opened, incident("swap_thrash", "ai/a", suggested_limit_bytes=2 * GIB))
    ((step,),) = (each["fix"] for each in listed(log=log))
    assert (step["command"], "2 GiB or more" in step["says"]) == (None, True)
    assert "(3 min)" in said("a", log=log)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("03:12", "2027-07-02T01:12"),
        ("3:12:30", "2027-07-02T01:12:30"),
        ("23:50", "2027-07-01T21:50"),
        ("03:12 UTC", "2027-07-02T03:12"),
        ("03:12z", "2027-07-02T03:12"),
        ("03:12 -05:00", "2027-07-01T08:12"),
        ("2027-01-02 03:12", "2027-01-02T02:12"),
        ("90m", "2027-07-02T04:30"),
    ],
)
def test_a_time_is_local_and_the_latest_such(berlin, text, meant):
    now = datetime(2027, 7, 2, 6, tzinfo=UTC).timestamp()
    assert resolved(parse_when(text), now) == datetime.fromisoformat(f"{meant}Z").timestamp()


@pytest.mark.parametrize("text", ["25:00", "0312", "yesterday", "", "999999999w", "0001-01-01"])
def test_a_wrong_time_is_refused(berlin, text):
    assert "is not a time such as" in said("--at", text, "--from", "-", status=2)


def test_times_are_shown_with_their_zone(berlin):
    moment = datetime(2026, 7, 2, 1, 12, tzinfo=UTC)
    log = as_log(replace(incident("eviction", "ai/a"), time=moment, end=moment))
    assert "at 2026-07-02 03:12:00 CEST" in said("--at", "2026-07-02 03:14", log=log)


def test_a_quiet_time_says_whether_anyone_was_watching():
    served = pages(incident("throttled", "ai/a"), watched=[(-9000, -6000), (-3000, 0)])
    assert "and saw nothing" in asked(served, "--at", "2h")
    assert "was not running" not in asked(served, "--at", "2h")
    for unwatched in ("75m", "5h"):
        text = asked(served, "--at", unwatched)
        assert ("was not running" in text, "saw nothing" in text) == (True, False)
    assert "nearest at another time is the throttled of ai/a/main" in text
    dropped = pages(dropped_until=clock_time(NOW - 60), sources_down=("kernel_log",))
    assert "may have made room" in (text := asked(dropped, "--since", "1h"))
    assert "cannot read kernel_log" in text


def test_sources_that_know_kills_only_say_so(node):
    older = {"oom": [Incident("k", namespace="ai", pod="a")], "pods": (), "top": pages()["top"]}
    assert "OOM kill in ai/a" in (text := asked(older, "a"))
    assert "release 0.1.0, which knows kills only" in text
    assert "1 kill of unknown time left out" in asked(older, "--since", "1h")
    assert "cannot know of thrashing" in said(log="[    1.000000] Linux version\n")
    assert "One look at a node finds past kills, but not" in said(*node.flags)


def test_an_unknown_name_is_an_error_and_a_culprit_is_told_so():
    served = pages(incident("node_pressure", "ai/vllm", culprits=(HOG,)), pods=[pod("vllm")])
    assert "did you mean vllm?" in asked(served, "vlm", status=1)
    assert "it is a culprit in 1 incident of others" in asked(served, "batch/hog")
    assert "Culprit batch/hog used 3 GiB, 2 GiB over its request" in asked(served, "vllm")


def test_it_explains_the_death_that_an_episode_led_to_and_else_the_latest():
    pressure = incident("node_pressure", "ai/a", -900, -590)
    evicted = incident("eviction", "ai/a", -600, -600, container=None)
    later = incident("swap_thrash", "ai/a", -200, None)
    assert "Eviction of ai/a" in asked(pages(pressure, evicted), "a")
    assert "Swap thrashing in" in asked(pages(pressure, evicted, later), "a")
    assert "Eviction of ai/a" in asked(pages(pressure, evicted, later), "a", "--at", "9m")


def test_the_list_has_what_is_news_first_and_then_the_gravest():
    old = incident("eviction", "ai/old", -9000, -9000)
    found = (old, incident("throttled", "ai/mild", end=None), incident("cuda_oom", "ai/dead"))
    text = asked(pages(*found))
    assert text.index("ai/dead") < text.index("ai/mild") < text.index("ai/old")


def test_a_fix_from_an_agent_minds_the_pod_and_the_node_as_they_are_now():
    thrash = incident("swap_thrash", "ai/a", suggested_limit_bytes=2 * GIB)
    assert '"limits":{"memory":"2048Mi"}' in asked(pages(thrash, pods=[pod("a")]), "a")
    for served, reason in [
        (pages(thrash, pods=[pod("a", 4 * GIB)]), "has been raised to 4 GiB"),
        (pages(thrash, pods=[pod("a", None)]), "no memory limit now"),
        (pages(thrash, pods=[pod("a", reason="Evicted")]), "in the manifest"),
        (pages(thrash, pods=[pod("a")], available=100 * MIB), "make room first"),
        (pages(thrash), "is not known"),
    ]:
        text = asked(served, "a")
        assert (reason in text, "kubectl" in text) == (True, False), text


def test_a_crash_loop_is_known_by_kills_from_before_the_time_asked_about():
    def kill(ago):
        names = {"namespace": "ai", "pod": "a", "container": "main", "limit_bytes": GIB}
        return from_kill(
            Incident(f"{ago}", time=clock_time(NOW - ago), boundary="container", **names)
        )

    served = pages(kill(500), kill(400), kill(10), pods=[pod("a")])
    assert '"memory":"2048Mi"' in asked(served, "a", "--since", "1m")


def test_outside_text_steers_no_terminal_and_enters_no_command():
    evil = incident("swap_thrash", "ai/a", container=HOSTILE, summary=HOSTILE, advice=HOSTILE,
                    suggested_limit_bytes=2 * GIB, culprits=(Culprit(unit=HOSTILE),))  # fmt: skip
    served = pages(evil, pods=[ServedPod("u", "ai", "a", (ServedContainer(HOSTILE, 1, 2),), "u")])
    for name in ([], ["a"]):
        text = asked(served, *name)
        assert (text.isprintable(), "kubectl" in text) == (True, False)


def test_a_command_that_might_lower_a_value_is_a_comment():
    """The pod is as the agent sees it now, while its workload may have been raised since."""
    owner = {"workload_kind": "Deployment", "workload": "llm"}
    thrash = incident("swap_thrash", "ai/a", suggested_limit_bytes=2 * GIB, **owner)
    with agent_with(pages(thrash, pods=[pod("a", **owner)])) as port:
        (found,) = listed("a", "--url", f"127.0.0.1:{port}")
    assert [step["command"][:13] for step in found["fix"]] == ["kubectl patch", "# kubectl set"]


def test_a_leader_is_answered_for_with_its_worker_on_the_same_node():
    worker = incident("swap_thrash", "ai/llm-0-1", workload_kind="StatefulSet", workload="llm-0")
    assert "Swap thrashing in ai/llm-0-1" in asked(pages(worker, pods=[pod("llm-0")]), "ai/llm-0")


@pytest.mark.parametrize(("rate", "is_told"), [(5 * MIB, True), (MIB // 2, False)])
def test_swap_ins_that_can_page_and_make_no_incident_are_told(rate, is_told):
    served = pages(pods=[pod("a")])
    row = TopRow("ai", "a", "main", thrash_bytes_per_second=rate, stall_ratio=0.01)
    served["top"] = replace(served["top"], containers=(row,))
    text = asked(served, "ai/a")
    assert ("ai/a/main reads 5 MiB/s back from swap" in text) == is_told
    assert ("saw nothing" in text) != is_told


def test_the_causes_that_an_agent_cannot_see_are_named():
    assert "cannot see cuda_oom or shm_full" in asked(pages(unseen=("cuda_oom", "shm_full")))
    assert "cannot see" not in asked(pages())


def test_the_hint_keeps_the_time_that_was_asked_about():
    earlier = (incident(cause, "ai/a", -7200, -7100) for cause in ("throttled", "swap_thrash"))
    with agent_with(pages(*earlier, incident("shm_full", "ai/a"))) as port:
        hint = why("--at", "2h", "--url", f"127.0.0.1:{port}").stdout.splitlines()[-1]
        again = said(*shlex.split(hint.partition("swaplens why ")[2]))
    assert "A full memory volume" not in again


def test_an_alert_that_is_no_incident_does_not_lead_to_a_calm_answer(node, tmp_path):
    capture = "--recording", record(node, troubled(node), tmp_path / "capture")
    assert "inference/leaking/server is killed in 48 s" in said("leaking", *capture)
    assert "inference/cold/server holds 75% of its swap entitlement" in said("cold", *capture)
    assert "inference/healthy/server" not in said("healthy", *capture)
