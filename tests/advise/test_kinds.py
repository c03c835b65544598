"""Custom kinds: where their containers lie, how many pods they make, and what those are called."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from swaplens.advise.spec import WorkloadKey
from tests.support.history import GIB, MIB
from tests.support.specs import (
    NODE,
    advised,
    codes,
    container,
    controller,
    found,
    owned,
    pod,
    read,
    run,
)

GPU = "nvidia.com/gpu"


def custom(version, kind, **spec):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "llm"}, "spec": spec}


def template(limit, **more):
    return {"spec": {"containers": [container(limit=f"{limit}Gi", **more)]}}


def sized(limit, **limits):
    return {"resources": {"limits": {"memory": f"{limit}Gi", **limits}}}


RAY = {
    "headGroupSpec": {"template": template(1)},
    "workerGroupSpecs": [
        {"groupName": "gpu", "replicas": 2, "numOfHosts": 4, "template": template(2)},
        {"groupName": "gpu-big", "minReplicas": 1, "template": template(3)},
    ],
}
RAY_ROWS = [("head", 1, 1), ("gpu", 8, 2), ("gpu-big", 1, 3)]
LWS = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"
KSERVE = "serving.kserve.io/v1beta1", "InferenceService"
WORKERS = {"size": "4", "workerTemplate": template(2)}
DYNAMO_WORKER = {
    "replicas": 2,
    "multinode": {"nodeCount": 2},
    "envs": [{"name": "GB", "value": "5"}],
    "extraPodSpec": {"mainContainer": {"args": ["--kv-offloading-size=9 --cpu-offload-gb $GB"]}},
    **sized(9, gpu="2"),
}
PROFILES = {"resourceProfiles": {"l4": {"limits": {"memory": "3Gi", GPU: "1"}}}}
KUBEAI_CONFIG = {
    "kind": "ConfigMap",
    "metadata": {"name": "kubeai-config", "namespace": "kubeai"},
    "data": {"system.yaml": yaml.safe_dump(PROFILES)},
}

# Each object; its parts with their replicas and limits in GiB; and a pod of its last part.
KINDS = [
    (custom("ray.io/v1", "RayCluster", **RAY), RAY_ROWS, "RayCluster llm llm-gpu-big-worker-x2b4c"),
    (
        custom("ray.io/v1", "RayService", rayClusterConfig=RAY),
        RAY_ROWS,
        "RayCluster llm-k7m2p llm-k7m2p-gpu-big-worker-x2b4c",
    ),
    (
        custom("ray.io/v1", "RayJob", rayClusterSpec=RAY, submitterPodTemplate=template(4)),
        [*RAY_ROWS, ("submitter", None, 4)],
        "Job llm llm-x2b4c",
    ),
    (
        custom("orchestration.aibrix.ai/v1alpha1", "RayClusterFleet", template={"spec": RAY}),
        RAY_ROWS,
        "RayCluster llm-b5d8f-k7m2p llm-b5d8f-k7m2p-gpu-big-worker-x2b4c",
    ),
    (
        custom(*KSERVE, predictor={"name": "v2", "model": sized(8)}),
        [("predictor", 1, 8)],
        "Deployment llm-v2-predictor x",
    ),
    (
        custom(
            "serving.kserve.io/v1alpha1",
            "LLMInferenceService",
            replicas=2,
            parallelism={"data": 16, "dataLocal": 4},
            template=template(1)["spec"],
            worker=template(2)["spec"],
        ),
        [("main", 2, 1), ("worker", 6, 2)],
        "StatefulSet llm-kserve-mn-1 x",
    ),
    (
        custom("nvidia.com/v1alpha1", "DynamoGraphDeployment", services={"Decode": DYNAMO_WORKER}),
        [("Decode", 4, 9)],
        "PodClique llm-0-decode-1-decode-wkr x",
    ),
    (
        custom(
            "apps.nvidia.com/v1alpha1",
            "NIMService",
            multiNode={"parallelism": {"pipeline": 3}},
            **sized(7),
        ),
        [("leader", 1, 7), ("worker", 2, 7)],
        "StatefulSet llm-lws-0 x",
    ),
    (
        custom(*LWS, replicas=2, leaderWorkerTemplate={"leaderTemplate": template(1), **WORKERS}),
        [("leader", 2, 1), ("worker", 6, 2)],
        "StatefulSet llm-1 llm-1-3",
    ),
    (custom(*LWS, leaderWorkerTemplate=WORKERS), [("worker", 4, 2)], "StatefulSet llm llm-0"),
    (
        custom(
            *KSERVE,
            predictor={"minReplicas": 2, "model": sized(8)},
            transformer={"containers": [sized(3)]},
        ),
        [("predictor", 2, 8), ("transformer", 1, 3)],
        "Deployment llm-transformer-00002-deployment x",
    ),
    (
        custom(*KSERVE, predictor={"sklearn": {"storageUri": "pvc://m"}}),
        [("predictor", 1, 2)],
        "Deployment llm-predictor x",
    ),
    (
        custom(
            "serving.kserve.io/v1alpha1",
            "LLMInferenceService",
            replicas=3,
            template=template(1)["spec"],
            prefill={"replicas": 2, "template": template(2)["spec"]},
        ),
        [("main", 3, 1), ("prefill", 2, 2)],
        "Deployment llm-kserve-prefill x",
    ),
    (
        custom(
            "nvidia.com/v1alpha1",
            "DynamoGraphDeployment",
            services={"Frontend": sized(1), "Decode": DYNAMO_WORKER},
        ),
        [("Frontend", 1, 1), ("Decode", 4, 9)],
        "Deployment llm-decode x",
    ),
    (
        custom(
            "nvidia.com/v1beta1",
            "DynamoGraphDeployment",
            components=[{"name": "Decode", "replicas": 2, "podTemplate": template(5)}],
        ),
        [("Decode", 2, 5)],
        "PodClique llm-0-decode x",
    ),
    (
        custom("kubeai.org/v1", "Model", resourceProfile="l4:2", minReplicas=1),
        [("", 1, 6)],
        "Model llm model-llm-abc-x2b4c",
    ),
    (
        custom("apps.nvidia.com/v1alpha1", "NIMService", image={"tag": "1"}, **sized(7)),
        [("", 1, 7)],
        "Deployment llm x",
    ),
    (
        custom(
            "apps.nvidia.com/v1alpha1",
            "NIMPipeline",
            services=[{"name": "embed", "enabled": True, "spec": sized(7)}],
        ),
        [("embed", 1, 7)],
        "Deployment embed x",
    ),
    (
        custom("serving.knative.dev/v1", "Service", template={"spec": {"containers": [sized(1)]}}),
        [("", None, 1)],
        "Deployment llm-00001-deployment x",
    ),
    (
        custom(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            replicatedJobs=[
                {
                    "name": "train",
                    "replicas": 2,
                    "template": {"spec": {"parallelism": 3, "template": template(1)}},
                }
            ],
        ),
        [("train", 6, 1)],
        "Job llm-train-1 x",
    ),
    (
        custom(
            "kubeflow.org/v1",
            "PyTorchJob",
            pytorchReplicaSpecs={
                "Master": {"replicas": 1, "template": template(1)},
                "Worker": {"replicas": 3, "template": template(2)},
            },
        ),
        [("Master", 1, 1), ("Worker", 3, 2)],
        "PyTorchJob llm llm-worker-2",
    ),
    (
        custom(
            "batch.volcano.sh/v1alpha1",
            "Job",
            tasks=[{"name": n, "replicas": 2, "template": template(1)} for n in ("ps", "worker")],
        ),
        [("ps", 2, 1), ("worker", 2, 1)],
        "Job llm llm-worker-0",
    ),
    (
        custom(
            "argoproj.io/v1alpha1",
            "Workflow",
            templates=[{"name": "step", "container": {"image": "x", **sized(2)}}],
        ),
        [("step", None, 2)],
        "Workflow llm llm-step-123",
    ),
]


@pytest.mark.parametrize(("manifest", "rows", "last_pod"), KINDS, ids=[k[0]["kind"] for k in KINDS])
def test_each_role_is_a_row_that_owns_its_pods(manifest, rows, last_pod):
    workloads, problems = read(manifest, KUBEAI_CONFIG)
    assert problems == []
    assert [(w.part, w.replicas, w.containers[0].memory.limit / GIB) for w in workloads] == rows
    kind, owner, name = last_pod.split()
    owns = [w.has_pod(WorkloadKey("default", kind, owner), name) for w in workloads]
    assert owns == [False] * (len(rows) - 1) + [True]
    assert not workloads[-1].has_pod(WorkloadKey("other", kind, owner), name)


def test_ray_cuts_long_names_of_pods():
    def owners(name, pod_name):
        service = custom("ray.io/v1", "RayService", rayClusterConfig=RAY)
        workloads = read(service | {"metadata": {"name": name}}).workloads
        cluster = WorkloadKey("default", "RayCluster", f"{name}-k7m2p")
        return [w.part for w in workloads if w.has_pod(cluster, pod_name)]

    assert owners("a" * 38, "a" * 38 + "-k7m2p-gpu-b-worker-x2b4c") == ["gpu-big"]
    assert owners("a" * 47, "a" * 47 + "-k7-head-x2b4c") == ["head"]
    assert owners("a" * 47, "a" * 47 + "-k7-worker-x2b4c") == []  # It may be of either group.


def test_a_custom_kind_with_a_built_in_name_gets_no_patch():
    kruise, tight = {"apiVersion": "apps.kruise.io/v1beta1"}, pod(container("1Gi", "1100Mi"))
    made = owned(tight, "StatefulSet", "web")
    made["metadata"]["ownerReferences"][0] |= kruise
    for given_ in (controller("StatefulSet", tight) | kruise, made):
        text = run(*NODE, "-o", "patch", given=given_).stdout
        assert yaml.safe_load(text) == {}
        assert "limits.memory 1332Mi" in text


def test_a_container_knows_where_it_is_sized():
    *_, group = read(KINDS[0][0]).workloads
    place = "spec.workerGroupSpecs[1].template.spec.containers[0].resources"
    assert group.containers[0].resources_at == place


def test_operators_name_containers_and_mount_shared_memory():
    names = [
        read(manifest).workloads[0].containers[0].name
        for manifest, _, _ in KINDS
        if manifest["kind"] in ("Service", "NIMService", "InferenceService")
    ]
    assert set(names) == {"kserve-container", "nim-leader", "llm-ctr", "user-container"}
    spanning = custom(*KSERVE, predictor={"model": sized(8), "workerSpec": template(9)["spec"]})
    del spanning["spec"]["predictor"]["workerSpec"]["containers"][0]["name"]
    (worker,) = read(spanning).workloads[1].containers
    assert (worker.name, worker.memory.request) == ("worker-container", 9 * GIB)
    head = {"template": template(1, limits={GPU: 2})}
    assert found(custom("ray.io/v1", "RayCluster", headGroupSpec=head)) == []
    dynamo = custom("nvidia.com/v1alpha1", "DynamoComponentDeployment", **DYNAMO_WORKER)
    (main,) = read(dynamo).workloads[0].containers
    assert [buffer.bytes / GIB for buffer in main.server.buffers] == [2 * 5, 9]
    assert "which holds 8 GiB" in main.server.findings[0].reason


def test_dynamos_components_get_what_its_operator_adds():
    main = {"name": "main", "args": ["--kv-offloading-size=$(GB)"], **sized(9)}
    worker = {"podTemplate": {"spec": {"containers": [main]}}, "replicas": 2}
    components = [
        {"name": "frontend"},
        {"name": "decode", "multinode": {"nodeCount": 3}, **worker},
        {"name": "prefill", "sharedMemorySize": "0", **worker},
    ]
    env = [{"name": "GB", "value": "5"}]
    graph = custom("nvidia.com/v1beta1", "DynamoGraphDeployment", components=components, env=env)
    rows = {row["part"]: (row["replicas"], codes(row)) for row in advised(*NODE, given=graph)}
    assert rows == {
        "frontend": (1, ["no_memory_limit"]),
        "decode": (6, ["vllm_version_unknown"]),
        "prefill": (2, ["vllm_shm_too_small", "vllm_version_unknown"]),
    }


def test_rays_autoscaler_runs_beside_the_head():
    head, *_ = read(
        custom("ray.io/v1", "RayCluster", enableInTreeAutoscaling=True, **RAY)
    ).workloads
    assert [c.memory.limit for c in head.containers] == [GIB, 512 * MIB]


def test_a_model_is_laid_over_its_runtime():
    base = container(
        "4Gi", "8Gi", "kserve-container", limits={"cpu": 1}, args=["--cpu-offload-gb=3"]
    )
    runtime = custom("serving.kserve.io/v1alpha1", "ClusterServingRuntime", containers=[base])
    service = custom(*KSERVE, predictor={"model": {"runtime": "llm", **sized(16)}})
    (model,) = read(service, runtime).workloads[0].containers
    assert (model.memory.request, model.memory.limit) == (4 * GIB, 16 * GIB)
    assert model.server.buffers[0].bytes == 3 * GIB
    assert found(service) == [("defaults_assumed", "info")]


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (custom("example.com/v1", "Db", **sized(1)), "Db llm: not judged: no container is known"),
        (custom("sparkoperator.k8s.io/v1", "App", driver={"memory": "2g"}), "for spec.driver"),
        (custom("example.com/v1", "Db", template=template(1), x=sized(1)), "for spec.x.resources"),
        (custom("example.com/v1", "Db", pod=template("${N}")), "is not a quantity"),
        (custom("kubeai.org/v1", "Model", resourceProfile="l4:1"), "KubeAI's ConfigMap"),
        (custom(*KSERVE, default={}), "spec.predictor has no model"),
        (custom("serving.kserve.io/v1alpha1", "LLMInferenceService"), "no container of its own"),
        (custom("argoproj.io/v1", "Application", values="a:\n memory: 1Gi"), "for spec.values"),
        (
            custom(
                "ray.io/v1", "RayService", serveConfigV2="cpu_offload_gb: 9", rayClusterConfig=RAY
            ),
            "serveConfigV2 offloads",
        ),
        ({"server": sized(1)}, "a document without a kind holds resources"),
    ],
)
def test_what_holds_resources_never_passes_in_silence(manifest, cause):
    given = [pod(container("1Gi", "2Gi")), manifest]
    done = run(*NODE, "--fail-on", "warning", given=given)
    assert done.exit_code == 3
    assert cause in " ".join(done.output.split())
    assert run(*NODE, given=given).exit_code == 0


def test_capacity_and_quota_are_not_workloads():
    quota = custom("v1", "ResourceQuota", hard={"memory": "1Gi"})
    pool = custom("karpenter.sh/v1", "NodePool", limits={"memory": "1Ti"})
    guest = custom("ray.io/v1", "RayJob", clusterSelector={"ray.io/cluster": "a"})
    assert read(quota, pool, guest, custom("v1", "Service", ports=[])) == ([], [])


def test_pods_of_one_owner_are_told_apart_by_role_and_size():
    sizes = {"head-a": 1, "gpu-worker-b": 2, "gpu-worker-c": 2, "cpu-worker-d": 2, "e": 3, "f": 4}
    pods = [owned(pod(container(f"{n}Gi")), "RayCluster", "llm", s) for s, n in sizes.items()]
    workloads = read(*pods).workloads
    assert [(w.part, w.replicas) for w in workloads] == [
        ("head", 1),
        ("gpu-worker", 2),
        ("cpu-worker", 1),
        ("llm-e", 1),
        ("llm-f", 1),
    ]
    for name, part in (("llm-gpu-worker-z", "gpu-worker"), ("llm-e", "llm-e")):
        assert [w.part for w in workloads if w.has_pod(w.key, name)] == [part]
    assert len(read(*pods, KINDS[0][0]).workloads) == len(RAY_ROWS)


def test_pods_beside_the_object_that_made_them_count_once():
    leader = owned(pod(container()), "StatefulSet", "llm", "0")
    workloads = read(leader, custom(*LWS, leaderWorkerTemplate=WORKERS)).workloads
    assert [workload.key.kind for workload in workloads] == ["LeaderWorkerSet"]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@settings(max_examples=400)
@given(st.data(), st.sampled_from([None, "a.b[", -1, True, [], ["x"], [{}], {}, {1: {"a.b": 2}}]))
def test_a_field_of_the_wrong_type_spoils_only_its_object(data, wrong):
    manifest = yaml.safe_load(yaml.safe_dump(data.draw(st.sampled_from(KINDS))[0]))
    parent, key = data.draw(st.sampled_from(list(places(manifest["spec"]))))
    parent[key] = wrong
    assert read(manifest, KUBEAI_CONFIG, pod(container())).workloads[-1].key.name == "web"
