"""`top POD`: one pod's rows, each with its largest processes."""

import time
from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from swaplens.api.schema.incidents import ContainerProcesses
from swaplens.api.schema.top import Top
from swaplens.errors import SwaplensError

ReadProcesses = Callable[[], Sequence[ContainerProcesses]]

_STALE_SECONDS = 15  # An agent reads processes often only once it is asked for them.
_TRIES, _PAUSE_SECONDS = 4, 1.0


def pod_top(read_top: Callable[[], Top], name: str, read: ReadProcesses, *, is_live: bool) -> Top:
    """`name` is POD or NAMESPACE/POD. A live agent gets a few seconds to read the processes."""
    top = _narrowed(read_top(), name)
    if not top.containers:
        raise SwaplensError(f"no pod named {name} is on this node; `swaplens top` lists them")
    for _ in range(_TRIES - 1 if is_live else 0):
        found = _with_processes(top, read)
        if all(row.processes for row in found.containers if row.running and row.container):
            return found
        time.sleep(_PAUSE_SECONDS)
    return _with_processes(top, read)


def follow_pod(
    tops: Iterator[Top | SwaplensError], name: str, read: ReadProcesses
) -> Iterator[Top | SwaplensError]:
    for top in tops:
        yield _with_processes(_narrowed(top, name), read) if isinstance(top, Top) else top


def _narrowed(top: Top, name: str) -> Top:
    rows = (row for row in top.containers if name in (row.pod, f"{row.namespace}/{row.pod}"))
    return structs.replace(top, containers=tuple(rows))


def _with_processes(top: Top, read: ReadProcesses) -> Top:
    try:
        listed = read()
    except SwaplensError:  # An older agent still has the rows, and the view says what is missing.
        return top
    fresh = {
        (each.namespace, each.pod, each.container): each.processes
        for each in listed
        # A capture cannot be asked to read them anew.
        if top.is_recording or not each.time or each.time.timestamp() >= top.time - _STALE_SECONDS
    }
    rows = (
        structs.replace(row, processes=fresh.get((row.namespace, row.pod, row.container or "")))
        for row in top.containers
    )
    return structs.replace(top, containers=tuple(rows))
