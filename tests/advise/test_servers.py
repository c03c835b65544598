"""The host memory that servers take, told from their flags, env and files."""

import json

import pytest

from tests.support.history import GIB, MIB
from tests.support.specs import NODE, container, found, pod, read, run

VLLM, SGLANG = "vllm/vllm-openai", "lmsysorg/sglang:v0.5.5"
LLAMA = "ghcr.io/ggml-org/llama.cpp:server"
OVER, NEAR = ("vllm_pinned_over_limit", "error"), ("vllm_pinned_near_limit", "warning")
UNREAD, UNKNOWN = ("server_settings_unread", "warning"), ("host_memory_unknown", "info")
SHM = {"emptyDir": {"medium": "Memory"}}


def server(words, limit=60, gpus=1, image=f"{VLLM}:v0.28.0", mounts=None, fields=(), **env):
    mounts = {"/dev/shm": SHM} if mounts is None else mounts
    spec = container(
        limit=f"{limit}Gi",
        limits={"nvidia.com/gpu": gpus},
        image=image,
        args=words.split() if isinstance(words, str) else words,
        env=[
            {"name": name, "valueFrom" if isinstance(value, dict) else "value": value}
            for name, value in env.items()
        ],
        volumeMounts=[{"name": path, "mountPath": path} for path in mounts],
    )
    return pod(spec | dict(fields), volumes=[{"name": p, **v} for p, v in mounts.items()])


def taken(*objects):
    (workload,) = read(*objects).workloads
    return sum(buffer.bytes for buffer in workload.containers[0].server.buffers)


def script(text):
    return ["/bin/bash", "-ec", text]


def connector(name, **extra):
    config = {"kv_connector": name, "kv_connector_extra_config": extra}
    return ["--kv-transfer-config", json.dumps(config)]


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": data}


@pytest.mark.parametrize(
    "words",
    [
        ["--cpu-offload-gb", 10],
        ["--cpu-offload-gb=10.0"],
        ["--cpu_offload_gb", "10"],
        ["--cpu-offload-gb 10"],
        ["--cpu-offload-gb", "3", "--cpu-offload-gb", "10"],
        ["--cpu-offload-gb", "$(OFFLOAD)"],
        script('exec vllm serve m \\\n --cpu-offload-gb \\\r\n "${OFFLOAD}"; true'),
        script("vllm serve m --cpu-offload-gb 10\n# it's not --cpu-offload-gb 99"),
        script('echo "replica #1" && vllm serve m --cpu-offload-gb 10'),
        script('vllm serve m --cpu-offload-gb 10 &\necho "try --cpu-offload-gb 99"'),
        script("vllm serve m ${EXTRA}"),
        script("vllm serve m $(EXTRA)"),
        script('eval "exec vllm serve m $EXTRA"'),
        script("export N=10; vllm serve $(cat /name) --cpu-offload-gb=$N"),
        script("vllm serve m --cpu-offload-gb ${UNSET:-10}"),
        script("vllm serve m --cpu-offload-gb ${OFFLOAD:-3}"),
        script('A="--port 1"\nA="$A --cpu-offload-gb 10"\nA+=" --x"\nvllm serve m $A'),
        script('A=(--cpu-offload-gb 10)\nvllm serve m "${A[@]}"'),
        ["--cpu-offload-gb", "99", "--cpu-offload-gb", "10"],
        script("if [ $A ]; then vllm --cpu-offload-gb 10; else vllm --cpu-offload-gb 0; fi"),
        script("N=99\nN=1\nif [ $A ]; then N=10; else N=0; fi\nvllm --cpu-offload-gb $N"),
        script('N=10\n[ -n "$SMALL" ] && N=0\nvllm --cpu-offload-gb $N'),
        script('if [ $B ]; then A="--cpu-offload-gb 10"; else A=""; fi\nvllm serve m $A'),
        script("case $B in a) A=--cpu-offload-gb=10;; *) A=--cpu-offload-gb=2;; esac; vllm $A"),
        script('A="--cpu-offload-gb 10"\n' + 'if [ $B ]; then A="$A --x"; fi\n' * 30 + "vllm $A"),
        script('A=(\n--cpu-offload-gb\n10\n)\nvllm serve m "${A[@]}"'),
        script('vllm ${OFFLOAD:+--cpu-offload-gb "$OFFLOAD"} ${UNSET:+--cpu-offload-gb 99}'),
        script("vllm serve m --cpu-offload-gb ${UNSET:-${OFFLOAD}}"),
        script("vllm serve m --cpu-offload-gb ${OFFLOAD:?is not set}"),
        script("sh -c 'vllm serve m --cpu-offload-gb $OFFLOAD'"),
    ],
)
def test_spellings(words):
    assert taken(server(words, OFFLOAD="10", EXTRA="--cpu-offload-gb $(OFFLOAD)")) == 10 * GIB


