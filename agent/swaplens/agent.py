"""Puts the agent together: a node or a capture, the sinks, and the HTTP server."""

import functools
import gc
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from swaplens import __version__
from swaplens.api.endpoints import Endpoints
from swaplens.api.server import Address, Certificate, Server
from swaplens.collector import Published
from swaplens.doctor.served import NodeCheckup, capture_checkup
from swaplens.health import Vitals
from swaplens.host.process import keep_heap_small, lock_in_memory
from swaplens.host.stalls import StallWatch
from swaplens.kube.events import EventWriter
from swaplens.logs import log
from swaplens.sampling.live import open_node
from swaplens.sampling.sampler import Sampler
from swaplens.sampling.settings import TICK_SECONDS, NodeSettings
from swaplens.store.database import IncidentStore
from swaplens.store.output import LineWriter
from swaplens.store.sinks import Sinks

_FLUSH_SECONDS = 0.7
_DISK_SECONDS = 0.2


def serve_node(
    node: NodeSettings,
    listen: Address,
    *,
    certificate: Certificate | None,
    api_is_open: bool,
    state_dir: Path | None,
    events: bool,
) -> None:
    if sys.platform == "linux":
        keep_heap_small()
    endpoints = Endpoints(node.node_name)
    server = Server(listen, endpoints, certificate, api_is_open=api_is_open)
    server.start()

    def work() -> None:
        live, vitals = cleanup.enter_context(open_node(node, follow=True)), Vitals()
        endpoints.offer("doctor", NodeCheckup(node.host_root, live.client, events=events))
        store = IncidentStore(vitals.sink("store"), state_dir) if state_dir else None
        writer = EventWriter(vitals.sink("events"), live.client) if events and live.client else None
        sinks = Sinks(LineWriter(vitals.sink("stdout")), store, writer)
        cleanup.callback(sinks.flush, _FLUSH_SECONDS)
        address = Address(listen.host, server.server_address[1])
        log.info("swaplens %s serves %s on %s", __version__, node.host_root, address)
        if refusal := lock_in_memory():
            log.info("cannot lock its code in RAM (%s), so a full node may slow it down", refusal)
        gc.freeze()  # The garbage collector need not walk the imported modules ever again.
        inputs, stalls = live.inputs._replace(disk_patience=_DISK_SECONDS), StallWatch()
        for published in live.run(Sampler(inputs, sinks, vitals)):
            endpoints.published = published
            if stall := stalls.step():
                log.warning("%s", stall)

    with ExitStack() as cleanup:
        _run_until_stopped(work)


def serve_capture(
    path: Path, listen: Address, *, on_start: Callable[[Address, Published], None]
) -> None:
    """Play the capture in a loop."""
    # Imported here, since the agent of a node would carry the archive's libraries for nothing.
    from swaplens.sampling.replay import Replay, from_first_kill, in_real_time

    endpoints = Endpoints(Replay(path).manifest.node_name, is_capture=True)
    endpoints.offer("doctor", functools.partial(capture_checkup, path))
    server = Server(listen, endpoints, api_is_open=True)
    server.start()
    host = "127.0.0.1" if listen.host in ("", "0.0.0.0", "::") else listen.host

    def play() -> None:
        while True:
            for published in in_real_time(from_first_kill(path)):
                is_first, endpoints.published = endpoints.published is None, published
                if is_first:
                    on_start(Address(host, server.server_address[1]), published)
            time.sleep(TICK_SECONDS)

    _run_until_stopped(play)


def _run_until_stopped(work: Callable[[], None]) -> None:
    """Return on SIGTERM or SIGINT, even if `work` is stuck in the kernel. Raise what it raises."""
    ended = threading.Event()
    errors: list[Exception] = []

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)
        ended.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.default_int_handler)
    try:
        threading.Thread(target=guarded, name="sampler", daemon=True).start()
        ended.wait()
    except KeyboardInterrupt:
        return
    if errors:
        raise errors[0]
