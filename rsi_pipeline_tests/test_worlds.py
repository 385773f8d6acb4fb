"""A few of the benchmark's worlds, each on its first seed."""

import pytest

from benchmarks.rounds.playing import Player
from benchmarks.rounds.worlds import WORLDS


@pytest.mark.parametrize("name", ["Cut replies", "Traffic drifts", "A noisy agent"])
@pytest.mark.parametrize("gains", [False, True])
def test_only_the_edit_that_truly_gains_is_proposed(tmp_path, endpoint, name, gains):
    world = WORLDS[name][gains]
    before, after = (world.truth(edited, 4000) for edited in (False, True))
    assert (after["main"] - before["main"] > 0.15) == gains
    outcome = Player(world, 0, tmp_path / "agent", endpoint).play()
    assert (outcome.reached_gate, outcome.proposed) == (True, gains), outcome.reason
