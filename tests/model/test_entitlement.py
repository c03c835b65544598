import pytest

from swaplens.model.entitlement import entitlement

MIB, GIB = 1 << 20, 1 << 30
USUAL = {
    "request": 6 * GIB,
    "limit": 8 * GIB,
    "qos": "Burstable",
    "critical": False,
    "node_memory": 64 * GIB,
    "node_swap": 16 * GIB,
    "page_size": 4096,
}


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ({}, 1536 * MIB),
        ({"limit": None}, 1536 * MIB),
        ({"request": 256 * MIB, "node_swap": 48 * GIB}, 192 * MIB),
        ({"request": 128 * MIB, "node_memory": 16380000 << 10, "node_swap": 4294963200}, 34365440),
        ({"request": 400 << 10, "page_size": 65536}, 65536),
    ],
)
def test_a_request_earns_its_share_rounded_down_to_a_page(differences, expected):
    assert entitlement(**USUAL | differences) == (expected, None)


@pytest.mark.parametrize(
    ("differences", "reason"),
    [
        ({"node_swap": 0, "critical": True}, "node_has_no_swap"),
        ({"critical": True, "qos": "Guaranteed"}, "critical_pod"),
        ({"qos": "Guaranteed", "request": 8 * GIB}, "guaranteed"),
        ({"qos": "BestEffort", "request": None, "limit": None}, "best_effort"),
        ({"request": None, "limit": None}, "no_request"),
        ({"request": 0}, "no_request"),
        ({"request": 8 * GIB}, "request_equals_limit"),
        ({"request": None}, "request_equals_limit"),
        ({"request": 65 * GIB, "limit": None}, "unknown"),
    ],
)
def test_the_first_reason_that_holds(differences, reason):
    assert entitlement(**USUAL | differences) == (0, reason)
