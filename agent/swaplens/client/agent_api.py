"""A client for the JSON pages of a running agent."""

import ssl
from pathlib import Path
from typing import TypeVar

import msgspec
import urllib3

from swaplens.api.schema import top
from swaplens.api.schema.pods import ServedPod
from swaplens.client.incident_log import MAX_SIZE, to_incident
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident
from swaplens.text import size

Page = TypeVar("Page")

# Patient in reading: the agent matters most on a node that is slow for want of memory.
_TIMEOUT = urllib3.Timeout(connect=3, read=15)


class _Versioned(msgspec.Struct):
    format: int


class AgentApi:
    def __init__(self, address: str, ca_file: Path | None = None, insecure: bool = False) -> None:
        try:
            url = urllib3.util.parse_url(address if "://" in address else f"http://{address}")
        except urllib3.exceptions.LocationParseError:
            url = urllib3.util.Url()
        if url.scheme not in ("http", "https") or not url.host or url.auth or url.query:
            shown = address.rpartition("@")[2]
            raise SwaplensError(f"{shown} is not an agent's URL, such as http://127.0.0.1:10410")
        self.url = url._replace(fragment=None).url.rstrip("/").removesuffix("/metrics")
        tls = _tls(ca_file, insecure) if url.scheme == "https" else None
        self._pool = urllib3.PoolManager(ssl_context=tls, timeout=_TIMEOUT, retries=False)

    def top(self) -> top.Top:
        body = self._get("top")
        if (version := self._decode(body, _Versioned).format) != top.FORMAT:
            raise SwaplensError(
                f"{self.url} answers in format {version}, and this swaplens reads {top.FORMAT}"
            )
        return self._decode(body, top.Top)

    def incidents(self) -> list[Incident]:
        items = self._decode(self._get("oom"), list[msgspec.Raw])
        return [to_incident(bytes(item), self.url) for item in items]

    def pods(self) -> tuple[Pod, ...]:
        return tuple(pod.to_pod() for pod in self._decode(self._get("pods"), list[ServedPod]))

    def _get(self, page: str) -> bytes:
        url = f"{self.url}/api/v1/{page}"
        try:
            with self._pool.request("GET", url, preload_content=False) as response:
                body = response.read(MAX_SIZE + 1)
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise SwaplensError(f"cannot reach {self.url}: {_cause(error)}") from error
        if response.status == 503:
            said = body[:200].decode(errors="replace").strip()
            raise SwaplensError(f"the agent at {self.url} is not ready: {said}")
        if response.status != 200:
            raise SwaplensError(f"{url} answered {response.status}: is that a swaplens agent?")
        if len(body) > MAX_SIZE:
            raise SwaplensError(f"{url} answered with over {size(MAX_SIZE)}")
        return body

    def _decode(self, body: bytes, kind: type[Page]) -> Page:
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError) as error:
            raise SwaplensError(f"{self.url} is not a swaplens agent: {error}") from error


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"{error.verify_message.rstrip('.')}; give --ca-file, or --insecure"
    return getattr(error, "strerror", None) or str(error)


def _tls(ca_file: Path | None, insecure: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise SwaplensError(f"{ca_file} is not a readable PEM certificate") from error
    if insecure and not ca_file:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return context
