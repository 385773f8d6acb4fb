"""The short form of benchmarks/faults. Its scenarios raise where a promise is broken."""

from benchmarks.faults import scenarios
from benchmarks.faults.world import world


def test_the_loop_ends_the_same_under_faults(postgres):
    calm = scenarios.undisturbed()
    for scenario in scenarios.SHORT:
        with world(seed=0) as disturbed:
            fewer = {"kills": 6} if scenario is scenarios.killed_runs else {}
            assert scenario(disturbed, calm, **fewer)
