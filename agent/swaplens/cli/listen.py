"""What the commands that serve HTTP share."""

import signal
import threading
from collections.abc import Callable

import click

from swaplens.api.server import Address
from swaplens.cli.options import DEFAULT_ADDRESS, option


def _address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and int(port) < 1 << 16):
        raise click.BadParameter(f"{text!r} is not HOST:PORT, such as {DEFAULT_ADDRESS} or :10410")
    return Address(host.strip("[]"), int(port))


listen_option = option(
    "--listen",
    type=_address,
    default=DEFAULT_ADDRESS,
    metavar="HOST:PORT",
    help="The address to serve on. With no HOST, all of them.",
)


def run_until_stopped(work: Callable[[], None]) -> None:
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