@pytest.mark.parametrize(
    ("line", "gpus", "workers", "engines"),
    [
        ("", 4, 4, 1),
        ("-tp 2", 4, 2, 1),
        ("-tp 2 --data-parallel-size=2", 0, 4, 2),
        ("-tp 8 -pp 2", 8, 8, 1),
        ("-tp $(UNKNOWN) -pp 1", 4, 4, 1),
        ("-tp 2 -dp $(UNKNOWN)", 8, 8, 4),
        ("-tp 2 -dp 16", 8, 8, 4),
        ("-dp 16 --data-parallel-size-local 2", 0, 2, 2),
        ("-dp 4 --data-parallel-rank 1", 0, 1, 1),
    ],
)
def test_weights_count_for_each_worker_and_kv_for_each_engine(line, gpus, workers, engines):
    assert taken(server(f"{line} --cpu-offload-gb 1", gpus=gpus)) == workers * GIB
    assert taken(server(f"{line} --kv-offloading-size 1", gpus=gpus)) == engines * GIB


OFFLOADING = connector("OffloadingConnector", cpu_bytes_to_use=3 * GIB)
LMCACHE = connector("LMCacheConnectorV1")


@pytest.mark.parametrize(
    ("words", "more", "count"),
    [
        (OFFLOADING, {}, 3 * GIB),
        (script(f"vllm serve m {OFFLOADING[0]} '{OFFLOADING[1]}'"), {}, 3 * GIB),
        (script(f"vllm serve m {OFFLOADING[0]} {json.dumps(OFFLOADING[1])}"), {}, 3 * GIB),
        (script(f'vllm serve m {OFFLOADING[0]} "$KV"'), {"KV": OFFLOADING[1]}, 3 * GIB),
        (connector("MultiConnector", connectors=[json.loads(OFFLOADING[1])]), {}, 3 * GIB),
        ("--kv-transfer-config.kv_connector_extra_config.cpu_bytes_to_use=1e9", {}, 10**9),
        ([*OFFLOADING, "--kv-offloading-size=8"], {}, 8 * GIB),
        ([], {"VLLM_ADDITIONAL_ARGS": "--cpu-offload-gb=4"}, 8 * GIB),
        (LMCACHE, {}, 10 * GIB),
        (LMCACHE, {"LMCACHE_MAX_LOCAL_CPU_SIZE": "20"}, 40 * GIB),
        (connector("LMCacheConnectorV1", **{"lmcache.max_local_cpu_size": 7}), {}, 14 * GIB),
        ("--kv-offloading-backend lmcache --kv-offloading-size 9", {}, 9 * GIB),
        ([], {"DYN_KVBM_CPU_CACHE_GB": "30"}, 30 * 10**9),
        ("--tp 2 --enable-hierarchical-cache --hicache-size 9", {"image": SGLANG}, 18 * 10**9),
        ("--hicache-size 9", {"image": SGLANG}, 0),
        ("--cpu-offload-gb 3", {"image": SGLANG}, 6 * GIB),
        ([], {"image": LLAMA}, 8 * GIB),
        ("/app/llama-server -cram 100", {"image": "mine"}, 100 * MIB),
        ([], {"image": LLAMA, "LLAMA_ARG_CACHE_RAM": "0"}, 0),
    ],
)
def test_each_row_on_two_gpus(words, more, count):
    assert taken(server(words, gpus=2, **more)) == count


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (server("--cpu-offload-gb 10", 20, 2), [OVER]),
        (server("--cpu-offload-gb 10", 37, 2), [NEAR]),
        (server("--cpu-offload-gb 10", 39, 2), []),
        (server("--kv-offloading-size 16", 16, 4), [OVER]),
        (server("--kv-offloading-size 16", 24, 4), []),
        (server("--kv-offloading-size 16", 24, 4, f"{VLLM}:v0.26.1"), [NEAR]),
        (server("--kv-offloading-size 16", image="mine:0.9"), [("vllm_version_unknown", "info")]),
        (server([], 8, 2, f"{VLLM}:v0.6.3"), [OVER]),
        (server([], 8, 2, f"mirror.example:5000/{VLLM}:v0.6.3@sha256:0"), [OVER]),
        (server([], 1, 0, f"{VLLM}:v0.6.3"), []),
        (server([], 8, 2, "lmcache/vllm-openai:v0.3.9"), []),
        (server("--cpu-offload-gb $(FROM_SECRET)"), [("vllm_flag_unreadable", "info")]),
        (server(script("vllm serve m $EXTRA_ARGS")), []),
        (server(script("vllm serve m $EXTRA_ARGS"), EXTRA_ARGS={"secretKeyRef": {}}), [UNREAD]),
        (server("--config /etc/vllm.yaml"), [UNREAD]),
        (server("--config /etc/router.yaml", image="vllm/vllm-router"), []),
        (server("/s/go.sh", mounts={"/s": {"configMap": {"name": "absent"}}}), [UNREAD]),
        (server("--enable-hierarchical-cache", image=SGLANG), [UNKNOWN]),
        (
            server("--enable-hierarchical-cache --hicache-size 70", image=SGLANG),
            [("server_pinned_over_limit", "error")],
        ),
        (server([], 6, 0, LLAMA), [("server_cache_over_limit", "warning")]),
        (server([], 6, 0, VLLM_CPU_KVCACHE_SPACE="8"), [("server_cache_over_limit", "warning")]),
        (server("--cpu-offload-gb 10", 12, VLLM_WEIGHT_OFFLOADING_DISABLE_PIN_MEMORY="1"), []),
        (server("--offload-group-size 8"), [UNKNOWN]),
        (server("--cache-ram 1024", 6, 0, LLAMA), []),
        (server("--cache-ram -1", 6, 0, LLAMA), [UNKNOWN]),
        (server("--mlock --cache-ram 0", 6, 0, LLAMA), [UNKNOWN]),
    ],
)
def test_findings(manifest, expected):
    assert found(manifest) == expected


