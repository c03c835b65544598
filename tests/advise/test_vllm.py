import pytest

from swaplens.advise.servers.vllm import check_flags, read_flags
from tests.support.history import GIB


def codes(line, limit, gpus=1, tag="latest", **env):
    flags = read_flags(line.split(), env, f"vllm/vllm-openai:{tag}", gpus)
    return [(finding.code, finding.severity) for finding in check_flags(flags, limit * GIB)]


@pytest.mark.parametrize(
    "words",
    [
        ["--cpu-offload-gb", "10"],
        ["--cpu-offload-gb=10.0"],
        ["--cpu_offload_gb", "10"],
        ["--cpu-offload-gb", "3", "--cpu-offload-gb", "10"],
        ["--cpu-offload-gb", "$(OFFLOAD)"],
        ["sh", "-c", 'exec vllm serve m \\\n --cpu-offload-gb \\\r\n "${OFFLOAD}"; true'],
        ["sh", "-c", "vllm serve m --cpu-offload-gb 10\n# --cpu-offload-gb 99"],
    ],
)
def test_spellings(words):
    assert read_flags(words, {"OFFLOAD": "10"}, "", 1).cpu_offload == 10 * GIB


@pytest.mark.parametrize(
    ("line", "gpus", "workers"),
    [("", 4, 4), ("-tp 2", 4, 2), ("-tp 2 --data-parallel-size=2", 0, 4), ("-tp 8 -pp 2", 8, 8)],
)
def test_workers(line, gpus, workers):
    assert read_flags(line.split(), {}, "", gpus).workers == workers


def test_cpu_offload_is_per_gpu_and_may_be_rounded_up():
    assert codes("--cpu-offload-gb 10", 20, gpus=2) == [("vllm_pinned_over_limit", "error")]
    assert codes("--cpu-offload-gb 10", 37, gpus=2) == [("vllm_pinned_near_limit", "warning")]
    assert codes("--cpu-offload-gb 10", 39, gpus=2) == []


def test_kv_offloading_is_a_total():
    assert codes("--kv-offloading-size 16", 16, gpus=4) == [("vllm_pinned_over_limit", "error")]
    assert codes("--kv-offloading-size 16", 24, gpus=4) == []


@pytest.mark.parametrize(
    ("tag", "env", "expected"),
    [
        ("v0.6.3", {}, ("vllm_pinned_over_limit", "error")),
        ("v0.9.0", {"VLLM_USE_V1": "0"}, ("vllm_pinned_over_limit", "error")),
        ("v0.9.0", {}, ("vllm_swap_space", "info")),
        ("v0.12.0", {"VLLM_USE_V1": "0"}, ("vllm_swap_space", "info")),
        ("latest", {}, ("vllm_swap_space", "info")),
        ("v0.18.0", {}, ("vllm_swap_space", "error")),
    ],
)
def test_swap_space_counts_only_on_v0(tag, env, expected):
    assert codes("--swap-space 16", 32, 2, tag, **env) == [expected]


def test_v0_pins_4_gib_a_gpu_by_default():
    assert codes("", 8, gpus=2, tag="v0.6.3") == [("vllm_pinned_over_limit", "error")]
    assert codes("", 1, gpus=0, tag="v0.6.3") == []


def test_a_value_set_at_run_time_is_reported():
    assert codes("--cpu-offload-gb $(FROM_SECRET)", 1) == [("vllm_flag_unreadable", "info")]
