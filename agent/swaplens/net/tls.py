"""Whom a client trusts, and how it proves who it is."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from swaplens.errors import SwaplensError

if TYPE_CHECKING:
    import ssl


class ClientTls(NamedTuple):
    ca_file: Path | str | None = None  # None trusts the system's authorities.
    cert_file: Path | str | None = None
    key_file: Path | str | None = None
    server_name: str | None = None  # The name to expect, where it is not the URL's.
    insecure: bool = False

    def context(self) -> "ssl.SSLContext":
        """Accepts the certificates that kubectl does. The chain and the name are checked."""
        import ssl  # Here, as it would slow the commands that ask no server.

        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise SwaplensError(f"{self.ca_file} is not a readable PEM certificate") from error
        # Python 3.13 turns strictness on, which refuses the authorities of older EKS and GKE
        # clusters for lacking key identifiers.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # `ca_file` need not be a root.
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.cert_file:
            try:
                context.load_cert_chain(self.cert_file, self.key_file)
            except OSError as error:
                problem = f"{self.cert_file}: not a PEM certificate, or not with this key"
                raise SwaplensError(problem) from error
        return context
