"""`swaplens capture`."""

import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from swaplens import __version__
from swaplens.cli.node import PATH, LiveNode, NodeFlags, node_options, open_node, show_log
from swaplens.cli.options import option
from swaplens.doctor.examination import examine
from swaplens.errors import SwaplensError
from swaplens.host.archive import FORMAT, ArchiveWriter, Manifest
from swaplens.host.capture import RecordingHost
from swaplens.sampling.sampler import TICK_SECONDS, Sampler, live_steps

MAX_SECONDS = 3600
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text)
    if not match or (seconds := float(match[1]) * _UNITS[match[2]]) > MAX_SECONDS:
        raise click.BadParameter(f"{text!r} is not a time of at most 1h, such as 30s or 5m")
    return seconds


@click.command("capture")
@option("--duration", type=_seconds, default="30s", metavar="TIME", help="How long to record.")
@option(
    "--output",
    "-o",
    type=PATH,
    metavar="FILE",
    help="The archive to write, or - for standard output.  [default: swaplens-TIME.tar.gz]",
)
@node_options
def command(node: NodeFlags, duration: float, output: Path | None) -> None:
    """Record a node into one archive, for a bug report or a test.

    It holds the memory files, NVML's answers, the OOM and Xid lines of the kernel log, and the
    names, requests and limits of the pods. It holds no env, arguments or free-form annotations.
    Ctrl-C ends it early.

    \b
    Examples:
      sudo swaplens capture --duration 2m --output node.tar.gz
      kubectl exec swaplens-x7k2p -- swaplens capture -o - >node.tar.gz
      swaplens top --recording node.tar.gz
    """
    show_log()
    output = output or Path(time.strftime("swaplens-%Y%m%dT%H%M%SZ.tar.gz", time.gmtime()))
    with open_node(node, follow=True) as live, _create(output) as file:
        _record(live, file, duration)
    if output != Path("-"):
        click.echo(f"Wrote {output} ({output.stat().st_size / 1024:.0f} KiB)", err=True)


@contextmanager
def _create(path: Path) -> Iterator[IO[bytes]]:
    try:
        if path == Path("-"):
            if sys.stdout.isatty():
                raise SwaplensError("standard output is a terminal; redirect it to a file")
            yield sys.stdout.buffer
            return
        with path.open("ab") as file:
            if file.seekable() and file.tell():
                raise SwaplensError(f"{path} already exists")
            yield file
    except OSError as error:
        raise SwaplensError(f"cannot write {path}: {error.strerror}") from error


def _record(live: LiveNode, file: IO[bytes], duration: float) -> None:
    inputs = live.inputs
    manifest = Manifest(
        FORMAT,
        __version__,
        inputs.node_name,
        inputs.host.page_size,
        bool(inputs.pods),
        inputs.kernel_log,
    )
    host = RecordingHost(inputs.host, inputs.pods, inputs.gpu)
    sampler = Sampler(inputs._replace(host=host, gpu=host))

    interrupts: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: interrupts.append(received))
    archive = ArchiveWriter(file, manifest)
    ticks = round(duration / TICK_SECONDS) + 1
    is_hidden = not sys.stderr.isatty()
    with click.progressbar(
        length=ticks, label="Recording", file=sys.stderr, hidden=is_hidden
    ) as bar:
        for step in live_steps(live.wait, lambda: sampler.is_settled):
            published = sampler.step(step)
            bar.update(step.is_tick)
            ticks -= step.is_tick
            is_last = not ticks or bool(interrupts) or archive.is_full
            if is_last:  # So that the archive also has what `doctor` and a bug report need.
                examine(sampler, published.snapshot)
                sampler.reader.node_files.line("proc/sys/kernel/osrelease")
            archive.add(host.take_frame(*step))
            if is_last:
                break
    archive.close()
