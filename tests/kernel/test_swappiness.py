from tests.support.agent import Scrape
from tests.support.fake_node import write
from tests.support.programs import swaplens


def test_it_follows_the_setting(node, watch):
    agent = watch(node)
    assert agent.scrape.value("node_swappiness") == 60
    write(node.root / "proc/sys/vm/swappiness", "0\n")
    assert agent.tick(10).scrape.value("node_swappiness") == 0


def test_a_capture_replays_it(node, tmp_path):
    swaplens("capture", "--duration=0", "-o", tmp_path / "a", *node.flags, check=True)
    replayed = swaplens("metrics", "--recording", tmp_path / "a", check=True)
    assert Scrape(replayed.stdout).value("node_swappiness") == 60
