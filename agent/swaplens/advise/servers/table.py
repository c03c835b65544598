"""The settings by which servers take host memory. A new server adds a row to `BUFFERS`."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from swaplens.advise.servers.launch import Launch
from swaplens.advise.spec import GIB, MIB

GB = 10**9
# PyTorch rounds each pinned allocation up to a power of two. These are the ratios reported.
WEIGHTS_ROUNDING, KV_ROUNDING = 1.9, 1.92
V1_IS_DEFAULT, V0_IS_GONE, SWAP_SPACE_IS_GONE, KV_IS_IN_SHM = (0, 8), (0, 11), (0, 18), (0, 27)

_PER_RANK = "cpu_bytes_to_use_per_rank"

Condition = Callable[[Launch], object]


class Buffer(NamedTuple):
    server: str
    names: tuple[str, ...]  # Its spellings. The first that is set wins.
    unit: int | None  # None where the setting does not give a size.
    per: Literal["worker", "engine", "container"] = "worker"
    when: Condition = lambda launch: True
    default: float = 0
    default_when: Condition = lambda launch: False
    rounding: float = 1
    pinned: bool = True
    in_shm: bool = False


def runs_v0(launch: Launch) -> bool:
    """Whether it is vLLM's old engine, the only one that allocated --swap-space."""
    asked_for, version = launch.text("VLLM_USE_V1") == "0", launch.vllm_version
    return version < (V0_IS_GONE if asked_for else V1_IS_DEFAULT) if version else asked_for


def _serves_v0(launch: Launch) -> bool:
    # The same image without a GPU, as in a step that fetches the model, runs no engine.
    return runs_v0(launch) and bool(launch.gpus or launch.workers > 1)


def _pins_weights(launch: Launch) -> bool:
    return not launch.enabled("VLLM_WEIGHT_OFFLOADING_DISABLE_PIN_MEMORY")


def _kv_tier(launch: Launch) -> str:
    """Where vLLM keeps offloaded KV cache. A release that is unknown is taken to be recent."""
    if launch.text("--kv-offloading-backend").startswith("lmcache"):
        return "lmcache"
    if launch.enabled("VLLM_USE_SIMPLE_KV_OFFLOAD") or "SimpleCPU" in launch.connectors:
        return "heap"
    return "heap" if (launch.vllm_version or KV_IS_IN_SHM) < KV_IS_IN_SHM else "shm"


def _kv_offload(name: str, unit: int, when: Condition) -> tuple[Buffer, Buffer]:
    tier = Buffer("vLLM", (name,), unit, "engine")
    return (
        tier._replace(when=lambda s: when(s) and _kv_tier(s) == "heap", rounding=KV_ROUNDING),
        tier._replace(when=lambda s: when(s) and _kv_tier(s) == "shm", in_shm=True),
    )


def locks_model(launch: Launch) -> bool:
    mode = launch.text("--load-mode", "LLAMA_ARG_LOAD_MODE")
    return "mlock" in mode or launch.enabled("--mlock", "LLAMA_ARG_MLOCK")


def _hicache(launch: Launch) -> bool:
    return launch.enabled("--enable-hierarchical-cache")


BUFFERS = (
    Buffer(
        "vLLM",
        ("--cpu-offload-gb",),
        GIB,
        when=lambda s: s.server != "SGLang" and _pins_weights(s),
        rounding=WEIGHTS_ROUNDING,
    ),
    Buffer("vLLM", ("--cpu-offload-gb",), GIB, when=lambda s: not _pins_weights(s), pinned=False),
    Buffer("vLLM", ("--offload-group-size",), None),
    Buffer(
        "vLLM",
        ("--swap-space",),
        GIB,
        when=runs_v0,
        default=4,
        default_when=_serves_v0,
        rounding=WEIGHTS_ROUNDING,
    ),
    *_kv_offload("--kv-offloading-size", GIB, lambda s: True),
    *_kv_offload("cpu_bytes_to_use", 1, lambda s: not s.given("--kv-offloading-size", _PER_RANK)),
    Buffer("vLLM", (_PER_RANK,), 1, rounding=KV_ROUNDING),
    Buffer("vLLM", ("num_cpu_blocks",), None),
    Buffer("vLLM", ("VLLM_CPU_KVCACHE_SPACE",), GIB, when=lambda s: not s.gpus, pinned=False),
    Buffer("LMCache", ("--kv-offloading-size",), GIB, "engine", lambda s: _kv_tier(s) == "lmcache"),
    Buffer(
        "LMCache",
        ("max_local_cpu_size", "LMCACHE_MAX_LOCAL_CPU_SIZE"),
        GIB,
        when=lambda s: _kv_tier(s) != "lmcache",
        default=5,
        default_when=lambda s: "LMCacheConnector" in s.connectors,
    ),
    Buffer("Dynamo", ("DYN_KVBM_CPU_CACHE_GB",), GB, "container"),
    Buffer("SGLang", ("--hicache-size",), GB, when=_hicache),
    Buffer(
        "SGLang",
        ("--hicache-ratio",),
        None,
        when=lambda s: _hicache(s) and not s.enabled("--hicache-size"),
        default=2,
        default_when=_hicache,
    ),
    Buffer(
        "SGLang",
        ("--cpu-offload-gb",),
        GIB,
        when=lambda s: s.server == "SGLang",
        rounding=WEIGHTS_ROUNDING,
    ),
    Buffer(
        "llama.cpp",
        ("--cache-ram", "-cram", "LLAMA_ARG_CACHE_RAM"),
        MIB,
        "container",
        when=lambda s: s.server == "llama.cpp" or s.given("LLAMA_ARG_CACHE_RAM"),
        default=8192,
        default_when=lambda s: s.server == "llama.cpp",
        pinned=False,
    ),
)
GPU_UTILIZATION = ("--gpu-memory-utilization", "--device-memory-utilization")
KV_CACHE_BYTES = ("--kv-cache-memory-bytes", "--kv-cache-memory")  # vLLM then ignores the above.
