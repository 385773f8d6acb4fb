"""How often the corrected interval holds the people's mean, on HANNA's coherence scores."""

import csv
import json
import random
from pathlib import Path
from statistics import fmean

from benchmarks.judges.bench import table
from rsi_pipeline.reviews.corrected import correct
from rsi_pipeline.reviews.measures import Rating

REVIEWS, DRAWS = 100, 1000
JUDGES = ("ChatGPT", "Beluga-13B", "OrcaPlatypus", "Mistral-7B", "Llama-13B")


def column(data: Path, name: str) -> list[float]:
    text = (data / "hanna_metric_scores_llm.csv").read_text("utf-8")
    return [score for row in csv.DictReader(text.splitlines()) for score in json.loads(row[name])]


def report(data: Path) -> str:
    people = column(data, "Coherence")
    rows = [[name, *_draws(column(data, f"{name} CH 1"), people)] for name in JUDGES]
    header = ["Judge", "Its own mean", "Covered", "Width", "Covered by reviews alone", "Width"]
    return f"{len(people):,} stories; the people's mean is {fmean(people):.2f}.\n\n" + table(
        header, rows
    )


def _draws(judge: list[float], people: list[float]) -> list[str]:
    rng, truth, found = random.Random(0), fmean(people), []
    for _ in range(DRAWS):
        ratings = [Rating(str(n), "coherence", score) for n, score in enumerate(judge)]
        for n in rng.sample(range(len(judge)), REVIEWS):
            ratings[n].people = [people[n]]
        found.append(correct(ratings))
    cells = [f"{fmean(judge):.2f}"]
    arms: list[list] = [found, [corrected.reviews_alone for corrected in found]]
    for intervals in arms:
        cells.append(f"{fmean(i.low <= truth <= i.high for i in intervals):.1%}")
        cells.append(f"{fmean(i.high - i.low for i in intervals):.3f}")
    return cells
