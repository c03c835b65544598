"""A client for the JSON pages of a running agent."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from swaplens.api.schema import top
from swaplens.api.schema.incidents import ContainerProcesses, IncidentPage, IncidentQuery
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


class OlderAgentError(SwaplensError):
    """The agent lacks a page that a later release serves."""


class AgentPages(ABC):
    """An agent's pages, however it is reached. Raises SwaplensError."""

    name: str

    @abstractmethod
    def fetch(self, path: str) -> tuple[int, bytes]:
        """The status and the body."""

    def page(self, page: str, kind: type[Page], *, version: int | None = None) -> Page:
        """/api/v1/PAGE. With `version`, it is an object whose `format` must be that."""
        body = self._get(f"/api/v1/{page}")
        if version and (found := self._decode(body, _Versioned).format) != version:
            raise SwaplensError(
                f"{self.name} answers in format {found}, and this swaplens reads {version}"
            )
        return self._decode(body, kind)

    def top(self) -> top.Top:
        return self.page("top", top.Top, version=top.FORMAT)

    def incidents(self) -> list[Incident]:
        return [to_incident(bytes(item), self.name) for item in self.page("oom", list[msgspec.Raw])]

    def incident_page(self, query: IncidentQuery) -> IncidentPage:
        terms = urlencode(msgspec.to_builtins(query), errors="replace")
        return self.page(f"incidents?{terms}".removesuffix("?"), IncidentPage, version=1)

    def pods(self) -> tuple[Pod, ...]:
        return tuple(pod.to_pod() for pod in self.page("pods", list[ServedPod]))

    def processes(self) -> list[ContainerProcesses]:
        return self.page("processes", list[ContainerProcesses])

    def _get(self, path: str) -> bytes:
        status, body = self.fetch(path)
        if state := {403: "refuses", 503: "is not ready"}.get(status):
            said = body[:400].decode(errors="replace").strip()
            raise SwaplensError(f"the agent at {self.name} {state}: {said}")
        if status == 404 and self.fetch("/")[1].startswith(b"swaplens\n"):
            raise OlderAgentError(f"the agent is of an older release, without {path}: upgrade it")
        if status != 200:
            raise SwaplensError(f"{self.name}{path} answered {status}: is that a swaplens agent?")
        return body

    def _decode(self, body: bytes, kind: type[Page]) -> Page:
        try:
            return msgspec.json.decode(body, type=kind)
        except (ValueError, RecursionError) as error:
            raise SwaplensError(f"{self.name} is not a swaplens agent: {error}") from error


class AgentApi(AgentPages):
    """The agent at a URL."""

    def __init__(self, address: str, ca_file: Path | None = None, insecure: bool = False) -> None:
        given = parse_address(address if "://" in address else f"http://{address}")
        if not given or given.login or "?" in address:
            raise SwaplensError("--url takes an agent's URL, such as http://127.0.0.1:10410")
        self.name = self.url = given.url.removesuffix("/metrics")
        tls = ClientTls(ca_file, insecure=insecure and not ca_file)
        self._http = HttpClient(given._replace(url=self.url), tls=tls)

    def fetch(self, path: str) -> tuple[int, bytes]:
        try:
            with self._http.send(Request(path, timeout=_TIMEOUT_SECONDS)) as response:
                return response.status, response.read(MAX_SIZE)
        except UntrustedError as error:
            raise SwaplensError(f"{error}; give --ca-file, or --insecure") from error
