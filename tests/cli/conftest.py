import pytest

from tests.support.fake_node import FakeNode
from tests.support.terminal import record, troubled


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """A capture of the `troubled` node."""
    folder = tmp_path_factory.mktemp("troubled")
    node = FakeNode(folder / "host")
    return record(node, troubled(node), folder / "node.tar.gz")
