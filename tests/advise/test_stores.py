"""History as shared and managed stores hold it: in real servers, with their labels backfilled."""

import re
import time

import pytest
from msgspec.structs import replace

from swaplens.advise.history import promql
from swaplens.advise.history.batches import MOST_SAMPLES, Load, batches
from swaplens.advise.history.scope import Scope
from swaplens.text import timestamp
from tests.support.history import GIB, HOUR, MIB, Node, Run, prometheus, victoria_metrics
from tests.support.specs import advised, container, controller, pod, refusal

END = int(time.time()) // 300 * 300
DAY = 24 * HOUR


def node(name, **labels):
    return Node({"node": name, "instance": name, **labels})


def cluster(label, name):
    return node("n1", store=label, **{label: name})  # Node names repeat too.


def in_lower_case(run):
    """As Azure may give it back."""
    for series in run.series():
        series.own = {name: value.lower() for name, value in series.own.items()}
        yield series


def two_revisions(store, old, new, **fields):
    """The Deployment `api` on two nodes. Each of `old` and `new` lists the scrapes of one."""
    for labels in old:
        yield Run("api", 12 * GIB, node=node("n1", store=store, **labels), **SIZES)
    for labels in new:
        shape = {"start": -3 * HOUR, "revision": "b", "node": node("n2", store=store, **labels)}
        yield Run("api", 300 * MIB, **(shape | SIZES | fields))


def pair(**labels):
    return [labels | {"copy": copy} for copy in "ab"]


