"""Logs that the runtime keeps behind links, on a host whose root is mounted at a prefix."""

import pytest

from swaplens.host.log_tails import log_tails
from tests.support.fake_node import write

ID = "ab" * 32
DOCKERS = f"var/lib/docker/containers/{ID}/{ID}-json.log"


def tails_behind(root, target):
    (root / "logs").mkdir(parents=True)
    (root / "logs/0.log").symlink_to(target)
    return log_tails(root, "logs", count=3, size=4)


@pytest.mark.parametrize("start", ["/", "../"])
def test_a_link_is_followed_within_the_hosts_root(tmp_path, start):
    write(tmp_path / DOCKERS, "the last")
    assert tails_behind(tmp_path, start + DOCKERS) == [b"last"]


def test_a_removed_container_has_no_log(tmp_path):
    (tmp_path / "var/lib/docker/containers").mkdir(parents=True)
    assert tails_behind(tmp_path, f"/{DOCKERS}") == []


@pytest.mark.parametrize("target", ["/audit.log", f"/../{DOCKERS}", f"/{DOCKERS}"])
def test_no_link_leads_to_another_file(tmp_path, target):
    root = tmp_path / "host"
    write(root / "audit.log", "not a container's")
    write(tmp_path / DOCKERS, "not the host's")
    (root / DOCKERS).parent.mkdir(parents=True)
    (root / DOCKERS).symlink_to(root / "audit.log")
    with pytest.raises(OSError, match="something other than a container's log"):
        tails_behind(root, target)
