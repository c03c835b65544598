"""What the count of kills carries over a restart."""

from typing import NamedTuple

from msgspec import Struct

from swaplens.model.oom.incident import Incident
from swaplens.model.oom.ledger import Ledger
from swaplens.model.oom.tally import Tally

MAX_INCIDENTS = 1000


class KillState(Struct):
    ledger: Ledger
    tally: Tally


class Saved(NamedTuple):
    state: KillState
    incidents: dict[str, bytes]  # JSON by ID, oldest first.


class Update(NamedTuple):
    """What one step changed."""

    incidents: dict[str, bytes]
    news: list[Incident]  # Those that are new, or have new findings.
    state: KillState
