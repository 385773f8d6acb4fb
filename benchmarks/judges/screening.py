"""The failures that L1 finds with the screen and without, among a router's answers on Banking77."""

import csv
import random
from collections import Counter
from datetime import UTC, date, datetime, time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from more_itertools import chunked, divide
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.judges.bench import Bench, share, table
from rsi_pipeline.config import LOCAL
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.weeks import WEEK
from rsi_pipeline.loop import round as loop
from rsi_pipeline.loop.diagnose.scorecard import scorecard_of
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.models.embeddings import Embedder

FIRST_WEEK, WEEKS = date(2026, 1, 5), 5
JUDGED = 210  # traces a week: what the default budget buys for three judged dimensions
CHECK = {"kind": "equals", "reference": "queue"}
QUEUE = {"name": "queue", "description": "The queue is right.", "output": "queue", "check": CHECK}
RUBRIC = Rubric.model_validate({"dimensions": [QUEUE]})


def report(data: Path, seeds: int) -> str:
    traces, embed, rows = _routed(data / "train.csv"), Embedder(None), []
    failures = []  # of each arm, by seed
    for name, screen in {"A random sample": False, "With the screen": True}.items():
        weeks = [week for seed in range(seeds) for week in _weeks(traces, seed, screen, embed)]
        found, later = sum(weeks, Counter()), sum((w for w in weeks if not w["first"]), Counter())
        failures.append([sum(w["failed"] for w in own) for own in chunked(weeks, WEEKS)])
        rows.append(
            [
                name,
                found["judged"],
                *(f"{n['failed']} ({n['failed'] / n['judged']:.1%})" for n in (found, later)),
                f"{found['picked_low']} of {found['picked']}",
                sum(bool(week["picked"]) for week in weeks),
                share(bool(week["covers"]) for week in weeks),
                f"{found['width'] / len(weeks) * 100:.1f}",
            ]
        )
    header = ["", "Judged", "Failures", "After week 1", "Of the picks", "Weeks with picks"]
    header += ["Covered", "Width"]
    wrong = fmean(trace.output != trace.reference for trace in traces)
    ratios = ", ".join(f"{n:.2f}" for n in sorted(b / a for a, b in zip(*failures, strict=True)))
    return (
        f"{len(traces):,} messages, {wrong:.1%} routed wrongly.\n\n{table(header, rows)}\n\n"
        f"By seed, the screen finds {ratios} times as many."
    )


def _routed(path: Path) -> list[Trace]:
    """Each message is routed by a model that was trained on the others."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    texts, queues = [row["text"] for row in rows], [row["category"] for row in rows]
    router = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    answers = map(str, cross_val_predict(router, texts, queues, cv=10))
    return [
        Trace(id="", subject="", input=text, output={"queue": given}, reference={"queue": right})
        for text, given, right in zip(texts, answers, queues, strict=True)
    ]


def _weeks(traces: list[Trace], seed: int, screen: bool, embed: Embedder) -> list[Counter]:
    named = [t.but(id=f"{seed}-{n}", subject=f"user-{seed}-{n}") for n, t in enumerate(traces)]
    random.Random(seed).shuffle(named)
    settings: dict = {"budget": {"traces_per_week": JUDGED}, "judge": {"screen": screen}}
    found = []
    with TemporaryDirectory() as out:
        for number, own in enumerate(map(list, divide(WEEKS, named))):
            week, bench = FIRST_WEEK + number * WEEK, Bench(Path(out), LOCAL, None)
            with bench.session("router", RUBRIC, since=FIRST_WEEK, **settings) as run:
                run.gateway.embed = embed  # the seeds share their messages
                run.store.traces.add([t.but(time=datetime.combine(week, time(), UTC)) for t in own])
                loop.score(run, [week])
                (seen,) = scorecard_of(run.agent, run.store, (week, week)).weeks
            low, high = seen.interval or (0, 0)
            counts = {
                "first": not number,
                "judged": seen.judged + seen.picked,
                "failed": seen.low + seen.picked_low,
                "covers": low <= fmean(t.output == t.reference for t in own) <= high,
                "width": high - low,
            }
            found.append(Counter(counts | seen.model_dump(include={"picked", "picked_low"})))
    return found
