"""Which API server to ask, and as whom: a pod's service account, or a kubeconfig."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from swaplens.errors import SwaplensError
from swaplens.net.tls import ClientTls

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_DEFAULT_KUBECONFIG = "~/.kube/config"


class ClusterLogin(NamedTuple):
    server: str
    tls: ClientTls
    headers: Callable[[], dict[str, str]]  # Asked before each request, since tokens expire.
    proxy: str | None = None
    namespace: Callable[[], str] = lambda: "default"


def in_cluster() -> bool:
    return bool(os.environ.get("KUBERNETES_SERVICE_HOST"))


def find_login(kubeconfig: Path | None, context: str | None) -> ClusterLogin:
    """In kubectl's order: the flag, $KUBECONFIG, the default file, the pod's service account."""
    paths = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    has_default = os.path.exists(os.path.expanduser(_DEFAULT_KUBECONFIG))
    if in_cluster() and not (paths or context or has_default):
        return service_account()
    return _from_kubeconfig(paths or _DEFAULT_KUBECONFIG, context)


def service_account() -> ClusterLogin:
    def headers() -> dict[str, str]:
        path = SERVICE_ACCOUNT / "token"
        try:
            return {"Authorization": f"Bearer {path.read_text(errors='replace').strip()}"}
        except OSError as error:
            raise SwaplensError(f"cannot read {path}: {error.strerror}") from error

    headers()  # A pod without a token should say so once, at the start.
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT") or 443
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return ClusterLogin(server, ClientTls(SERVICE_ACCOUNT / "ca.crt"), headers)


def _from_kubeconfig(paths: str, context: str | None) -> ClusterLogin:
    # Imported here: it takes 17 MiB and most of a command's start-up time.
    from logging.handlers import BufferingHandler

    from kubernetes import client, config

    @contextmanager
    def loading() -> Iterator[None]:
        # The package only logs a credential plugin's failure, and goes on without credentials.
        logged = BufferingHandler(capacity=100)
        logged.addFilter(lambda record: record.name == "root" and record.levelno >= logging.ERROR)
        logging.root.addHandler(logged)
        try:
            yield
        except Exception as error:  # The loader lets YAML, key and type errors through.
            # Only its own errors are quoted: a YAML error would show a line, maybe the token.
            known = isinstance(error, config.ConfigException | OSError)
            cause = str(error) if known else "not a valid kubeconfig"
            raise SwaplensError(f"{paths}: {cause}") from error
        finally:
            logging.root.removeHandler(logged)
        if logged.buffer:
            said = " ".join(logged.buffer[0].getMessage().removeprefix("exec: ").split())
            raise SwaplensError(f"{paths}: the credential plugin failed: {said[:500]}")

    def headers() -> dict[str, str]:
        with loading():  # This runs the plugin again once its token has expired.
            return {each["key"]: each["value"] for each in settings.auth_settings().values()}

    def namespace() -> str:
        with loading():
            contexts, current = config.list_kube_config_contexts(paths)
            chosen = next((each for each in contexts if each["name"] == context), current)
            return str(chosen["context"].get("namespace") or "default")

    settings = client.Configuration(proxy="")  # Leaves the environment's proxies to `net`.
    with loading():
        config.load_kube_config(paths, context, settings, persist_config=False)
    tls = ClientTls(
        ca_file=settings.ssl_ca_cert,
        cert_file=settings.cert_file,
        key_file=settings.key_file,
        server_name=settings.tls_server_name,
        insecure=not settings.verify_ssl,
    )
    return ClusterLogin(settings.host, tls, headers, settings.proxy, namespace)
