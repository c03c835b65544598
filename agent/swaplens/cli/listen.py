"""The flags of the commands that serve HTTP."""

import click

from swaplens import DEFAULT_ADDRESS
from swaplens.api.server import Address
from swaplens.cli.options import option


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

api_access_option = option(
    "--api-access",
    type=click.Choice(["loopback", "any"]),
    default="loopback",
    help="Who may read /api/, which holds incidents and process names. /metrics is always open.",
)
