"""Something to know or to change."""

from typing import Literal, get_args

from msgspec import Struct

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    reason: str
    fix: str

    def reaches(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)