@pytest.mark.parametrize(
    ("tag", "env", "expected"),
    [
        ("v0.6.3", {}, OVER),
        ("v0.9.0", {"VLLM_USE_V1": "0"}, OVER),
        ("v0.9.0", {}, ("vllm_swap_space", "info")),
        ("v0.12.0", {"VLLM_USE_V1": "0"}, ("vllm_swap_space", "info")),
        ("latest", {}, ("vllm_swap_space", "info")),
        ("v0.18.0", {}, ("vllm_swap_space", "error")),
    ],
)
def test_swap_space_counts_only_on_v0(tag, env, expected):
    assert found(server("--swap-space 16", 32, 2, f"{VLLM}:{tag}", **env)) == [expected]


@pytest.mark.parametrize(
    ("image", "bound", "severity"),
    [
        (f"{VLLM}:v0.28.0", None, "error"),
        (f"{VLLM}:v0.28.0", "2Gi", "error"),
        (f"{VLLM}:v0.28.0", "9Gi", None),
        (f"{VLLM}:v0.26.0", None, None),
        (VLLM, "2Gi", "error"),
        ("mine", "2Gi", "warning"),
    ],
)
def test_the_kv_tier_must_fit_in_shared_memory(image, bound, severity):
    mounts = {"/dev/shm": {"emptyDir": {"medium": "Memory", "sizeLimit": bound}}} if bound else {}
    manifest = server("--kv-offloading-size 8", image=image, mounts=mounts)
    assert dict(found(manifest)).get("vllm_shm_too_small") == severity


WHOLE = {"/etc/m/": {"configMap": {"name": "c"}}}
RENAMED = {"configMap": {"name": "c", "items": [{"key": "vllm", "path": "a.yaml"}]}}
ONE_FILE = {"volumeMounts": [{"name": "/etc/m/", "mountPath": "/v.yaml", "subPath": "vllm"}]}


