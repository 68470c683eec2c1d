"""No order of clicks, edits, stalls, crashes, port moves and killed keepers breaks a promise."""

import pytest

from tests.simulation.histories import play


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_every_promise_is_kept(seed):
    play(100, seed, shrink=False)  # `python -m tests.simulation 100 --seed N` shrinks a failure
