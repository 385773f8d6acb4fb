"""Calibrates a judge of LLM-Rubric's overall question against the people who answered it."""

import csv
import json
from pathlib import Path
from statistics import mode

from benchmarks.judges.bench import Bench, table
from rsi_pipeline.calibrate import faults, guidance, judge_round
from rsi_pipeline.core.records import Trace
from rsi_pipeline.core.subjects import review_subject, split_of
from rsi_pipeline.loop.judge import weeks
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric
from rsi_pipeline.loop.validate.pairs import scope_of
from rsi_pipeline.reviews.answers import add, review_of
from rsi_pipeline.reviews.measures import Match, measure
from rsi_pipeline.session import Session

QUESTION = "Q0"
SATISFACTION = Dimension(
    name="satisfaction",
    description="The user would be satisfied with the assistant over the whole conversation.",
    levels={
        1: "The assistant was of no use to the user.",
        2: "The assistant helped a little, and left much unanswered or wrong.",
        3: "The assistant mostly helped, with some gaps.",
        4: "The assistant gave the user all that they asked for.",
    },
)
RUBRIC = Rubric(scale={1: "bad", 2: "poor", 3: "good", 4: "excellent"}, dimensions=[SATISFACTION])
SETTINGS: dict = {
    "since": "2026-01-05",
    "judge": {"votes": 3},
    "search": {"issues": 1, "wordings": 3, "train_rows": 12, "dev_rows": 24},
}


def report(bench: Bench, data: Path) -> str:
    traces = list(map(_trace, json.loads((data / "real_data.json").read_bytes())))
    answers = _rows(data / "human_judges_real_convs_FIXED_ANON.tsv")
    people = {row["text_id"]: int(row[QUESTION]) for row in answers}
    heldout = [t for t in traces if split_of(review_subject(t.subject)) == "heldout"]
    with bench.session("dialogues", RUBRIC, **SETTINGS) as session:
        session.store.traces.add(traces)
        weeks.score_week(session.store, session.judge, session.plan(), session.store.window()[1])
        reviews = [
            review_of(RUBRIC, (name, SATISFACTION.name), "LLM-Rubric", level)
            for name, level in people.items()
        ]
        add(session.agent.rubric, session.store, reviews, random=True)
        faults.find_faults(session.store, session.judge, session.program)
        if not (trials := session.store.judge_rounds.trials()) or trials[0].is_under_test:
            judge_round.calibrate(session.agent, session.store, session.judge, session.program)
        arms = {"The judge as written": _levels(session, RUBRIC, heldout, "")}
        round_ = session.store.judge_rounds.others("")[0]
        tried = (f"- {each.outcome}: {each.text} ({each.detail})" for each in round_.attempts)
        outcome = "\n".join([round_.reason, *tried])
        for trial in session.store.judge_rounds.trials():
            edited, scope = guidance.parse(trial.candidate.prompt), scope_of(trial.candidate)
            arms["As written, run again by the gate"] = _levels(session, RUBRIC, heldout, scope)
            arms["With the edit"] = _levels(session, edited, heldout, scope)
            outcome += f"\n{trial.verdict!r}"
        cost = session.store.ledger.spent()

    recorded = _rows(data / "gpt-3.5-turbo-16k_real_evaluations_FIXED.tsv")
    recorded = [row for row in recorded if row["criterion"] == QUESTION]
    arms["GPT-3.5, as recorded"] = {row["text_id"]: int(row["sample_llm"]) for row in recorded}
    arms["GPT-3.5's likeliest answer"] = {
        row["text_id"]: max(RUBRIC.levels, key=lambda n: float(row[f"answer{n}_prob"]))
        for row in recorded
    }
    commonest = mode(people[trace.id] for trace in traces if trace not in heldout)
    arms[f"Always {commonest}, the commonest level"] = dict.fromkeys(people, commonest)
    rows = [_row(name, levels, people, heldout) for name, levels in arms.items()]
    header = ["Judge", "Dialogues", "Exact (95% interval)", "Weighted kappa", "Mean error"]
    return f"{table(header, rows)}\n{outcome}\nThis run: {cost}."


def _trace(dialogue: dict) -> Trace:
    """The whole conversation is what people judged, so all of it is the output."""
    turns = [f"{message['role']}: {message['content']}" for message in dialogue["messages"]]
    return Trace(id=dialogue["_id"], subject=dialogue["_id"], input=dialogue["topic"], output=turns)


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t"))


def _levels(session: Session, rubric: Rubric, traces: list[Trace], scope: str) -> dict[str, int]:
    judge = Judge(rubric, session.agent.config.judge, session.gateway)
    scores = session.gateway.map(lambda t: judge.score_all(t, scope)[0], traces, "Held-out")
    return {score.trace_id: score.level for score in scores if score.level is not None}


def _row(name: str, levels: dict[str, int], people: dict[str, int], rows: list[Trace]) -> list:
    matches = [Match(t.id, levels[t.id], people[t.id]) for t in rows if t.id in levels]
    found = measure(matches, len(matches))
    exact = f"{found.exact:.0%} ({found.intervals['exact'].low:.0%} to "
    exact += f"{found.intervals['exact'].high:.0%})"
    return [name, found.reviewed, exact, f"{found.kappa:.2f}", f"{found.mean_error:.2f}"]
