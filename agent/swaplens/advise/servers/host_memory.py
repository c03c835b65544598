"""Adds up the host memory that a server takes, and holds it against the container's bounds."""

from collections.abc import Iterator, Sequence

from swaplens.advise.finding import Finding
from swaplens.advise.servers import table
from swaplens.advise.servers.launch import Launch
from swaplens.advise.spec import HostBuffer, ServerMemory, quantity, whole_mebibytes
from swaplens.text import size

_SEE_HISTORY = "Leave room for it under the limit, or size the container with --prometheus."


def read_server(launch: Launch, shm: int | None) -> ServerMemory:
    """Keep the sizes and nothing else. `shm` is what /dev/shm holds, if that is bounded."""
    buffers, findings = [], []
    for row in table.BUFFERS:
        name = launch.given(*row.names)
        if not (name or row.default_when(launch)) or not row.when(launch):
            continue
        count = launch.number(*row.names) if name else row.default
        setting = name or f"the default of {row.names[0]}"
        if count is None:
            findings.append(_unreadable(row.server, setting))
        elif count < 0 or (count and row.unit is None):
            reason = f"{row.server} takes host memory for {setting}, and the spec gives no size."
            findings.append(Finding("host_memory_unknown", "info", reason, _SEE_HISTORY))
        elif count and row.unit:
            copies = {"worker": launch.workers, "engine": launch.engines, "container": 1}[row.per]
            total = int(count * row.unit) * copies
            at_most = round(total * row.rounding)
            buffers.append(HostBuffer(row.server, setting, total, at_most, row.pinned, row.in_shm))
    if locks_model := table.locks_model(launch):
        reason = "--mlock keeps the whole model in RAM, where it can neither swap nor be dropped."
        findings.append(Finding("host_memory_unknown", "info", reason, _SEE_HISTORY))
    findings += (*_gaps(launch), *_shared_memory(launch, buffers, shm), *_swap_space(launch))
    in_bytes = launch.given(*table.KV_CACHE_BYTES)
    utilization = None if in_bytes else launch.number(*table.GPU_UTILIZATION)
    return ServerMemory(tuple(buffers), tuple(findings), utilization, locks_model)


def check_server(server: ServerMemory, limit: int | None) -> Iterator[Finding]:
    yield from server.findings
    if limit is None or not server.buffers:
        return
    pinned = [buffer for buffer in server.buffers if buffer.pinned]
    if limit < server.least_limit:
        name, total = pinned[0].server, sum(buffer.bytes for buffer in pinned)
        reason = f"{name} pins {size(total)} of host memory, which cannot swap ({_parts(pinned)})."
        needed = quantity(server.least_limit)
        fix = f"Set limits.memory to {needed} plus the server's own use, or offload less."
        if total >= limit:
            reason += f" The limit is {size(limit)}."
            yield Finding(_code(name, "pinned_over_limit"), "error", reason, fix)
        else:
            reason += f" PyTorch may round that up to {size(server.least_limit)}, over the limit."
            yield Finding(_code(name, "pinned_near_limit"), "warning", reason, fix)
    elif (total := sum(buffer.at_most for buffer in server.buffers)) >= limit:
        yield Finding(
            "server_cache_over_limit",
            "warning",
            f"{server.buffers[0].server} can fill {size(total)} of host memory "
            f"({_parts(server.buffers)}). The limit is {size(limit)}.",
            "Set it to what the limit leaves beside the model, or raise the limit.",
        )


def _code(server: str, what: str) -> str:
    return f"{'vllm' if server in ('vLLM', 'LMCache') else 'server'}_{what}"


def _parts(buffers: Sequence[HostBuffer]) -> str:
    return ", ".join(f"{size(buffer.bytes)} for {buffer.setting}" for buffer in buffers)


def _unreadable(server: str, setting: str) -> Finding:
    return Finding(
        _code(server, "flag_unreadable"),
        "info",
        f"The value of {setting} is not a number in the spec, so it is not counted.",
        "Write the number in the arguments, or in an env value that they refer to.",
    )


def _gaps(launch: Launch) -> Iterator[Finding]:
    for gap in launch.gaps:
        yield Finding(
            "server_settings_unread",
            "warning",
            f"The server's host memory is not judged in full: {gap} could not be read.",
            "Give its ConfigMap with -f too, or move the sizes into the arguments.",
        )


def _shared_memory(
    launch: Launch, buffers: Sequence[HostBuffer], shm: int | None
) -> Iterator[Finding]:
    if not (shared := [buffer for buffer in buffers if buffer.in_shm]):
        return
    total = sum(buffer.bytes for buffer in shared)
    if shm is not None and total >= shm:
        recent = launch.vllm_version or (launch.vllm_tag or "").startswith(("latest", "nightly"))
        yield Finding(
            "vllm_shm_too_small",
            "error" if recent else "warning",
            f"vLLM 0.27 and later keep {_parts(shared)} in /dev/shm, which holds {size(shm)}, "
            "and do not start if it does not fit.",
            "Mount an emptyDir with medium: Memory at /dev/shm, with no sizeLimit or one above "
            f"{quantity(whole_mebibytes(total))}.",
        )
    if not launch.vllm_version:
        yield Finding(
            "vllm_version_unknown",
            "info",
            "The image does not tell vLLM's version, so a recent one is assumed. Up to 0.26 the "
            f"KV offload is not in /dev/shm, and may take {size(total * table.KV_ROUNDING)}.",
            "On such a release, leave room for that under the limit.",
        )


def _swap_space(launch: Launch) -> Iterator[Finding]:
    if launch.given("--swap-space") and not table.runs_v0(launch):
        refused = (launch.vllm_version or (0, 0)) >= table.SWAP_SPACE_IS_GONE
        yield Finding(
            "vllm_swap_space",
            "error" if refused else "info",
            "--swap-space is not Linux swap, and is not counted: only the old V0 engine "
            "allocated it, and vLLM 0.18 and later do not accept it.",
            "Remove it. --kv-offloading-size keeps KV cache in host memory.",
        )
