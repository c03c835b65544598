"""A connection to the Kubernetes API server that returns raw responses."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import msgspec

from swaplens.errors import SwaplensError

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

CONNECT_TIMEOUT = 5.0


class ApiError(SwaplensError):
    """The API server refused a request, or with no `status`, did not answer it."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class ApiStatus(msgspec.Struct):
    code: int = 0
    message: str = ""


def in_cluster() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ


class KubeClient:
    """Uses `kubeconfig`, or else the pod's service account, or else kubectl's default file."""

    def __init__(self, kubeconfig: Path | None = None, context: str | None = None) -> None:
        # Imported here: it takes 20 MiB and most of a command's start-up time.
        from kubernetes import client, config

        settings = client.Configuration()
        try:
            if kubeconfig is None and context is None and in_cluster():
                config.load_incluster_config(settings)
            else:
                path = str(kubeconfig) if kubeconfig else None
                config.load_kube_config(path, context, settings, persist_config=False)
        except Exception as error:  # The loaders let YAML, key and type errors through.
            # Only their own errors are quoted: a YAML error would show a line, maybe the token.
            known = isinstance(error, config.ConfigException | OSError)
            cause = str(error) if known else "not a valid kubeconfig"
            raise ApiError(f"{kubeconfig or 'cluster credentials'}: {cause}") from error
        self._settings = settings
        self._pool = client.ApiClient(settings).rest_client.pool_manager
        self.host: str = settings.host

    def request(
        self,
        path: str,
        query: Mapping[str, str | int] | None = None,
        *,
        body: Any = None,
        timeout: float = 30.0,
    ) -> "BaseHTTPResponse":
        """GET `path`, or POST `body` to it. The caller reads and releases the response."""
        import urllib3

        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        try:
            # Asking for the settings is what rereads a rotated token.
            headers |= {a["key"]: a["value"] for a in self._settings.auth_settings().values()}
            response: BaseHTTPResponse = self._pool.request(
                "GET" if body is None else "POST",
                f"{self.host.rstrip('/')}{path}?{urlencode(query or {})}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=timeout),
                retries=False,
                preload_content=False,
            )
            if response.status >= 300:
                raise self._refusal(response)
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ApiError(f"cannot reach {self.host}: {error.__cause__ or error}") from error
        return response

    def get(self, path: str, query: Mapping[str, str | int] | None = None) -> bytes:
        import urllib3

        try:
            return self.request(path, query).read()
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(f"{self.host} broke off its answer: {error}") from error

    def _refusal(self, response: "BaseHTTPResponse") -> ApiError:
        try:
            message = msgspec.json.decode(response.read(1 << 16), type=ApiStatus).message
        except msgspec.DecodeError:
            message = response.reason or ""
        finally:
            response.close()
            response.release_conn()
        wait = response.headers.get("Retry-After", "")
        return ApiError(
            f"{self.host} answered {response.status}: {message}",
            response.status,
            float(wait) if wait.isdecimal() else 0.0,
        )
