"""`swaplens capture`."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import click

from swaplens.cli.node import node_options
from swaplens.cli.options import option
from swaplens.cli.values import PATH, span
from swaplens.doctor.examination import examine
from swaplens.errors import SwaplensError
from swaplens.logs import show_log
from swaplens.sampling.capture import capture
from swaplens.sampling.live import open_node
from swaplens.sampling.settings import TICK_SECONDS, NodeSettings

MAX_SECONDS = 3600


@click.command("capture")
@option(
    "--duration",
    type=span(0, MAX_SECONDS),
    default="30s",
    metavar="TIME",
    help="How long to record.",
)
@option(
    "--output",
    "-o",
    type=PATH,
    metavar="FILE",
    help="The archive to write, or - for standard output.  [default: swaplens-TIME.tar.gz]",
)
@node_options
def command(node: NodeSettings, duration: float, output: Path | None) -> None:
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
    with (
        open_node(node, follow=True) as live,
        _create(output) as file,
        _countdown(duration) as goes_on,
    ):
        capture(live, file, goes_on=goes_on, read_more=examine)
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


@contextmanager
def _countdown(seconds: float) -> Iterator[Callable[[bool], bool]]:
    """Shows progress. The function that it gives says no once time is up, or on a signal."""
    interrupts: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
            continue  # Under nohup.
        signal.signal(number, lambda received, _: interrupts.append(received))
    ticks, is_hidden = round(seconds / TICK_SECONDS) + 1, not sys.stderr.isatty()
    with click.progressbar(
        length=ticks, label="Recording", file=sys.stderr, hidden=is_hidden
    ) as bar:

        def goes_on(is_tick: bool) -> bool:
            nonlocal ticks
            ticks -= is_tick
            with suppress(OSError):  # The terminal has hung up, and the archive must still end.
                bar.update(is_tick)
            bar.hidden |= signal.SIGHUP in interrupts
            return ticks > 0 and not interrupts

        yield goes_on
