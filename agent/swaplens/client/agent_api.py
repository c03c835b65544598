"""A client for the JSON pages of a running agent."""

from pathlib import Path
from typing import TypeVar

import msgspec

from swaplens.api.schema import top
from swaplens.api.schema.pods import ServedPod
from swaplens.client.incident_log import MAX_SIZE, to_incident
from swaplens.errors import SwaplensError
from swaplens.model.identity.pods import Pod
from swaplens.model.oom.incident import Incident
from swaplens.net.address import parse_address
from swaplens.net.http import HttpClient, Request, UntrustedError
from swaplens.net.tls import ClientTls

Page = TypeVar("Page")

# Patient in reading: the agent matters most on a node that is slow for want of memory.
_TIMEOUT_SECONDS = 15


class _Versioned(msgspec.Struct):
    format: int


class AgentApi:
    def __init__(self, address: str, ca_file: Path | None = None, insecure: bool = False) -> None:
        given = parse_address(address if "://" in address else f"http://{address}")
        if not given or given.login or "?" in address:
            raise SwaplensError("--url takes an agent's URL, such as http://127.0.0.1:10410")
        self.url = given.url.removesuffix("/metrics")
        tls = ClientTls(ca_file, insecure=insecure and not ca_file)
        self._http = HttpClient(given._replace(url=self.url), tls=tls)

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
        path = f"/api/v1/{page}"
        try:
            with self._http.send(Request(path, timeout=_TIMEOUT_SECONDS)) as response:
                body = response.read(MAX_SIZE)
        except UntrustedError as error:
            raise SwaplensError(f"{error}; give --ca-file, or --insecure") from error
        if state := {403: "refuses", 503: "is not ready"}.get(response.status):
            said = body[:400].decode(errors="replace").strip()
            raise SwaplensError(f"the agent at {self.url} {state}: {said}")
        if response.status != 200:
            said = f"{self.url}{path} answered {response.status}"
            raise SwaplensError(f"{said}: is that a swaplens agent?")
        return body

    def _decode(self, body: bytes, kind: type[Page]) -> Page:
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError) as error:
            raise SwaplensError(f"{self.url} is not a swaplens agent: {error}") from error
