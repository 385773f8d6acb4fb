"""Finds where the judges disagree with people, and groups the disagreements into faults."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any, Literal

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import one_line
from rsi_pipeline.calibrate.referee import Referee, Reviewed
from rsi_pipeline.core.records import Diagnosis, Issue, Record
from rsi_pipeline.core.subjects import lottery, review_subject, split_of
from rsi_pipeline.loop.diagnose.grouping import Labeller
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.optimize.adapter import Adapter, Result
from rsi_pipeline.loop.optimize.wording import Wording
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.reviews import agreement
from rsi_pipeline.reviews.queue import Key
from rsi_pipeline.reviews.tuned import L2
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

MOST_EXPLAINED = 40  # disagreements of one judge
Direction = Literal["too harsh", "too lenient", "another cause"]


class ExplainFault(dspy.Signature):
    """A judge and a person disagree on a case. The person is right. Find what the judge does
    wrong."""

    judges_instructions: str = dspy.InputField()
    case: Any = dspy.InputField()
    judge_said: dict[str, Any] = dspy.InputField()
    person_said: str = dspy.InputField()
    fault: str = dspy.OutputField(
        desc="One short sentence in the form 'When ..., the judge should ...': a general rule "
        "that would give the person's answer in other cases too."
    )


class Fault(Issue):
    direction: Direction
    subjects: int
    rows: list[str]


class Faults(Record):
    faults: list[Fault] = []
    disagreements: int = 0
    explained: int = 0


def reviewed_rows(store: Store, judge: Judge, program: Program) -> dict[str, dict[Key, Reviewed]]:
    """The reviewed rows of each judge, which is L1 on a dimension, or L2.

    A subject that is held out for the agent can test a judge's edit, and is never tuned on.
    """
    agreement.rejudge(store, judge)
    scores = agreement.scores_by(store, judge.versions)
    reviews = agreement.with_causes(judge.rubric, store)
    traces = store.traces.by_id([trace_id for trace_id, _ in reviews])
    hidden, expired = store.reviews.held_out(), store.reviews.expired()
    found: dict[str, dict[Key, Reviewed]] = {}
    for key in sorted(reviews.keys() & scores.keys()):
        trace, score = traces[key[0]], scores[key]
        is_tuned_on = split_of(review_subject(trace.subject)) != "heldout"
        if trace.id in expired or (is_tuned_on and trace.id in hidden):
            continue
        found.setdefault(key[1], {})[key] = Reviewed(trace, score, reviews[key])
        if score.low and (named := [review for review in reviews[key] if review.cause]):
            trace = trace.but(prompt=trace.prompt or program.baseline)
            found.setdefault(L2, {})[key] = Reviewed(trace, score, named)
    return found


def survey(referee: Referee) -> list[Result]:
    """The judge's answers on train and dev. The empty scope lets L1 answer from its cache."""
    adapter = Adapter(lambda _: referee.run_instructions, referee, "")
    asked = [row for row in referee.questions() if split_of(row.subject) != "heldout"]
    adapter.run([Wording(referee.instructions())], asked)
    return list(adapter.results.values())


def find_faults(store: Store, judge: Judge, program: Program) -> Faults:
    rows = reviewed_rows(store, judge, program)
    labeller = Labeller(judge.gateway, store.judge_rounds.agent)
    faults, disagreements, explained = list[Fault](), 0, 0
    with store.working_on("judge_faults"):
        for target in rows:
            referee = Referee(judge, target, rows[target])
            wrong = [result for result in survey(referee) if result.fails(target)]
            sample = sorted(wrong, key=lambda r: lottery("fault", r.asked.id))[:MOST_EXPLAINED]
            sentences = judge.gateway.map(partial(_explain, referee), sample, "Explaining faults")
            told = [(r, text) for r, text in zip(sample, sentences, strict=True) if text]
            faults += _grouped(labeller, target, told)
            disagreements, explained = disagreements + len(wrong), explained + len(told)
        faults.sort(key=lambda fault: (-fault.subjects, fault.id))
        found = Faults(faults=faults, disagreements=disagreements, explained=explained)
        store.reviews.save_study(found)
    return found


def _grouped(labeller: Labeller, target: str, told: list[tuple[Result, str]]) -> Iterator[Fault]:
    about = {"dimension": target, "judge": "people", "cause": "judge"}
    # Each direction is grouped apart: to an embedding, "raise the level" is like "lower the level".
    for direction, side in map_reduce(told, lambda each: _direction(target, each[0])).items():
        diagnoses = [Diagnosis(trace_id=r.asked.id, sentence=text, **about) for r, text in side]
        labels, rows = labeller.label(diagnoses, []), defaultdict(list)
        for result, sentence in side:
            if sentence in labels and not labels[sentence].is_other:
                rows[labels[sentence]].append(result.asked)
        for issue, asked in rows.items():
            ids, subjects = [row.id for row in asked], {row.subject for row in asked}
            yield Fault(**dict(issue), direction=direction, rows=ids, subjects=len(subjects))


def _direction(target: str, result: Result) -> Direction:
    if target == L2 or result.rollout is None:
        return "another cause"
    harsh = result.rollout.output["level"] < fmean(result.asked.reference)
    return "too harsh" if harsh else "too lenient"


def _explain(referee: Referee, result: Result) -> str:
    inputs = {
        "judges_instructions": referee.instructions(),
        "case": result.asked.input,
        "judge_said": result.rollout and result.rollout.output,
        "person_said": result.scores[referee.target].note,
    }
    try:
        return one_line(ask(referee.gateway, "l2", ExplainFault, inputs)["fault"], 400)
    except (BadReply, CallFailed):
        return ""
