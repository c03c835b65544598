"""The flags that get a command into a Prometheus."""

import functools
from pathlib import Path

import click

from swaplens.cli.options import Decorated, option

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_FLAGS = [
    option("--match", multiple=True, metavar="LABEL=VALUE",
           help="Only series with this label, such as cluster=prod. May be repeated."),
    option("--bearer-token", metavar="TOKEN",
           help="For Prometheus. Best given in the environment."),
    option("--bearer-token-file", type=FILE, help="A file that holds the token."),
    option("--tenant", help="The tenant of Mimir or Thanos."),
    option("--tenant-header", default="X-Scope-OrgID", help="The header that carries the tenant."),
    option("--cert-file", type=FILE, help="A client certificate for Prometheus."),
    option("--key-file", type=FILE, help="Its key, if that is in a file of its own."),
]  # fmt: skip


def prometheus_access_options(command: Decorated) -> Decorated:
    """The fields of `PrometheusAccess`, but for --ca-file, which some commands have already."""
    return functools.reduce(lambda wrapped, flag: flag(wrapped), reversed(_FLAGS), command)
