"""Groups a judge's disagreements with people, as its diagnoses are grouped into issues."""

from collections import defaultdict
from statistics import fmean
from typing import Any, Literal

import dspy

from rsi_pipeline._util.errors import BadReply, CallFailed
from rsi_pipeline._util.text import one_line
from rsi_pipeline.calibrate.referee import Referee
from rsi_pipeline.core.records import Diagnosis, Issue, Record
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.loop.diagnose.issues import Labeller
from rsi_pipeline.loop.optimize.adapter import Result
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.reviews.tuned import L2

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

    def __add__(self, other: "Faults") -> "Faults":
        return Faults(
            faults=sorted(self.faults + other.faults, key=lambda f: (-f.subjects, f.id)),
            disagreements=self.disagreements + other.disagreements,
            explained=self.explained + other.explained,
        )


def find(referee: Referee, labeller: Labeller, results: list[Result]) -> Faults:
    wrong = [result for result in results if result.fails(referee.target)]
    sample = sorted(wrong, key=lambda result: lottery("fault", result.asked.id))[:MOST_EXPLAINED]
    sentences = referee.gateway.map(lambda r: _explain(referee, r), sample, "Explaining faults")
    about = {"dimension": referee.target, "judge": "people", "cause": "judge"}
    sides: dict[Direction, list[Diagnosis]] = defaultdict(list)
    for result, sentence in zip(sample, sentences, strict=True):
        if sentence:
            diagnosis = Diagnosis(trace_id=result.asked.id, sentence=sentence, **about)
            sides[_direction(referee, result)].append(diagnosis)

    subjects, faults = {result.asked.id: result.asked.subject for result in sample}, []
    # To an embedding, "raise the level when" reads like "lower the level when".
    for direction, diagnoses in sides.items():
        labels, rows = labeller.label(diagnoses, []), defaultdict(list)
        for diagnosis in diagnoses:
            if diagnosis.sentence in labels:
                rows[labels[diagnosis.sentence]].append(diagnosis.trace_id)
        faults += [
            Fault(
                **dict(issue),
                direction=direction,
                rows=ids,
                subjects=len({*map(subjects.get, ids)}),
            )
            for issue, ids in rows.items()
        ]
    return Faults(faults=faults, disagreements=len(wrong), explained=sum(map(bool, sentences)))


def _direction(referee: Referee, result: Result) -> Direction:
    if referee.target == L2 or result.rollout is None:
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
