"""/api/v1/doctor."""

from typing import Literal

from msgspec import Struct

FORMAT = 1


class ServedCheck(Struct, frozen=True):
    check: str
    status: Literal["ok", "skip", "warn", "fail"]
    message: str
    fix: str | None = None


class DoctorPage(Struct, frozen=True):
    format: int
    time: float
    checks: tuple[ServedCheck, ...]