LABELS = "cluster", "k8s_cluster_name", "region", "fleet"
ZONES = [{"zone": "a"}], [{"zone": "b"}]
SIZES = {"request": 12 * GIB, "limit": 16 * GIB}
OPENSHIFT = node("o1", store="openshift", namespace="swaplens", pod="swaplens-x", container="agent")
AZURE, MINUTELY = node("a1", store="azure"), node("m1", store="jobs")
RUNS = [
    *(
        run
        for label in LABELS
        for run in (
            Run("api", 12 * GIB, node=cluster(label, "prod"), **SIZES),
            Run("api", 300 * MIB, -3 * HOUR, revision="b", node=cluster(label, "dev"), **SIZES),
        )
    ),
    *two_revisions("pairs", pair(fleet="prod", az="a"), pair(fleet="dev", az="b")),
    Run("web", GIB, node=node("n3", store="pairs", fleet="prod", az="c")),
    *(
        Run("db", size, kind="StatefulSet", node=node(name, store="twins", fleet=name + "-fleet"))
        for name, size in (("eu", GIB), ("us", 300 * MIB))
    ),
    *two_revisions("rolling", *ZONES, start=-HOUR // 2),
    *two_revisions("crashing", *ZONES, restarts=(-HOUR // 2,)),
    *two_revisions("stuck", *ZONES),
    *two_revisions("hosts", pair(host="n1"), pair(host="n2")),
    Run("api", 12 * GIB, stop=-2 * HOUR, node=node("n1", store="relabelled"), **SIZES),
    Run("api", GIB, -2 * HOUR, revision="b", node=node("n1", store="relabelled", to="x"), **SIZES),
    Run("dns", GIB, node=Node(node("small", store="pools").target, 8 * GIB, 0)),
    Run("web", GIB, node=node("large", store="pools")),
    Run("web", 500 * MIB, node=OPENSHIFT, kills=(-HOUR,)),
    Run("web", 700 * MIB, node=OPENSHIFT, namespace="other"),
    *(
        Run("cron", GIB, -60 * n, 29 - 60 * n, kind="CronJob", pod=f"cron-{n}", node=MINUTELY)
        for n in range(1, 121)
    ),
]


@pytest.fixture(scope="module", params=[prometheus, victoria_metrics])
def server(request, tmp_path_factory):
    nodes = {str(run.node): run.node for run in RUNS}.values()
    series = [one for owner in (*nodes, AZURE, *RUNS) for one in owner.series()]
    series += in_lower_case(Run("web", 500 * MIB, node=AZURE))
    with request.param(tmp_path_factory.mktemp("store"), series, END, 5 * HOUR, 30) as address:
        yield "--prometheus", f"http://{address}", "--until", timestamp(END)


def of(server, store, window="4h"):
    return *server, "--window", window, "--match", f"store={store}"


def requests(rows, by):
    return {row[by]: row["advice"]["request_bytes"] for row in rows}


@pytest.mark.parametrize("label", LABELS)
def test_clusters_are_never_merged(server, label):
    source = of(server, label)
    expected = {f"{label}=prod": 12 * GIB, f"{label}=dev": 300 * MIB}
    assert requests(advised(*source), "cluster") == expected

    manifest = controller("Deployment", pod(container("12Gi", "16Gi"), name="api"), "prod")
    choice = f"--match {label}=dev or --match {label}=prod"
    assert choice in refusal(*source, "-o", "patch")
    assert choice in refusal(*source, given=manifest)
    (row,) = advised(*source, "--match", f"{label}=prod", given=manifest)
    assert row["advice"]["request_bytes"] == 12 * GIB


def test_any_label_tells_clusters_apart_but_not_their_zones_or_replicas(server):
    rows = advised(*of(server, "pairs"), "--workload", "api")
    assert requests(rows, "cluster") == {"fleet=prod": 12 * GIB, "fleet=dev": 300 * MIB}
    rows = advised(*of(server, "twins"))
    assert requests(rows, "cluster") == {"fleet=eu-fleet": GIB, "fleet=us-fleet": 300 * MIB}


@pytest.mark.parametrize("store", ["rolling", "crashing", "hosts", "relabelled"])
def test_a_rollout_is_not_two_clusters(server, store):
    assert requests(advised(*of(server, store)), "cluster") == {"": 12 * GIB}


def test_the_user_can_say_what_marks_a_cluster(server):
    def clusters(store, *flags):
        return {row["cluster"] for row in advised(*of(server, store), *flags)}

    assert clusters("stuck") == clusters("rolling", "--cluster-label=zone") == {"zone=a", "zone=b"}
    assert clusters("stuck", "--cluster-label=none") == {""}
    assert "no such label" in refusal(*of(server, "stuck"), "--cluster-label=zoen")


@pytest.mark.parametrize(("asked", "memory"), [("1Gi", 8), ("40Gi", 64), ("99Gi", 64)])
def test_a_new_workload_is_judged_on_a_node_that_can_hold_it(server, asked, memory):
    (row,) = advised(*of(server, "pools"), given=pod(container(asked, asked), name="new"))
    assert row["node_memory_bytes"] == memory * GIB


def test_labels_that_openshift_renames(server):
    source = of(server, "openshift")
    assert requests(advised(*source), "namespace") == {"prod": GIB, "other": 700 * MIB}
    (row,) = advised(*source, "-n", "prod")
    assert (row["container"], row["history"]["oom_kills"]) == ("app", 1)


def test_label_values_in_another_case(server):
    manifest = controller("Deployment", pod(container("1Gi", "2Gi"), name="web"), "prod")
    for given in (None, manifest):
        (row,) = advised(*of(server, "azure"), given=given)
        assert (row["workload_kind"], row["qos"]) == ("Deployment", "Burstable")
        assert row["advice"]["swap_entitlement_bytes"] == 125 * MIB


def test_runs_shorter_than_a_step_add_up(server):
    (row,) = advised(*of(server, "jobs"))
    assert (row["history"]["pods"], row["history"]["observed_seconds"]) == (120, 120 * 30)


@pytest.mark.parametrize("window", ["30d", "90d"])
def test_long_windows_are_within_the_servers_limits_on_steps(server, window):
    (row,) = advised(*of(server, "openshift", window), "-n", "prod")
    assert row["history"]["oom_kills"] == 1


@pytest.mark.parametrize("days", [2, 30])
def test_batches_cover_each_pod_within_the_limits_on_samples_and_length(days):
    samples = days * DAY // 15
    pods = {
        (f"team-{n % 40}", f"inference-{n}-5d4f8b7c9d-x2k9p"): Load(
            samples, frozenset({f"GPU-{n:036}"})
        )
        for n in range(2000)
    }
    scope = Scope(window=days * DAY, end=END, startup=600)
    for query in (promql.OF_ALL["peak"], promql.OF_GPU_HOLDERS["vram_free"]):
        covered = []
        for text in batches(query, replace(scope, by_revision=True), pods, everyone=False):
            names = text.partition('pod=~"')[2].partition('"')[0].split("|")
            assert len(text.encode()) <= 16 << 10
            assert len(names) * samples * text.count("swaplens_") < 50e6
            covered += names
        assert sorted(covered) == sorted(name for _, name in pods)


@pytest.mark.parametrize("by_revision", [False, True])
def test_each_query_states_its_cost(by_revision):
    scope = Scope(window=2 * DAY, end=END, startup=600, by_revision=by_revision)
    tables = (table for name, table in vars(promql).items() if name.startswith("OF_"))
    for query in (query for table in tables for query in table.values()):
        text, cost = query(scope), scope.cost(query)
        steps = [2 * DAY / int(step) for step in re.findall(r":(\d+)s\]", text)]
        assert (cost.selectors, cost.steps) == (text.count("{"), max(steps, default=0))
    assert replace(scope, matchers=('a="{:1s]"',)).cost(query)[:2] == cost[:2]


def test_batches_stay_under_a_real_limit_on_samples(tmp_path, monkeypatch):
    """Prometheus's limit and ours, both at a thousandth."""
    runs = [Run(f"app-{n}", (100 + n) * MIB, kills=(-HOUR,) * (n % 20 == 0)) for n in range(100)]
    series = [one for owner in (Node(), *runs) for one in owner.series()]
    with prometheus(tmp_path, series, END, 7 * HOUR, 60, "--query.max-samples=50000") as address:
        source = "--prometheus", f"http://{address}", "--until", timestamp(END), "--window", "6h"
        assert "too many samples" in refusal(*source)
        for module in ("batches", "runs"):
            monkeypatch.setattr(
                f"swaplens.advise.history.{module}.MOST_SAMPLES", MOST_SAMPLES // 1000
            )
        peaks = {row["workload"]: row["history"]["demand_peak_bytes"] for row in advised(*source)}
    assert peaks == {run.workload: run.demand for run in runs}


def test_many_short_pods_fit_in_the_memory_of_victoria_metrics(tmp_path):
    runs = [Run("cron", GIB, -60 * n, -60 * n, pod=f"cron-{n}", linger=0) for n in range(1200)]
    series = [one for owner in (Node(), *runs) for one in owner.series()]
    with victoria_metrics(tmp_path, series, END, 20 * HOUR, 60) as address:
        (row,) = advised(
            "--prometheus", f"http://{address}", "--until", timestamp(END), "--window", "30d"
        )
    assert row["history"]["demand_peak_bytes"] == GIB
