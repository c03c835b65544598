"""Which nodes a pod or a workload is on, by the API server."""

from typing import NamedTuple

from swaplens.client.cluster.objects import list_pods
from swaplens.kube.client import ApiError, KubeClient

# These give each pod a random name, so no earlier pod on another node had the same.
_RANDOM_NAMERS = ("Deployment", "Rollout", "ReplicaSet", "DaemonSet", "Job", "CronJob")


class Whereabouts(NamedTuple):
    """Empty for what is gone, or hidden from this user: any node may know of that."""

    nodes: tuple[str, ...] = ()
    namespace: str | None = None  # Where all that was found lies in one.
    is_pod: bool = False
    may_have_moved: bool = True  # Earlier pods of that name or workload may have run elsewhere.


def locate(
    client: KubeClient, name: str, namespace: str | None, *, all_namespaces: bool = False
) -> Whereabouts:
    """`name` is [NAMESPACE/]POD[/CONTAINER] or [NAMESPACE/]WORKLOAD.

    With no namespace, a pod in that of the context comes first. A workload needs its namespace.
    """
    if "/" in name:
        namespace, name = name.split("/")[:2]
    try:
        pods = list_pods(client, namespace, fields={"metadata.name": name})
        if len(pods) > 1 and not all_namespaces:
            own = client.namespace
            pods = [pod for pod in pods if pod.metadata.namespace == own] or pods
        if not (is_pod := bool(pods)) and namespace:
            pods = [pod for pod in list_pods(client, namespace) if pod.workload.name == name]
    except ApiError as error:
        if error.status not in (400, 403, 404):
            raise
        return Whereabouts()
    namespaces = {pod.metadata.namespace for pod in pods}
    return Whereabouts(
        nodes=tuple(sorted({pod.spec.node_name for pod in pods} - {""})),
        namespace=namespaces.pop() if len(namespaces) == 1 else None,
        is_pod=is_pod,
        may_have_moved=not is_pod or any(p.workload.kind not in _RANDOM_NAMERS for p in pods),
    )
