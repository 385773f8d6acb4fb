"""Simulates `rsi test`: many useless changes in a row, and what a late try costs a good one."""

import random
from statistics import fmean
from typing import Annotated

import typer

from benchmarks.gate import AIM, Odds, World, pass_fail
from rsi_pipeline.config import Gate
from rsi_pipeline.core.records import Candidate, Pair, Try
from rsi_pipeline.loop.validate.verdicts import PairReader

TRIES, PAIRS = 20, 400
USELESS = {
    "No gain": (pass_fail(0.15, 0.15), 0),
    "`--not-worse 5`, on a loss of exactly 5": (pass_fail(0.05, 0.1), 0.05),
}
GOOD = {
    "A gain of 10: 15% wins, 5% losses": (pass_fail(0.15, 0.05), 0),
    "A gain of 20: 25% wins, 5% losses": (pass_fail(0.25, 0.05), 0),
    "`--not-worse 5`, on equal answers": (pass_fail(0, 0), 0.05),
    "`--not-worse 5`, with 5% wins and 5% losses": (pass_fail(0.05, 0.05), 0.05),
}


def accepts(rng: random.Random, odds: Odds, not_worse: float, number: int) -> bool:
    tried = Try(number=number, aim=[AIM], not_worse=not_worse)
    candidate = Candidate(id="", round="", baseline="", prompt="", rules=[], setup="", tried=tried)
    drawn = enumerate(zip(*World("", PAIRS, odds).draw(rng), strict=True))
    pairs = [Pair(subject=str(n), baseline=old, candidate=new) for n, (old, new) in drawn]
    return PairReader(Gate()).evidence(candidate, pairs, [AIM]).outcome([AIM])[0] == "accepted"


def main(runs: Annotated[int, typer.Option(min=1)] = 200, seed: int = 0) -> None:
    """Print how often a change is accepted."""
    rng = random.Random(seed)
    print(f"| Useless changes | The first passes | Any of {TRIES} passes |\n|---|--:|--:|")
    for name, world in USELESS.items():
        rows = [[accepts(rng, *world, n + 1) for n in range(TRIES)] for _ in range(runs)]
        print(f"| {name} | {fmean(row[0] for row in rows):.1%} | {fmean(map(any, rows)):.1%} |")
    print("\n| A good change passes | As try 1 | As try 5 | As try 21 |\n|---|--:|--:|--:|")
    for name, world in GOOD.items():
        shares = (fmean(accepts(rng, *world, n) for _ in range(runs)) for n in (1, 5, 21))
        print(f"| {name} |", *(f"{share:.0%} |" for share in shares), flush=True)


if __name__ == "__main__":
    typer.run(main)
