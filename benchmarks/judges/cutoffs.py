"""Cutoffs fitted to five judges' recorded ratings of HANNA's stories, and tried on the rest."""

import random
from pathlib import Path

from benchmarks.judges.bench import table
from benchmarks.judges.coverage import JUDGES, column
from rsi_pipeline.calibrate import cutoffs
from rsi_pipeline.loop.judge.rubric import Rubric

REVIEWS = 100
RUBRIC = Rubric.model_construct(dimensions=[], scale=dict.fromkeys(range(1, 6), ""))


def report(data: Path) -> str:
    people, lines = column(data, "Coherence"), []
    for name in JUDGES:
        pairs = enumerate(zip(column(data, f"{name} CH 1"), people, strict=True))
        # Both ratings are means of three, so each is rounded to get a level.
        rows = [cutoffs.Row(str(n), v, min(max(round(v), 1), 5), [round(p)]) for n, (v, p) in pairs]
        random.Random(0).shuffle(rows)
        seen, unseen = rows[:REVIEWS], rows[REVIEWS:]
        fitted = cutoffs.fit(RUBRIC, seen)
        before = cutoffs.agreement(unseen, [row.level for row in unseen])
        after = cutoffs.agreement(unseen, [RUBRIC.mapped(fitted, [r.mean_vote]) for r in unseen])
        offered = "Yes" if cutoffs.cross_validated(RUBRIC, seen) else "No"
        exact, kappa = f"{before[0]:.0%} to {after[0]:.0%}", f"{before[1]:.2f} to {after[1]:.2f}"
        lines.append([name, offered, exact, kappa])
    return table(["Judge", "Sent to the gate", "Exact", "Weighted kappa"], lines)
