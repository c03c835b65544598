"""Finds a failed GPU allocation at the end of a container's log. Only its sizes leave this file.

The runtime writes each line as:

    2027-01-02T03:12:07.123456789Z stderr F torch.OutOfMemoryError: CUDA out of memory. Tried to

Docker writes:

    {"log":"torch.OutOfMemoryError: CUDA out","stream":"stderr","time":"2027-01-02T03:12:07.123Z"}
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Literal

from msgspec import Struct

from swaplens.model.identity.pods import Termination

Library = Literal["PyTorch", "vLLM", "llama.cpp", "CUDA"]
# What was short: any free VRAM, the share that vLLM claims at its start, or its KV cache within it.
Shortage = Literal["vram", "share", "kv_cache"]

_BEFORE_END_SECONDS = 120  # A program that lived longer had dealt with the error.
_END_PRECISION = 2  # A status has whole seconds.
# A clean end, or one on request. vLLM ends so when its engine has died, and then says so.
_ORDERLY_EXITS = (0, 137, 143)
_ENGINE_DIED = re.compile(rb"EngineDeadError|Engine core initialization failed")
_LINE_TIME = re.compile(rb'(?:\{.*"time":")?(?P<time>[0-9T:.+Z-]{20,40})')
_UNITS = {b"bytes": 1, b"KiB": 1 << 10, b"MiB": 1 << 20, b"GiB": 1 << 30}


def _pattern(text: str) -> re.Pattern[bytes]:
    """`<name>` stands for a size, whose unit is GiB where none follows."""
    size = r"(?P<\1>[0-9]{1,12}(?:[.][0-9]{1,9})?(?: (?:bytes|[KMG]iB))?)"
    return re.compile(re.sub(r"<(\w+)>", size, text).encode())


_TORCH = r"CUDA out of memory\. Tried to allocate <requested>"
# The most telling first.
_ERRORS: dict[tuple[Library, Shortage], tuple[str, ...]] = {
    # c10/cuda/CUDACachingAllocator.cpp. Version 2.1 has "capacty", and earlier ones brackets.
    ("PyTorch", "vram"): (
        rf"{_TORCH}\. GPU \d+ has a total capaci?ty of <total> of which <free> is free",
        rf"{_TORCH} \(GPU \d+; <total> total capacity; [^;]+ allocated; <free> free",
        _TORCH,
        r"CUDA out of memory",
    ),
    # vllm/v1/worker/gpu_worker.py
    ("vLLM", "share"): (
        r"Free memory on device (?:\S+ )?\(<free>/<total>\) on startup is less than desired GPU"
        r" memory utilization \([0-9.]+, <requested>\)",
    ),
    # vllm/v1/core/kv_cache_utils.py
    ("vLLM", "kv_cache"): (
        r"[ (]<requested> KV cache is needed, which is larger than the available KV cache memory"
        r" \(<free>\)",
        r"No available memory for the cache blocks",
        r"is larger than the maximum number of tokens that can be stored in KV cache",
    ),
    # ggml/src/ggml-cuda/ggml-cuda.cu
    ("llama.cpp", "vram"): (r"allocating <requested> on device \d+: cudaMalloc failed: out of",),
    # The runtime's own words, as both PyTorch and llama.cpp pass them on.
    ("CUDA", "vram"): (r"CUDA error: out of memory",),
}


class AllocationError(Struct, frozen=True, omit_defaults=True):
    """Captures hold it, so its field names are fixed."""

    library: Library
    shortage: Shortage
    time: float
    requested: int | None = None
    free: int | None = None
    total: int | None = None


def find_error(tails: Iterable[bytes], end: Termination) -> AllocationError | None:
    """The error that ended this run. The tails may be of other runs too."""
    text = b"\n".join(tails)
    if end.exit_code in _ORDERLY_EXITS and not any(_during(end, _ENGINE_DIED, text)):
        return None
    forms = ((kind, form) for kind, forms in _ERRORS.items() for form in forms)
    for (library, shortage), form in forms:
        if found := max(_during(end, _pattern(form), text), key=itemgetter(0), default=None):
            time, match = found
            sizes = {name: _bytes(size) for name, size in match.groupdict().items()}
            return AllocationError(library, shortage, time, **sizes)
    return None


def _during(
    end: Termination, pattern: re.Pattern[bytes], text: bytes
) -> Iterator[tuple[float, re.Match[bytes]]]:
    """The matches in the run's last lines, each with its time."""
    first = max(end.started or 0, (end.time or 0) - _BEFORE_END_SECONDS)
    last = (end.time or math.inf) + _END_PRECISION
    for match in pattern.finditer(text):
        start = text.rfind(b"\n", 0, match.start()) + 1
        if not (stamp := _LINE_TIME.match(text, start)):  # The first line of a tail is cut.
            continue
        with suppress(ValueError, OverflowError):
            if (
                first
                <= (time := datetime.fromisoformat(stamp["time"].decode()).timestamp())
                <= last
            ):
                yield time, match


def _bytes(size: bytes) -> int:
    number, _, unit = size.partition(b" ")
    return min(round(float(number) * _UNITS[unit or b"GiB"]), (1 << 63) - 1)
