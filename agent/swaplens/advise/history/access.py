"""How to reach a Prometheus, and which of its series to use: one field for each flag."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from swaplens.advise.history.scope import literal
from swaplens.advise.progress import Progress, unseen
from swaplens.errors import UsageError
from swaplens.net.tls import ClientTls

if TYPE_CHECKING:
    from swaplens.advise.history.prometheus import Prometheus


class PrometheusAccess(Struct, frozen=True, kw_only=True):
    match: tuple[str, ...]
    bearer_token: str | None
    bearer_token_file: Path | None
    tenant: str | None
    tenant_header: str
    ca_file: Path | None
    cert_file: Path | None
    key_file: Path | None

    @property
    def matchers(self) -> tuple[str, ...]:
        return tuple(map(_matcher, self.match))

    def connect(self, url: str, progress: Progress = unseen) -> "Prometheus":
        # Imported here: urllib3 and ssl would slow every check of a manifest.
        from swaplens.advise.history.prometheus import Prometheus

        tls = ClientTls(self.ca_file, self.cert_file, self.key_file)
        return Prometheus(url, headers=self._headers(), tls=tls, progress=progress)

    def _headers(self) -> dict[str, str]:
        token = self.bearer_token or ""
        if self.bearer_token_file:
            token = self.bearer_token_file.read_text("utf-8-sig", errors="replace")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token.strip() else {}
        return headers | ({self.tenant_header: self.tenant} if self.tenant else {})


def _matcher(text: str) -> str:
    if not (match := re.fullmatch(r'([a-zA-Z_]\w*)=("?)(.*)\2', text, re.ASCII)):
        raise UsageError(f"--match {text}: expected LABEL=VALUE, such as cluster=prod")
    return f"{match[1]}={literal(match[3])}"
