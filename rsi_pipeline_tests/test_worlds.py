"""A few of the benchmark's worlds, each on its first seed.

Their bad edits do clear harm. One that is only useless may pass by chance, up to one time in 20,
so the benchmark measures those over many seeds.
"""

import pytest

from benchmarks.rounds.playing import Player
from benchmarks.rounds.worlds import WORLDS


@pytest.mark.parametrize("name", ["Traffic drifts", "A rare dimension"])
@pytest.mark.parametrize("gains", [False, True])
@pytest.mark.slow
def test_only_the_edit_that_truly_gains_is_proposed(tmp_path, endpoint, name, gains):
    world = WORLDS[name][gains]
    before, after = (world.truth(edited, 4000) for edited in (False, True))
    assert (min(after[d] - before[d] for d in before) > -0.07) == gains
    outcome = Player(world, 0, tmp_path / "agent", endpoint).play()
    assert (outcome.reached_gate, outcome.proposed) == (True, gains), outcome.reason
