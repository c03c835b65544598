"""What the agent holds on to between snapshots, of its kills and of the page that lists them."""

import gzip
import json

from swaplens.api.endpoints import Endpoints


def test_only_the_gzipped_kills_outlast_a_snapshot_and_none_outlasts_a_kill(node, watch):
    victim, endpoints = node.add_pod("web")["server"], Endpoints()
    agent = watch(node).tick(3)

    def pages_after_a_while():
        endpoints.published = agent.tick(2).published
        return [endpoints("/api/v1/oom", takes_gzip).body for takes_gzip in (False, True)]

    victim.kill(group=False)
    plain, gzipped = pages_after_a_while()
    plain_again, gzipped_again = pages_after_a_while()
    assert plain == plain_again == gzip.decompress(gzipped)
    assert (plain_again is plain, gzipped_again is gzipped) == (False, True)
    (kill,) = agent.published.incidents
    assert len(kill.body) < len(plain) * 0.75

    victim.kill(group=False)
    plain, gzipped = pages_after_a_while()
    assert len(json.loads(plain)) == len(json.loads(gzip.decompress(gzipped))) == 2
