"""Manifests as people keep them, and as they get them wrong."""

import json
import tracemalloc

import pytest
import yaml

from swaplens.advise.manifests.files import read_manifests
from tests.support.history import GIB, MIB
from tests.support.specs import NODE, advised, container, controller, owned, pod, read, refusal, run

WEB = pod(container("1Gi", "2Gi"))
YAML = yaml.safe_dump(WEB)
JSON = json.dumps(WEB, indent="\t")
OTHERS = "kind: Service\nspec: {enum: [=, 2027-13-45]}\n---\nreplicas: 3\n---\njust text\n"


def names(rows):
    return [f"{row['workload_kind']}/{row['workload']}" for row in rows]


@pytest.mark.parametrize(
    "given",
    [
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        JSON.encode("utf-8-sig"),
        f"# Empty.\n---\n---\n{OTHERS}---\n{YAML}...\n",
        yaml.safe_dump(WEB, default_flow_style=True),
        YAML.replace("spec:", "  namespace:\n  labels:\nspec:\n  initContainers:"),
        f'{{"kind": "Service"}}\n{JSON}\n',
        [WEB],
        f"%YAML 1.1\n# Comment.\n---\n{YAML}",
        yaml.safe_dump({"kind": "List", "items": [WEB]}),
        yaml.safe_dump({"kind": "PodList", "items": [{f: WEB[f] for f in ("metadata", "spec")}]}),
        {"kind": "List", "items": [{"kind": "List", "items": [WEB]}]},
        {"kind": "PodList", "items": [{"metadata": WEB["metadata"], "spec": WEB["spec"]}]},
        "kind: Pod\nmetadata: {name: web}\nx: &x {name: app, resources: {requests: {memory: 1Gi},"
        " limits: {memory: 2Gi}}}\nspec: {containers: [{<<: *x, args: [4, 0.9, yes]}]}",
    ],
)
def test_every_form_gives_the_same(given):
    (row,) = advised(*NODE, given=given)
    assert (row["namespace"], row["workload"]) == ("default", "web")
    assert (row["limit_bytes"], row["swap_entitlement_bytes"]) == (2 * GIB, 256 * MIB)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("129e6", 129_000_000),
        ("1.29E+8", 129_000_000),
        ("129M", 129_000_000),
        ("129000000", 129_000_000),
        ("'128974848000m'", 123 * MIB),
        (".5Gi", 512 * MIB),
        ("0.1Gi", 107_374_183),
    ],
)
def test_quantities(text, count):
    (row,) = advised(*NODE, given=YAML.replace("1Gi", text))
    assert row["request_bytes"] == count


