"""The pace of the loop, on a clock that only sleeping and waiting advance."""

from itertools import pairwise, takewhile
from types import SimpleNamespace

import pytest

from swaplens.sampling import sampler


@pytest.mark.parametrize("is_settled", [True, False])
@pytest.mark.parametrize("wakes_after", [0.0, 0.01, 0.9, 5.0])
def test_ticks_keep_time_and_wake_ups_are_bounded(monkeypatch, wakes_after, is_settled):
    clock = SimpleNamespace(now=0.0, time=lambda: clock.now, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 0))
    monkeypatch.setattr(sampler, "time", clock)
    endless = sampler.live_steps(
        lambda most: clock.sleep(min(most, wakes_after)), lambda: is_settled
    )
    steps = list(takewhile(lambda step: step.now.steady < 100, endless))
    ticks = [step.now.steady for step in steps if step.is_tick]
    assert max(later - earlier for earlier, later in pairwise(ticks)) == pytest.approx(1)
    assert len(steps) <= 100 * 7
