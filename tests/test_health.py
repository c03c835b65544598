"""What a source says of its troubles."""

from unittest.mock import patch

from swaplens.health import Vitals


def test_an_outage_is_logged_once_however_many_small_troubles_came_before():
    health = Vitals().sink("store")
    for number in range(100):
        health.stumbled("a file was set aside", topic=f"file {number}")
    with patch("swaplens.health.log") as log:
        health.failed("the disk is full")
        health.failed("the disk is full")
    log.warning.assert_called_once_with("%s: %s", "store", "the disk is full")
