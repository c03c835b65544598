"""Runs the sampler on a live node and writes all that it reads to an archive."""

from collections.abc import Callable
from contextlib import closing
from typing import IO

from swaplens import __version__
from swaplens.collector import Published
from swaplens.host.archive import FORMAT, ArchiveManifest, ArchiveWriter
from swaplens.host.capture import CapturingHost
from swaplens.host.interface import Host
from swaplens.kernel.log import records_of_interest
from swaplens.sampling.live import LiveNode
from swaplens.sampling.sampler import Sampler, live_steps


def capture(
    live: LiveNode,
    file: IO[bytes],
    *,
    goes_on: Callable[[bool], bool],
    read_more: Callable[[Host, Published], object],
) -> None:
    """Capture steps until `goes_on`, which is told whether the step was a tick, says no.

    What `read_more` reads after the last step is in the archive too.
    """
    inputs = live.inputs
    manifest = ArchiveManifest(
        format=FORMAT,
        swaplens=__version__,
        node_name=inputs.node_name,
        page_size=inputs.host.page_size,
        has_kernel_log=inputs.kernel_log,
    )
    host = CapturingHost(inputs.host, keep_of_log=records_of_interest)
    sampler = Sampler(inputs._replace(host=host))
    with closing(ArchiveWriter(file, manifest)) as archive:
        for step in live_steps(live.wait, lambda: sampler.is_settled):
            published = sampler.step(step)
            is_last = not goes_on(step.is_tick) or archive.is_full
            if is_last:
                read_more(host, published)
                host.read("proc/sys/kernel/osrelease")  # For whoever reads the bug report.
            archive.add(host.take_frame(step.now, step.is_tick))
            if is_last:
                break
