"""Cutoffs fitted to five judges' recorded ratings of HANNA's stories, and tried on the rest."""

import random
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.judges.bench import table
from benchmarks.judges.coverage import JUDGES, column
from rsi_pipeline.calibrate import cutoffs
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.reviews.measures import kappa

FITTED_ON, SEEDS = 60, 30  # 60 is the train and dev share of 100 reviews
RUBRIC = Rubric.model_construct(dimensions=[], scale=dict.fromkeys(range(1, 6), ""), passing=3)


def report(data: Path) -> str:
    people, lines = column(data, "Coherence"), []
    for name in JUDGES:
        votes = np.clip(column(data, f"{name} CH 1"), 1, 5)  # a few are off the scale
        pairs = enumerate(zip(votes, people, strict=True))
        # Both ratings are means of three, so each is rounded to get a level.
        rows = [cutoffs.Row(str(n), v, round(v), [round(p)]) for n, (v, p) in pairs]
        before, after = _figures(rows, [row.level for row in rows]), []
        for seed in range(SEEDS):
            random.Random(seed).shuffle(rows)
            seen, unseen = rows[:FITTED_ON], rows[FITTED_ON:]
            if cutoffs.cross_validated(RUBRIC, seen):
                fitted = cutoffs.fit(RUBRIC, seen)
                after.append(
                    _figures(unseen, [RUBRIC.mapped(fitted, [r.mean_vote]) for r in unseen])
                )
        changes = zip(before, np.mean(after or [before], axis=0), strict=True)
        lines.append(
            [name, f"{len(after)} of {SEEDS}", *(f"{a:.2f} to {b:.2f}" for a, b in changes)]
        )
    lines.append(["Always 3", "", *(f"{n:.2f}" for n in _figures(rows, [3] * len(rows)))])
    return table(["Judge", "Offered", "Exact", "Kappa", "Failures caught", "Passes kept"], lines)


def _figures(rows: list[cutoffs.Row], levels: list[int]) -> list[float]:
    found, is_low = cutoffs.matches(rows, levels), RUBRIC.is_low
    sides = [
        fmean(is_low(m.judge) == side for m in found if is_low(m.person) == side)
        for side in (True, False)
    ]
    return [fmean(m.judge == m.person for m in found), kappa(found) or 0, *sides]
