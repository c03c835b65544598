"""How an answer from a cluster shows what it lacks."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from rich.text import Text

from swaplens.client.cluster.answers import Gap, described
from swaplens.views.terminal import BAD, outside, show_json


def gap_lines(gaps: Sequence[Gap], most: int) -> list[Text]:
    lines = [outside(f"Missing: {line}", BAD) for line in described(gaps)]
    if len(lines) > most:
        lines[most - 1 :] = [Text(f"Missing: more, for {len(lines) - most + 1} other reasons", BAD)]
    return lines


def show_listing(items: Iterable[object], name: str, gaps: Sequence[Gap]) -> None:
    """An array, as for one node. A partial one is wrapped, so that no script takes it for whole."""
    if gaps:
        show_parts({name: iter(items)}, gaps)
    else:
        show_json(items)


def show_parts(parts: Mapping[str, object], gaps: Sequence[Gap]) -> None:
    """A JSON object. An iterator becomes an array, written an item at a time to spare memory."""
    write, opening = sys.stdout.write, "{"
    for name, part in {"complete": not gaps, "gaps": iter(gaps), **parts}.items():
        write(f'{opening}\n"{name}": ')
        opening = ","
        if isinstance(part, Iterator):
            write("[")
            for count, item in enumerate(part):
                write((",\n" if count else "\n") + json.dumps(msgspec.to_builtins(item)))
            write("]")
        else:
            write(json.dumps(part))
    write("\n}\n")