def test_every_kind():
    kinds = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "CronJob"]
    given = [controller(kind, WEB) for kind in kinds]
    given.append(given[0] | {"apiVersion": "v1", "kind": "ReplicationController"})
    given.append(given[0] | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"})
    given.append({"kind": "PodTemplate", "metadata": {"name": "web"}, "template": WEB})
    given.append({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "spec": {"tasks": []}})
    rows = advised(*NODE, given=given)
    assert [row["workload_kind"] for row in rows] == [item["kind"] for item in given[:-1]]
    assert {row["swap_entitlement_bytes"] for row in rows} == {256 * MIB}


def test_a_folder(tmp_path):
    for path in ("a.yaml", "deep/b.YML", "c.json", ".git/d.yaml", "e.txt"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(json.dumps(pod(container(), name=path)))
    assert names(advised(*NODE, "-f", tmp_path)) == ["Pod/a.yaml", "Pod/c.json", "Pod/deep/b.YML"]


def test_the_newest_pod_stands_for_its_workload():
    def replica(request, revision, day):
        created = f"2027-01-0{day}T00:00:00Z"
        made = pod(container(request))
        return owned(
            made, "ReplicaSet", f"web-{revision}", day, created, pod_template_hash=revision
        )

    pods = [replica("1Gi", "a", 1), replica("3Gi", "b", 3), replica("1Gi", "a", 2)]
    (row,) = advised(*NODE, given=pods)
    assert (names([row]), row["request_bytes"]) == (["Deployment/web"], 3 * GIB)

    replica_set = owned(controller("ReplicaSet", WEB), "Deployment", "web")
    everything = [*pods, replica_set, controller("Deployment", WEB)]
    assert names(advised(*NODE, given=everything)) == ["Deployment/web"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (container("1GB"), ".resources.requests.memory: '1GB' is not a quantity"),
        (container(limit="-1Gi"), ".resources.limits.memory: -1Gi is negative"),
        (container(limit="9e99"), ".resources.limits.memory: 9e99 is too large"),
        (container(limit=["1Gi"]), ".resources.limits.memory: is not a quantity"),
        (container("2Gi", "1Gi"), ".resources.requests.memory: is more than the limit"),
        (container(resources={"limit": {}}), ".resources: Object contains unknown field `limit`"),
        (container(args="--port 80"), ".args: Expected `array | null`, got `str`"),
        ({"image": "x"}, ": Object missing required field `name`"),
    ],
)
def test_an_error_names_the_file_the_object_and_the_field(tmp_path, spec, message):
    path = tmp_path / "web.yaml"
    path.write_text(yaml.safe_dump(controller("Deployment", pod(container(name="ok"), spec))))
    field = "spec.template.spec.containers[1]"
    assert f"{path}: Deployment web: {field}{message}" in refusal(*NODE, "-f", path)


LAUGHS = "- &l0 [x]\n" + "".join(f"- &l{n + 1} [{f'*l{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "no pod or workload"),
        (OTHERS, "no pod or workload"),
        ("kind: Job\nmetadata: {name: a}", "Job a: spec.template.spec: is missing"),
        ("kind: Cronjob", "kind: 'Cronjob' is spelled CronJob"),
        ("kind: limitrange.", "is spelled LimitRange"),
        ("kind: Pod", "Pod without a name: metadata.name"),
        (pod(container(), container()), "two containers have the same name"),
        ("a: b\ntoken: hunter2: c", "line 2: not YAML or JSON"),
        ("a:\n  {{- toYaml .Values.a }}\n  b: c", "a Helm template must be rendered first"),
        (pod(container(), name="\ud800"), "not YAML or JSON"),
        (JSON[:-9], "not YAML or JSON"),
        ("a: !!int hunter2", "not YAML or JSON"),
        ("a: !hunter2", "an unknown tag"),
        ("a: !hunter2!x y", "not YAML or JSON"),
        ("a: *hunter2", "an unknown alias"),
        ("? [a]\n: b", "a key is not text"),
        ("a: !!python/name:os.getcwd ''", "not YAML or JSON"),
        (b"a: b\nc: caf\xe9", "line 2: not UTF-8"),
        ("[" * 100_000, "nested over 100 levels"),
        ("a: " + "[" * 100_000, "nest"),
        ("- " * 100_000, "nested over 100 levels"),
        ("&a [*a]", "an unknown alias"),
        (LAUGHS, "its aliases stand for over 16 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_wrong_files(given, message):
    line = refusal(*NODE, given=given)
    assert "standard input: " in line
    assert message in line
    assert "hunter2" not in line


def test_an_object_is_not_lost_to_a_missing_separator():
    text = "".join(yaml.safe_dump(pod(container(), name=name)) for name in "ab")
    assert "put --- between objects" in refusal(*NODE, given=text)


@pytest.mark.parametrize(
    ("volume", "limit", "left"),
    [
        ({"medium": "Memory"}, "9Gi", 9 << 30),
        ({"medium": "Memory", "sizeLimit": "2Gi"}, "9Gi", 2 << 30),
        ({"medium": "Memory"}, None, float("inf")),
        ({}, "9Gi", 0),
    ],
)
def test_what_an_init_container_can_leave_in_memory(volume, limit, left):
    mounts = {"volumeMounts": [{"name": "model", "mountPath": "/model"}]}
    loaded = pod(
        container(**mounts),
        container(name="proxy"),
        initContainers=[container(limit=limit, name="fetch", **mounts)],
        volumes=[{"name": "model", "emptyDir": volume}],
    )
    assert [c.preloaded for c in read(loaded).workloads[0].containers] == [0, left, 0]


def test_a_missing_file(tmp_path):
    assert "gone.yaml: No such file" in refusal(*NODE, "-f", tmp_path / "gone.yaml")


@pytest.mark.parametrize("flags", [(), ("--fail-on", "error")])
def test_a_bad_object_hides_no_other_and_fails_the_run(flags):
    absurd = yaml.safe_dump(pod(container("9e99"), name="absurd"))
    done = run(*NODE, *flags, "-o", "json", given=f"{absurd}---\na: b: c\n---\n{YAML}")
    assert done.exit_code == 1
    report = json.loads(done.stdout)
    assert names(report["containers"]) == ["Pod/web"]
    syntax, quantity = (problem["reason"] for problem in report["problems"])
    assert f"line {absurd.count(chr(10)) + 2}: not YAML" in syntax
    assert "Pod absurd: spec.containers[0].resources.requests.memory: 9e99" in quantity


def test_a_list_is_read_an_item_at_a_time(tmp_path):
    path = tmp_path / "list.yaml"
    path.write_text("items:\n" + yaml.safe_dump([WEB]) * 1000 + "kind: List\n")
    objects = read_manifests([str(path)])
    next(objects)
    tracemalloc.start()
    count = sum(1 for _ in objects)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 999
    assert peak < path.stat().st_size


@pytest.mark.parametrize(
    ("more", "rendered"),
    [
        ("# - path: scale.yaml", True),
        ("patches:\n- path: ./scale.yaml", False),
        ("- ../elsewhere  # scale.yaml", False),
    ],
)
def test_a_kustomize_patch_is_not_a_workload(tmp_path, more, rendered):
    (folder := tmp_path / "my app").mkdir()
    (folder / "web.yaml").write_text(YAML)
    (folder / "scale.yaml").write_text("kind: Deployment\nmetadata: {name: a}\nspec: {replicas: 3}")
    (folder / "kustomization.yaml").write_text(f"resources:\n- web.yaml\n{more}\n")
    done = run(*NODE, "-f", folder, "--fail-on", "warning", "-o", "json")
    assert names(json.loads(done.stdout)["containers"]) == ["Pod/web"]
    assert done.exit_code == (0 if rendered else 3)
    command = f"kubectl kustomize '{folder}' | swaplens advise -f -"
    assert (command in done.stdout) != rendered
    assert command in refusal(*NODE, "-f", folder / "kustomization.yaml")
