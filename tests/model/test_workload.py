import pytest

from swaplens.model.identity.workload import workload_of

CREATED = 29_981_280 * 60 + 3


@pytest.mark.parametrize(
    ("kind", "owner", "labels", "expected"),
    [
        ("", "", {}, ("Pod", "p")),
        ("Node", "gpu-7", {}, ("Pod", "p")),
        ("ReplicaSet", "vllm-70b-5d9c", {"template_hash": "5d9c"}, ("Deployment", "vllm-70b")),
        ("ReplicaSet", "vllm-5d9c", {"rollout_hash": "5d9c"}, ("Rollout", "vllm")),
        ("ReplicaSet", "by-hand", {}, ("ReplicaSet", "by-hand")),
        ("StatefulSet", "db", {}, ("StatefulSet", "db")),
        ("Job", "backup-29981280", {}, ("CronJob", "backup")),
        ("Job", "backup-20270102", {}, ("Job", "backup-20270102")),
    ],
)
def test_the_workload_that_users_know(kind, owner, labels, expected):
    assert (
        workload_of(pod="p", owner_kind=kind, owner_name=owner, created=CREATED, **labels)
        == expected
    )
