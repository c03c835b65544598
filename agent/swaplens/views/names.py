"""Fits namespace/pod/container into a column."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from swaplens.text import printable
from swaplens.views.terminal import FAINT

_CLAIMS = (1, 3, 1)  # On the room, of the namespace, the pod and the container.
_POD_TAIL = 5  # What tells the pods of one workload apart.


def fitted(parts: Sequence[str | None], width: int | None, style: str = "") -> Text:
    """Take the namespace, pod and container, and shorten those that are longest."""
    texts = [printable(part or "") for part in parts]
    room = [cell_len(text) for text in texts]
    if width is not None:
        for _ in range(sum(room) + sum(map(bool, texts)) - 1 - width):
            room[max(range(len(room)), key=lambda n: (room[n] - 3) / _CLAIMS[n])] -= 1
    namespace, pod, container = map(_shortened, texts, room, (0, _POD_TAIL, 0))
    return Text.assemble(
        (namespace and f"{namespace}/", FAINT), (pod, style), (container and f"/{container}", style)
    )


def _shortened(text: str, width: int, tail: int) -> str:
    if cell_len(text) <= width:
        return text
    end = text[-tail:] if tail and width > tail + cell_len(text[-tail:]) else ""
    return set_cell_size(text, max(width - 1 - cell_len(end), 0)) + "…" + end
