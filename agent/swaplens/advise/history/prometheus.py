"""Instant queries to the HTTP API of Prometheus, Thanos or Mimir."""

import ssl
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
import urllib3

from swaplens.errors import SwaplensError
from swaplens.text import size

CONNECTIONS = 4
TIMEOUT = urllib3.Timeout(connect=5, read=130)  # Prometheus itself gives up after 120 s.
LARGEST_ANSWER = 256 << 20


class Credentials(msgspec.Struct, frozen=True):
    bearer_token: str | None = None
    tenant: str | None = None
    tenant_header: str = "X-Scope-OrgID"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None


class QueryRow(NamedTuple):
    labels: dict[str, str]
    value: float


class _Row(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, str]


class _Data(msgspec.Struct):
    result: list[_Row]


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []


class Prometheus:
    def __init__(self, address: str, access: Credentials) -> None:
        try:
            url = urllib3.util.parse_url(address)
        except urllib3.exceptions.LocationParseError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host:
            raise SwaplensError("--prometheus takes a URL such as http://localhost:9090")
        self.url = url._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        headers = urllib3.make_headers(basic_auth=unquote(url.auth) if url.auth else None)
        if access.bearer_token:
            headers["authorization"] = f"Bearer {access.bearer_token}"
        if access.tenant:
            headers[access.tenant_header] = access.tenant
        # Checked here, as the HTTP library's own error would quote the token.
        if not all(text.isascii() and text.isprintable() for h in headers.items() for text in h):
            raise SwaplensError("the bearer token and the tenant must each be one line of ASCII")
        self._pool = urllib3.PoolManager(
            headers=headers,
            ssl_context=_tls(access) if url.scheme == "https" else None,
            maxsize=CONNECTIONS,
            timeout=TIMEOUT,
            retries=False,
        )

    def query(self, promql: str, time: float) -> list[QueryRow]:
        # Thanos would otherwise answer from the stores that happen to be up.
        fields = {"query": promql, "time": str(time), "partial_response": "false"}
        try:
            with self._pool.request(
                "POST",
                f"{self.url}/api/v1/query",
                fields=fields,
                encode_multipart=False,
                preload_content=False,
            ) as response:
                body = response.read(LARGEST_ANSWER + 1)
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise SwaplensError(f"cannot reach {self.url}: {error.__cause__ or error}") from error
        if len(body) > LARGEST_ANSWER:
            raise SwaplensError(f"an answer is over {size(LARGEST_ANSWER)}: add --namespace")
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            answer = _Answer()
        if answer.data is None:
            cause = answer.error or _explain(response)
            raise SwaplensError(f"{self.url} answered {response.status}: {cause}")
        for warning in answer.warnings:
            if not warning.startswith("PromQL "):  # Those are about the query, not the data.
                raise SwaplensError(f"{self.url} gave only part of the history: {warning}")
        return [QueryRow(row.metric, float(row.value[1])) for row in answer.data.result]


def _explain(response: urllib3.BaseHTTPResponse) -> str:
    if response.status in (401, 403):
        return "check --bearer-token-file and --tenant"
    if location := response.get_redirect_location():
        return f"it redirects to {location.partition('?')[0]}; credentials are not sent on"
    return "not a query result; the URL is the part before /api/v1/query"


def _tls(access: Credentials) -> ssl.SSLContext:
    path = access.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if path := access.cert_file:
            context.load_cert_chain(path, access.key_file)
    except OSError as error:
        raise SwaplensError(f"{path}: not a PEM certificate, or not with this key") from error
    return context
