"""Requests to one server. No error shows a URL's login or query, or the value of a header."""

import io
import socket
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlencode, urljoin

import urllib3

from swaplens.errors import SwaplensError, TooLargeError
from swaplens.net.address import ServerUrl, parse_address, proxy_for
from swaplens.net.tls import ClientTls
from swaplens.text import size

CONNECT_SECONDS = 5.0
PATIENCE_SECONDS = 30.0
MAX_TRIES = 10
_TOO_MANY, _UNAVAILABLE = 429, 503


class HttpError(SwaplensError):
    """No whole answer came. An answer with any status at all is not this error."""


class UntrustedError(HttpError):
    """The server's certificate failed the check."""


class Request(NamedTuple):
    """A GET, or with a body, a POST."""

    path: str
    query: Mapping[str, str | int] | None = None
    body: bytes | None = None
    headers: Mapping[str, str] | None = None
    timeout: float = 30.0  # The longest silence.


class Reply:
    def __init__(self, raw: urllib3.BaseHTTPResponse, url: str) -> None:
        self.status = raw.status
        self.reason = raw.reason or ""
        self._raw = raw
        self._url = url

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks us to wait, if it does."""
        try:
            return urllib3.Retry().get_retry_after(self._raw)
        except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
            return None

    @property
    def redirect(self) -> str | None:
        """Where it points, fit to show. It is never followed, as credentials would go along."""
        if not (location := self._raw.get_redirect_location()):
            return None
        try:
            target = parse_address(urljoin(self._url, location.partition("?")[0]))
        except ValueError:
            target = None
        return target.url if target else "another address"

    def read(self, limit: int) -> bytes:
        body = io.BytesIO()  # In pieces: one large read would hold the answer twice.
        with _as_http_error(f"{self._url} broke off its answer"):
            while chunk := self._raw.read(1 << 16):
                body.write(chunk)
                if body.tell() > limit:
                    raise TooLargeError(f"{self._url} answered with over {size(limit)}")
        return body.getvalue()

    def lines(self, limit: int) -> Iterator[bytes]:
        """Each line as soon as it is whole. The limit is on one line."""
        line = bytearray()
        with _as_http_error(f"{self._url} broke off its answer"):
            while chunk := self._raw.read1(1 << 16):
                for piece in io.BytesIO(chunk):
                    line += piece
                    if len(line) > limit:
                        raise TooLargeError(f"{self._url} sent a line of over {size(limit)}")
                    if piece.endswith(b"\n"):
                        yield bytes(line)
                        line.clear()
        if line:
            yield bytes(line)

    def __enter__(self) -> "Reply":
        return self

    def __exit__(self, *_: object) -> None:
        self._raw.close()  # A connection whose answer was read to its end is already in the pool.
        self._raw.release_conn()


class HttpClient:
    """Threads may share one. `patience` is how long a request may wait, in all, when told to."""

    def __init__(
        self,
        address: ServerUrl,
        *,
        tls: ClientTls | None = None,
        proxy: str | None = None,
        connections: int = 1,
        patience: float = PATIENCE_SECONDS,
    ) -> None:
        self.url = address.url
        self._login = urllib3.make_headers(basic_auth=address.login, basic_auth_encoding="utf-8")
        self._patience = patience
        options: dict[str, Any] = {"maxsize": connections, "retries": False}
        if address.scheme == "https":
            tls = tls or ClientTls()
            options |= {"ssl_context": tls.context(), "server_hostname": tls.server_name}
            if tls.insecure:
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        via = proxy_for(address, proxy)
        self._route = f"{self.url} through the proxy {via.url}" if via else self.url
        self._pool = _proxied(via, options) if via else urllib3.PoolManager(**options)

    def connect(self, timeout: float) -> socket.socket:
        """A connection of the caller's own, by the same route and with the same trust."""
        pool = self._pool.connection_from_url(self.url)
        via = pool.proxy if self.url.startswith("https:") else None
        first_hop = via or pool
        connection: Any = pool.ConnectionCls(
            first_hop.host or "", first_hop.port, timeout=timeout, **pool.conn_kw
        )
        with _as_http_error(f"cannot reach {self._route}"):
            if via:
                host = f"[{pool.host}]" if ":" in pool.host else pool.host
                connection.set_tunnel(host, pool.port, pool.proxy_headers, via.scheme)
            connection.connect()
        opened: socket.socket = connection.sock
        return opened

    def send(self, request: Request) -> Reply:
        """Use the answer in a `with`. It is a 429 only once patience has run out."""
        left = self._patience
        for _ in range(MAX_TRIES - 1):
            response = self._send_once(request)
            wait = response.retry_after
            if response.status == _TOO_MANY and wait is None:
                wait = 1.0
            if response.status not in (_TOO_MANY, _UNAVAILABLE) or wait is None or wait >= left:
                return response
            with response:
                left -= wait
            time.sleep(wait)
        return self._send_once(request)

    def headers(self, more: Mapping[str, str]) -> dict[str, str]:
        """Those of the URL's login, and `more`."""
        given = {name.lower(): value for name, value in more.items()}
        # Checked here, as the library's own error would quote the value.
        if not all(text.isascii() and text.isprintable() for h in given.items() for text in h):
            raise HttpError(f"a token or header for {self.url} is not one line of ASCII")
        return self._login | given

    def _send_once(self, request: Request) -> Reply:
        headers = self.headers(request.headers or {})
        query = f"?{urlencode(request.query)}" if request.query else ""
        with _as_http_error(f"cannot reach {self._route}"):
            raw = self._pool.urlopen(
                "GET" if request.body is None else "POST",
                f"{self.url}{request.path}{query}",
                body=request.body,
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=request.timeout),
                redirect=False,
                preload_content=False,
            )
        return Reply(raw, self.url)


def _proxied(proxy: ServerUrl, options: Mapping[str, Any]) -> urllib3.PoolManager:
    login = urllib3.make_headers(proxy_basic_auth=proxy.login, proxy_basic_auth_encoding="utf-8")
    tls = ClientTls().context() if proxy.scheme == "https" else None
    return urllib3.ProxyManager(proxy.url, proxy_headers=login, proxy_ssl_context=tls, **options)


@contextmanager
def _as_http_error(what: str) -> Iterator[None]:
    try:
        yield
    except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
        cause: BaseException = error
        while inner := cause.__cause__ or cause.__context__:
            cause = inner
        if isinstance(cause, ssl.SSLCertVerificationError):
            raise UntrustedError(f"{what}: {cause.verify_message.rstrip('.')}") from error
        raise HttpError(f"{what}: {getattr(cause, 'strerror', None) or cause}") from error
