"""Asks the API server what the credentials in use may do. The question needs no grant."""

from collections.abc import Sequence

import msgspec

from swaplens.doctor.facts import Access
from swaplens.kube.client import ApiError, KubeClient

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class _Status(msgspec.Struct):
    allowed: bool


class _Review(msgspec.Struct):
    status: _Status


def agent_rights(*, events: bool) -> list[str]:
    return ["list pods", "watch pods", "get nodes", *(["create events"] if events else [])]


def review_access(client: KubeClient, rights: Sequence[str]) -> Access:
    """Each right is a verb and a resource, in all namespaces."""
    try:
        return Access(client.host, {right: _is_allowed(client, right) for right in rights})
    except ApiError as error:
        return Access(client.host, {}, str(error))
    except ValueError as error:
        return Access(client.host, {}, f"{client.host} gave no access review: {error}")


def _is_allowed(client: KubeClient, right: str) -> bool:
    verb, resource = right.split()
    question = {"spec": {"resourceAttributes": {"verb": verb, "resource": resource}}}
    return msgspec.json.decode(client.post(_REVIEWS, question), type=_Review).status.allowed
