"""Has a model draft checklists, and says which of them tell no traces apart."""

import re
from typing import Annotated, Any

import dspy
from pydantic import BaseModel, ConfigDict, Field

from rsi_pipeline.errors import BadReply
from rsi_pipeline.judge.evidence import evidence_for
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.records import Score, Trace
from rsi_pipeline.rubric import Checklist, Dimension, Question
from rsi_pipeline.text import count, one_line, shorten

EXAMPLES, EXAMPLE_CHARACTERS, PROMPT_CHARACTERS = 2, 1500, 6000
TRIES = 3
# Every agent owes its user this much, whatever else its prompt asks.
COMPLETE = Dimension(
    name="completeness",
    description="The answer deals with everything that the user asked.",
    checklist=Checklist(
        gather=["Each thing that the user asked for"],
        questions=[
            Question(ask="Does the output deal with the main request?", essential=True),
            Question(ask="Does the output deal with every other request too?"),
        ],
    ),
)


class Criterion(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str
    rule: str
    evidence: str
    question: str


class Draft(dspy.Signature):
    """Write criteria for grading an agent's runs, from its prompt and examples of its work. Each
    criterion is about one thing that can go wrong, and suits any run, not only the examples. A
    grader sees a run's input, steps and output, but not the prompt."""

    prompt: str = dspy.InputField()
    examples: list[dict[str, Any]] = dspy.InputField()
    criteria: Annotated[list[Criterion], Field(min_length=2, max_length=3)] = dspy.OutputField(
        desc="Three objects with: name, one or two words; rule, one sentence on what a good run "
        "does; evidence, the kind of fact that a grader should copy out of a run first; question, "
        "a yes-or-no question about the run that a good run answers with yes."
    )


def draft(gateway: Gateway, prompt: str | None, traces: list[Trace]) -> list[Dimension]:
    """Raises BadReply if the model gives no usable criteria."""
    shown = [evidence_for(COMPLETE, t, EXAMPLE_CHARACTERS).fields for t in traces[:EXAMPLES]]
    inputs = {"prompt": prompt and shorten(prompt, PROMPT_CHARACTERS), "examples": shown}
    for sample in range(TRIES):
        try:
            call: dict[str, Any] = {"sample": sample, "temperature": 0.7 if sample else 0}
            criteria = ask(gateway, "proposer", Draft, inputs, **call)["criteria"]
        except BadReply:
            continue
        if found := {d.name: d for each in criteria if (d := _dimension(Criterion(**each)))}:
            return list(({COMPLETE.name: COMPLETE} | found).values())
    raise BadReply("it wrote no usable criteria")


def doubts(scores: list[Score]) -> list[str]:
    notes = []
    for name in dict.fromkeys(score.dimension for score in scores):
        own = [score for score in scores if score.dimension == name]
        levels = [score.level for score in own if score.level is not None]
        if not levels:
            notes.append(f"{name} could not be scored: {own[0].note}")
        elif len(levels) > 1 and len(set(levels)) == 1:
            why = "too strict, or ask what a trace cannot show" if own[0].low else "too easy"
            notes.append(
                f"{name} gave all {count(len(levels), 'trace')} level {levels[0]}. It may be {why}."
            )
    return notes


def _dimension(criterion: Criterion) -> Dimension | None:
    name = "_".join(re.findall(r"[a-z][a-z0-9]*", criterion.name.lower()))[:64]
    rule, question = one_line(criterion.rule, 400), one_line(criterion.question, 400)
    if not (name and rule and question):
        return None
    gather = list(filter(None, [one_line(criterion.evidence).rstrip(".")]))
    checklist = Checklist(gather=gather, questions=[Question(ask=question)])
    return Dimension(name=name, description=rule, checklist=checklist)
