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
