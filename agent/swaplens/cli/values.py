"""The types of flags that take a size, a span or a moment."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from swaplens.model.quantity import parse_duration
from swaplens.text import duration

PATH = click.Path(path_type=Path, readable=False)


class Parsed(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    """A value read by a function that raises ValueError with a message for the user."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def span(least: float, most: float) -> Parsed:
    """A duration in seconds, within these bounds."""

    def parse(text: str) -> float:
        if not least <= (seconds := parse_duration(text)) <= most:
            raise ValueError(f"{text} is not between {duration(least)} and {duration(most)}")
        return seconds

    return Parsed("duration", parse)


def _time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


TIME = Parsed("time", _time)
