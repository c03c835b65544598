import pytest

from swaplens.advise.history.usage import Vram
from swaplens.advise.sizing.vram import advise_gpu, check_gpu
from swaplens.advise.spec import GIB, Container, ServerMemory


@pytest.mark.parametrize(
    ("card", "free", "shared", "current", "advised", "severities"),
    [
        (80, 1.9, False, 0.95, 0.9, ["warning"]),
        (80, 2, False, 0.9, 0.9, []),
        (80, 5.9, False, 0.9, 0.9, []),  # A step takes 4 GiB.
        (80, 6, False, 0.85, 0.9, ["info"]),
        (80, 30, True, 0.45, 0.45, []),
        (80, 30, False, 0.98, 0.98, []),
        (80, 8, False, 0.95, 0.95, []),  # At 1.0 it would not start.
        (24, 0.9, True, 0.45, 0.4, ["warning"]),
        (24, 1.5, False, 0.9, 0.9, []),
        (24, 2.3, False, 0.9, 0.95, ["info"]),
        (80, 0.5, False, None, None, ["info"]),
        (80, 30, False, None, None, []),
    ],
)
def test_step(card, free, shared, current, advised, severities):
    vram = Vram(int((card - free) * GIB), card * GIB, int(free * GIB), shared)
    gpu = advise_gpu(vram, Container("app", server=ServerMemory(gpu_memory_utilization=current)))
    assert gpu.advised_gpu_memory_utilization == advised
    assert [finding.severity for finding in check_gpu(gpu)] == severities


@pytest.mark.parametrize(
    ("free", "kv_cache", "preempted", "advised", "codes"),
    [
        (10, 0.4, False, 0.8, []),
        (10, 0.95, False, 0.85, ["vram_to_spare"]),
        (10, 0.7, True, 0.85, ["kv_cache_full"]),
        (1, 0.4, False, 0.75, ["vram_headroom_low"]),
        (1, 1, True, 0.8, ["kv_cache_full"]),
    ],
)
def test_the_step_follows_the_kv_cache_and_the_running_value(
    free, kv_cache, preempted, advised, codes
):
    vram = Vram((80 - free) * GIB, 80 * GIB, free * GIB, False, kv_cache, preempted, 0.8)
    gpu = advise_gpu(vram, Container("app", server=ServerMemory(gpu_memory_utilization=0.5)))
    assert gpu.advised_gpu_memory_utilization == advised
    assert [finding.code for finding in check_gpu(gpu)] == codes


def test_no_step_up_while_it_is_starting():
    app = Container("app", server=ServerMemory(gpu_memory_utilization=0.9))
    gpu = advise_gpu(Vram(20 * GIB, 80 * GIB, 60 * GIB, False), app, settled=False)
    assert gpu.advised_gpu_memory_utilization == 0.9
