"""A connection to the Kubernetes API server that returns raw answers."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from swaplens.errors import SwaplensError
from swaplens.kube.credentials import find_login, service_account
from swaplens.net.address import parse_address

if TYPE_CHECKING:
    from swaplens.kube.port_forward import Tunnel
    from swaplens.net.http import Reply

MAX_ANSWER_SIZE = 256 << 20
MAX_OBJECT_SIZE = 8 << 20  # etcd holds 1.5 MiB, which JSON's escapes can make larger.

Query = Mapping[str, str | int]
Item = TypeVar("Item")

_JSON = "application/json"
_METADATA_ONLY = f"{_JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{_JSON}"


class ApiError(SwaplensError):
    """The API server refused a request, or with no `status`, did not answer it."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class ApiStatus(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Listing(msgspec.Struct, Generic[Item]):
    items: list[Item] | None = None


class KubeClient:
    """Finds its cluster as kubectl does, and waits when told to. It raises only `ApiError`.

    For the agent, `own_account` passes over every kubeconfig, and `patient` is off, since its
    loops report a refusal and pace themselves.
    """

    def __init__(
        self,
        kubeconfig: Path | None = None,
        context: str | None = None,
        *,
        own_account: bool = False,
        patient: bool = True,
    ) -> None:
        # Imported here: urllib3 and ssl would slow the commands that ask no server.
        from swaplens.net.http import PATIENCE_SECONDS, HttpClient

        with _as_api_error():
            login = service_account() if own_account else find_login(kubeconfig, context)
            server = login.server if "://" in login.server else f"https://{login.server}"
            if not (address := parse_address(server)):
                raise ApiError("the cluster's server is not a URL such as https://10.0.0.1:6443")
            patience = PATIENCE_SECONDS if patient else 0
            self._http = HttpClient(address, tls=login.tls, proxy=login.proxy, patience=patience)
        self._login, self._renewing = login, threading.Lock()
        self.host = address.url

    @property
    def namespace(self) -> str:
        """That of the kubeconfig's context."""
        return self._login.namespace()

    def _headers(self) -> dict[str, str]:
        with self._renewing:  # So that many threads run a credential plugin once.
            return self._login.headers()

    def cached_list(
        self, path: str, kind: type[Item], query: Query, *, metadata_only: bool = False
    ) -> list[Item]:
        """From the server's cache, which is quick at any size and may be a moment old."""
        accept = _METADATA_ONLY if metadata_only else _JSON
        with self._answer(path, {**query, "resourceVersion": 0}, accept=accept) as response:
            body = response.read(MAX_ANSWER_SIZE)
        try:
            return msgspec.json.decode(body, type=_Listing[kind]).items or []  # type: ignore[valid-type]
        except (ValueError, RecursionError) as error:
            raise ApiError(f"{self.host}{path} is not a list of objects: {error}") from error

    def forward(self, namespace: str, pod: str, port: int, *, deadline: float) -> "Tunnel":
        """One connection to a pod's port. The tunnel itself raises OSError."""
        from swaplens.kube.port_forward import RefusedUpgradeError, open_tunnel

        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}"
        with _as_api_error():
            try:
                return open_tunnel(self._http, path, self._headers(), deadline)
            except RefusedUpgradeError as refusal:
                said = _message(refusal.body) or refusal.body.decode(errors="replace").strip()
                said = f"{self.host} answered {refusal.status}: {said[:400] or 'no port-forward'}"
                raise ApiError(said, refusal.status) from refusal

    def get(self, path: str, query: Query | None = None) -> bytes:
        with self._answer(path, query) as response:
            return response.read(MAX_ANSWER_SIZE)

    def post(self, path: str, body: Any) -> bytes:
        with self._answer(path, body=msgspec.json.encode(body), timeout=10) as response:
            return response.read(MAX_OBJECT_SIZE)

    @contextmanager
    def watch(self, path: str, query: Query, *, timeout: float) -> Iterator[Iterator[bytes]]:
        """Entered once the server has agreed. Gives one event a line."""
        with self._answer(path, {**query, "watch": 1}, timeout=timeout) as response:
            yield filter(bytes.strip, response.lines(MAX_OBJECT_SIZE))

    @contextmanager
    def _answer(
        self,
        path: str,
        query: Query | None = None,
        *,
        body: bytes | None = None,
        timeout: float = 30,
        accept: str = _JSON,
    ) -> Iterator["Reply"]:
        from swaplens.net.http import Request

        headers = {"Accept": accept, "Content-Type": _JSON}
        with _as_api_error():
            request = Request(path, query, body, headers | self._headers(), timeout)
            with self._http.send(request) as response:
                if response.status >= 300:
                    raise self._refusal(response)
                yield response

    def _refusal(self, response: "Reply") -> ApiError:
        try:
            message = _message(response.read(1 << 16))
        except SwaplensError:
            message = ""
        said = f"{self.host} answered {response.status}: {message or response.reason}"
        return ApiError(said, response.status, response.retry_after or 0.0)


def _message(status: bytes) -> str:
    try:
        return msgspec.json.decode(status, type=ApiStatus).message
    except ValueError:
        return ""


@contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except SwaplensError as error:
        raise ApiError(str(error)) from error
