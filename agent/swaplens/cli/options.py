"""Flags that can also be set from the environment."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def option(*names: str, **settings: Any) -> Callable[[Decorated], Decorated]:
    """A click option that is also read from SWAPLENS_<FLAG>."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    variable = "SWAPLENS_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(*names, envvar=variable, show_default=True, **settings)
