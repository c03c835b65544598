"""Where a request goes: a server's URL apart from its secrets, and the proxy on the way."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from swaplens.errors import SwaplensError

_PORTS = {"http": 80, "https": 443}


class ServerUrl(NamedTuple):
    url: str  # Without login, query or fragment, and so safe to show.
    scheme: str
    host: str
    port: int
    login: str | None  # "user:password".


def parse_address(text: str) -> ServerUrl | None:
    """None for what is no HTTP URL. Do not quote such a text: any part of it may be a secret."""
    try:
        parts = urlsplit(text.strip())
        port = parts.port
    except ValueError:
        return None
    # A later "@" means a password with "/", "?" or "#" in it, whose start would pass for the host.
    if parts.scheme not in _PORTS or not parts.hostname or "@" in "".join(parts[2:]):
        return None
    login, _, place = parts.netloc.rpartition("@")
    return ServerUrl(
        url=f"{parts.scheme}://{place}{parts.path}".rstrip("/"),
        scheme=parts.scheme,
        host=parts.hostname,
        port=port or _PORTS[parts.scheme],
        login=unquote(login) or None,
    )


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".") == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def proxy_for(target: ServerUrl, chosen: str | None = None) -> ServerUrl | None:
    """The `chosen` proxy, or else the environment's, by the rules that kubectl follows."""
    text = chosen or _from_environment(target)
    if not text:
        return None
    if proxy := parse_address(text if "://" in text else f"http://{text}"):
        return proxy
    setting = "proxy-url" if chosen else f"{target.scheme.upper()}_PROXY"
    raise SwaplensError(f"{setting} is not an http:// or https:// URL")


def _from_environment(target: ServerUrl) -> str:
    exempt = (entry.strip() for entry in _variable("NO_PROXY").lower().split(","))
    if is_loopback(target.host) or any(_covers(entry, target) for entry in exempt if entry):
        return ""
    return _variable(f"{target.scheme.upper()}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(entry: str, target: ServerUrl) -> bool:
    """`*`, `10.0.0.0/8`, `[fd00::1]:443`, `example.com`, or `.example.com` for subdomains only."""
    for host in (entry, entry.removesuffix(f":{target.port}")):
        with suppress(ValueError):
            if ip_address(target.host) in ip_network(host.strip("[]"), strict=False):
                return True
        domain = host.removeprefix("*").removeprefix(".")
        if host in ("*", target.host) or target.host.endswith(f".{domain}"):
            return True
    return False
