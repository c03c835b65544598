"""A connection to the Kubernetes API server that returns raw answers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from swaplens.errors import SwaplensError
from swaplens.kube.credentials import find_login, service_account
from swaplens.net.address import parse_address

if TYPE_CHECKING:
    from swaplens.net.http import Reply

MAX_ANSWER_SIZE = 256 << 20
MAX_OBJECT_SIZE = 8 << 20  # etcd holds 1.5 MiB, which JSON's escapes can make larger.

Query = Mapping[str, str | int]


class ApiError(SwaplensError):
    """The API server refused a request, or with no `status`, did not answer it."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class ApiStatus(msgspec.Struct):
    code: int = 0
    message: str = ""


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
        self._headers = login.headers
        self.host = address.url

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
        self, path: str, query: Query | None = None, body: bytes | None = None, timeout: float = 30
    ) -> Iterator["Reply"]:
        from swaplens.net.http import Request

        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        with _as_api_error():
            request = Request(path, query, body, headers | self._headers(), timeout)
            with self._http.send(request) as response:
                if response.status >= 300:
                    raise self._refusal(response)
                yield response

    def _refusal(self, response: "Reply") -> ApiError:
        try:
            message = msgspec.json.decode(response.read(1 << 16), type=ApiStatus).message
        except (ValueError, SwaplensError):
            message = ""
        said = f"{self.host} answered {response.status}: {message or response.reason}"
        return ApiError(said, response.status, response.retry_after or 0.0)


@contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except ApiError:
        raise
    except SwaplensError as error:
        raise ApiError(str(error)) from error
