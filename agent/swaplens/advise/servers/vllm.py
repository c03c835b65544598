"""The host memory that vLLM's flags pin."""

import re
from collections.abc import Iterator, Mapping, Sequence

from swaplens.advise.finding import Finding
from swaplens.advise.spec import GIB, Vllm, quantity, whole_mebibytes
from swaplens.text import size

V1_IS_DEFAULT, V0_IS_GONE, SWAP_SPACE_IS_GONE = (0, 8), (0, 11), (0, 18)
V0_DEFAULT_SWAP_SPACE = 4 * GIB
PINNED_ROUNDING = 1.9  # PyTorch rounds each pinned allocation up to a power of two.

_RANKS = ("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size")
_SIZES = ("--cpu-offload-gb", "--kv-offloading-size", "--swap-space")
_UTILIZATION = "--gpu-memory-utilization"
_ALIASES = {
    **dict(zip(("-tp", "-pp", "-dp"), _RANKS, strict=True)),
    "--device-memory-utilization": _UTILIZATION,
}
_NAMES = "|".join(
    "--" + flag[2:].replace("-", "[-_]") if flag.startswith("--") else flag
    for flag in (*_RANKS, *_SIZES, _UTILIZATION, *_ALIASES)
)
# Matched in the joined text, so that flags inside `sh -c SCRIPT` count too.
_FLAG = re.compile(rf"""(?<![^\s"'])({_NAMES})["']?[=\s][\s\\]*["']?([^\s"';&|\\]*)""")
_COMMENT = re.compile(r"(?<!\S)#.*")
_VARIABLE = re.compile(r"\$[({]?(\w+)[)}]?")
_NUMBER = re.compile(r"\d{1,6}(\.\d*)?|\.\d+", re.ASCII)
_IMAGE = re.compile(r"\bvllm-openai:v?(\d{1,3})\.(\d{1,3})")


def read_flags(words: Sequence[str], env: Mapping[str, str], image: str, gpus: int) -> Vllm:
    """Take the sizing flags from a container's command and arguments, and keep nothing else."""
    flags: dict[str, float] = {}
    unreadable = []
    for name, text in _FLAG.findall(_COMMENT.sub("", "\n".join(words))):
        name = name.replace("_", "-")
        name = _ALIASES.get(name, name)
        variable = _VARIABLE.fullmatch(text)
        text = env.get(variable[1], "") if variable else text
        if _NUMBER.fullmatch(text):
            flags[name] = float(text)
        elif name in _SIZES:
            unreadable.append(name)

    tag = _IMAGE.search(image)
    version = (int(tag[1]), int(tag[2])) if tag else None
    v0_asked_for = env.get("VLLM_USE_V1") == "0"
    v0_ends = V0_IS_GONE if v0_asked_for else V1_IS_DEFAULT
    is_v0 = version < v0_ends if version else v0_asked_for
    cpu_offload, kv_offload, swap_space = (flags.get(name) for name in _SIZES)
    return Vllm(
        workers=_workers(flags, gpus),
        cpu_offload=int((cpu_offload or 0) * GIB),
        kv_offload=int((kv_offload or 0) * GIB),
        swap_space=None if swap_space is None else int(swap_space * GIB),
        gpu_memory_utilization=flags.get(_UTILIZATION),
        version=version,
        # The same image without a GPU, as in a step that fetches the model, runs no engine.
        v0_engine=is_v0 and bool(gpus or flags),
        unreadable=tuple(unreadable),
    )


def _workers(flags: Mapping[str, float], gpus: int) -> int:
    """One for each rank, but ranks beyond this container's GPUs run in other pods."""
    if not flags.keys() & _RANKS:
        return gpus or 1
    tensor, pipeline, data = (int(flags.get(name, 1)) for name in _RANKS)
    ranks = tensor * pipeline * data
    return min(ranks, gpus or ranks) or 1


def _pinned(vllm: Vllm) -> dict[str, int]:
    swap_space = V0_DEFAULT_SWAP_SPACE if vllm.swap_space is None else vllm.swap_space
    sizes = (
        vllm.cpu_offload * vllm.workers,
        vllm.kv_offload,
        swap_space * vllm.workers if vllm.v0_engine else 0,
    )
    return {name: count for name, count in zip(_SIZES, sizes, strict=True) if count}


def least_limit(vllm: Vllm) -> int:
    """The lowest limit that exceeds the pinned buffers once they are rounded up; 0 for none."""
    pinned = sum(_pinned(vllm).values())
    rounding = (pinned - vllm.kv_offload) * (PINNED_ROUNDING - 1)  # That one is a mapped file.
    return whole_mebibytes(pinned + rounding + 1) if pinned else 0


def check_flags(vllm: Vllm, limit: int | None) -> Iterator[Finding]:
    pinned, needed = _pinned(vllm), least_limit(vllm)
    if limit is not None and limit < needed:
        total = sum(pinned.values())
        parts = ", ".join(f"{size(count)} for {name}" for name, count in pinned.items())
        reason = f"vLLM pins {size(total)} of host memory, which cannot swap ({parts})"
        fix = f"Set limits.memory to {quantity(needed)} plus the server's own use, or offload less."
        if total >= limit:
            reason += f". The limit is {size(limit)}."
            yield Finding("vllm_pinned_over_limit", "error", reason, fix)
        else:
            reason += f". PyTorch may round that up to {size(needed)}, over the limit."
            yield Finding("vllm_pinned_near_limit", "warning", reason, fix)
    if vllm.swap_space is not None and not vllm.v0_engine:
        refused = vllm.version is not None and vllm.version >= SWAP_SPACE_IS_GONE
        yield Finding(
            "vllm_swap_space",
            "error" if refused else "info",
            "--swap-space is not Linux swap, and is not counted: only the old V0 engine "
            "allocated it, and vLLM 0.18 and later do not accept it.",
            "Remove it. --kv-offloading-size keeps KV cache in host memory.",
        )
    for name in vllm.unreadable:
        yield Finding(
            "vllm_flag_unreadable",
            "info",
            f"The value of {name} is not a number in the spec, so it is not counted.",
            "Write the number in the arguments, or in an env value that they refer to.",
        )
