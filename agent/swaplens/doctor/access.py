"""Asks the API server what the credentials in use may do. The question needs no grant."""

from collections.abc import Sequence

import msgspec

from swaplens.doctor.facts import Access
from swaplens.kube.client import ApiError, KubeClient

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_TIMEOUT_SECONDS = 10.0


class _Status(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Status


def review_access(client: KubeClient, rights: Sequence[str]) -> Access:
    """Each right is a verb and a resource, in all namespaces."""
    from urllib3.exceptions import HTTPError

    try:
        return Access(client.host, {right: _is_allowed(client, right) for right in rights})
    except ApiError as error:
        return Access(client.host, {}, str(error))
    except (HTTPError, ValueError) as error:
        return Access(client.host, {}, f"{client.host} gave no access review: {error}")


def _is_allowed(client: KubeClient, right: str) -> bool:
    verb, resource = right.split()
    question = {"spec": {"resourceAttributes": {"verb": verb, "resource": resource}}}
    with client.request(_REVIEWS, body=question, timeout=_TIMEOUT_SECONDS) as response:
        return msgspec.json.decode(response.read(1 << 16), type=_Review).status.allowed