@pytest.mark.parametrize(
    ("manifest", "gibibytes"),
    [
        (server("--config /etc/m/vllm", gpus=4, mounts=WHOLE), 2 * 3 + 1),
        (server("--cpu-offload-gb 5 --config=/etc/m/vllm", gpus=4, mounts=WHOLE), 2 * 5 + 1),
        (server("--config /m/a.yaml", mounts={"/m": {"projected": {"sources": [RENAMED]}}}), 4),
        (server("--config /v.yaml", mounts=WHOLE, fields=ONE_FILE), 4),
        (server("bash /etc/m/start", mounts=WHOLE), 6),
        (server(LMCACHE, mounts=WHOLE, LMCACHE_CONFIG_FILE="/etc/m/lmcache"), 11),
        (server("--cpu-offload-gb $(X)", X={"configMapKeyRef": {"name": "c", "key": "GB"}}), 7),
        (
            server("--cpu-offload-gb $(GB)", fields={"envFrom": [{"configMapRef": {"name": "c"}}]}),
            7,
        ),
    ],
)
def test_settings_in_a_config_map(manifest, gibibytes):
    settings = config_map(
        vllm="tensor-parallel-size: 2\ncpu_offload_gb: 3\nkv-transfer-config:\n"
        f"  kv_connector_extra_config: {{cpu_bytes_to_use: {GIB}}}\n",
        start="#!/bin/sh\nvllm serve m --cpu-offload-gb 6\n",
        lmcache="max_local_cpu_size: 11.0\n",
        GB="7",
    )
    assert taken(manifest, settings) == gibibytes * GIB


@pytest.mark.parametrize(
    ("words", "image"),
    [
        (["./run.sh"], VLLM),
        (script("cd /c && bash run.sh"), VLLM),
        (["/bin/sh", "/c/start"], VLLM),
        (script(". /c/env; vllm serve m --cpu-offload-gb $N"), VLLM),
        (script("vllm serve m $(cat /c/flags)"), VLLM),
        (["--config", "vllm.yaml"], VLLM),
        (["--config", "/c/vllm.yaml"], "example/own-build"),
    ],
)
def test_ways_to_name_a_mounted_file(words, image):
    line = "vllm serve m --cpu-offload-gb 10"
    files = {"run.sh": line, "start": line, "env": "N=10", "flags": "--cpu-offload-gb\n10\n"}
    manifest = server(words, image=image, mounts={"/c": {"configMap": {"name": "c"}}})
    data = config_map(**files, **{"vllm.yaml": "cpu-offload-gb: 10"})
    assert taken(manifest, data) == 10 * GIB


def test_a_command_in_an_absent_config_map_is_reported():
    assert found(server(["/c/start"], mounts={"/c": {"configMap": {"name": "c"}}})) == [UNREAD]


def test_a_size_for_each_rank_replaces_the_total():
    sizes = {"cpu_bytes_to_use": GIB, "cpu_bytes_to_use_per_rank": 3 * GIB}
    assert taken(server(connector("SimpleCPUOffloadConnector", **sizes), gpus=2)) == 6 * GIB


def test_a_load_mode_can_lock_the_model():
    assert found(server("--load-mode mmap+mlock", image=LLAMA)) == [UNKNOWN]
    assert found(server("--load-mode mmap", image=LLAMA)) == []


def test_variables_that_multiply_are_cut_short_and_reported():
    assert found(server(script("A=xx;" + "A=$A$A;" * 60))) == [UNREAD]


@pytest.mark.parametrize("output", ["table", "json", "patch"])
def test_no_text_of_env_or_arguments_is_shown(output):
    words = "--config /hunter2 --kv-offloading-size hunter2 --kv-transfer-config $hunter2"
    manifest = server(words, LMCACHE_CONFIG_FILE="hunter2", LMCACHE_MAX_LOCAL_CPU_SIZE="hunter2")
    assert len(found(manifest)) == 5
    assert "hunter2" not in run(*NODE, "-o", output, given=manifest).output


@pytest.mark.parametrize(("more", "expected"), [("", 0.8), ("--kv-cache-memory-bytes 9G", None)])
def test_a_cache_in_bytes_leaves_no_share_to_tune(more, expected):
    (workload,) = read(server(f"--gpu-memory-utilization 0.8 {more}")).workloads
    assert workload.containers[0].server.gpu_memory_utilization == expected
