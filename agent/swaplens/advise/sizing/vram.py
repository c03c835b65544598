"""VRAM headroom, and the step of --gpu-memory-utilization that it calls for."""

from msgspec import Struct

from swaplens.advise.finding import Finding, Severity
from swaplens.advise.history.usage import Vram
from swaplens.advise.spec import GIB, Container
from swaplens.text import size

STEP = 0.05
FULL_KV_CACHE = 0.9
LARGE_CARD = 32 * GIB  # Above it the target is that of an 80 GB card, else that of a 24 GB one.


class GpuAdvice(Struct, frozen=True):
    peak_bytes: int
    total_bytes: int
    headroom_bytes: int
    target_headroom_bytes: int
    shared: bool
    gpu_memory_utilization: float | None
    advised_gpu_memory_utilization: float | None
    kv_cache_peak_ratio: float | None = None
    preempted: bool = False


def advise_gpu(vram: Vram, container: Container, *, settled: bool = True) -> GpuAdvice:
    """`settled` if it was seen past its start, before which its cache may not be allocated."""
    target = 2 * GIB if vram.total > LARGE_CARD else GIB
    shared = vram.shared or any(name.endswith(".shared") for name in container.gpus)
    advised = current = vram.utilization or container.server.gpu_memory_utilization
    # A larger cache helps only one that fills; a smaller one would preempt even more.
    may_help = vram.preempted or vram.kv_cache is None or vram.kv_cache >= FULL_KV_CACHE
    if current is not None:
        down, up = round(current - STEP, 4), round(current + STEP, 4)
        # vLLM does not start unless its whole share is free, however little of it is then used.
        has_room = min(vram.headroom - STEP * vram.total, (1 - up) * vram.total) >= target
        if vram.headroom < target and down > 0 and not vram.preempted:
            advised = down
        elif has_room and settled and not shared and may_help:
            advised = up
    return GpuAdvice(
        vram.peak,
        vram.total,
        vram.headroom,
        target,
        shared,
        current,
        advised,
        vram.kv_cache,
        vram.preempted,
    )


def check_gpu(gpu: GpuAdvice) -> list[Finding]:
    current, advised = gpu.gpu_memory_utilization, gpu.advised_gpu_memory_utilization
    step = f"--gpu-memory-utilization from {current} to {advised}." if advised != current else ""
    free = f"{size(gpu.headroom_bytes)} of VRAM was free at the peak"
    target = f"the target of {size(gpu.target_headroom_bytes)}"
    if gpu.preempted:
        reason = f"Its KV cache ran out, so requests were preempted, and {free}."
        fix = (
            f"Raise {step}" if step else "Lower --max-num-seqs or --max-model-len, or add replicas."
        )
        return [Finding("kv_cache_full", "warning", reason, fix)]
    if gpu.headroom_bytes < gpu.target_headroom_bytes:
        if step:
            return [
                Finding("vram_headroom_low", "warning", f"{free}, under {target}.", f"Lower {step}")
            ]
        # vLLM fills a GPU on purpose unless told otherwise, so that alone is no fault.
        fix = "If it runs out of VRAM, use smaller batches or a lower --gpu-memory-utilization."
        severity: Severity = "warning" if gpu.shared else "info"
        return [Finding("vram_headroom_low", severity, f"{free}, under {target}.", fix)]
    if step:
        reason = f"{free}, so a larger KV cache still meets {target}."
        return [Finding("vram_to_spare", "info", reason, f"Raise {step}")]
    return []
