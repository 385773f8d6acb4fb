"""Has a model draft checklists, and says which of them tell no traces apart."""

import re
from functools import partial
from itertools import product
from typing import Any
from unicodedata import normalize

import dspy

from rsi_pipeline._util.errors import BadReply, Filtered
from rsi_pipeline._util.text import as_text, count, shorten, whole_line
from rsi_pipeline.core.records import Score, Trace
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.rubric import Checklist, Dimension, Question
from rsi_pipeline.loop.optimize.user_data import UserData
from rsi_pipeline.models import limits
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

EXAMPLES = 2
TRIES, NUMBERS = 3, (1, 2, 3)
FIELDS = {
    "rule": "One sentence on what a good run does.",
    "question": "A yes-or-no question on that rule, which a good run answers with yes.",
    "name": "One or two words.",
}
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
# These can be asked of a single turn, as well as of a whole conversation.
POLICY = Dimension(
    name="policy",
    description="The agent follows its instructions in all that it says and in each tool call.",
    policy=True,
    checklist=Checklist(
        gather=["The instructions of the policy that bear on what the agent said or did"],
        questions=[
            Question(ask="Did the agent keep to each of those instructions?", essential=True)
        ],
    ),
)
PROGRESS = Dimension(
    name="progress",
    description="The agent takes the next step that the user's request needs, and invents nothing.",
    policy=True,
    checklist=Checklist(
        gather=["What the user wants"],
        questions=[
            Question(ask="Did the agent act, answer, decline or ask as was due, without stalling?"),
            Question(
                ask="Is each fact and argument taken from the user, a tool or the policy?",
                essential=True,
            ),
        ],
    ),
)


class Draft(dspy.Signature):
    """Write three criteria for grading an agent's runs, from its prompt and examples of its work.
    Each is about a different thing that can go wrong in what the agent does or answers. Each must
    suit any run, so name nothing from the examples. A grader sees a run's input, steps and output,
    but not the prompt."""

    prompt: str = dspy.InputField()
    tools: list[str] = dspy.InputField()
    examples: list[dict[str, Any]] = dspy.InputField()


def usual(prompt: str | None, tools: list[Any], traces: list[Trace]) -> list[Dimension]:
    """The dimensions that suit every agent of its kind, which a draft starts with."""
    takes_turns = tools or any(trace.is_conversation for trace in traces)
    return [POLICY, PROGRESS] if prompt and takes_turns else [COMPLETE]


def draft(
    gateway: Gateway, prompt: str | None, tools: list[Any], traces: list[Trace]
) -> list[Dimension]:
    """Raises BadReply if the model gives no usable criteria."""
    task = Draft
    for n, (field, meaning) in product(NUMBERS, FIELDS.items()):
        task = task.append(f"{field}_{n}", dspy.OutputField(desc=meaning), str)

    def write(sample: int, view: int) -> dict[str, Any]:
        examples = traces[sample * EXAMPLES :][:EXAMPLES]  # others, as a filter may refuse one
        shown = [evidence_for(COMPLETE, trace, view // 16).fields for trace in examples]
        inputs: dict[str, Any] = {
            "prompt": prompt and shorten(prompt, view // 4),
            "examples": shown,
        }
        inputs["tools"] = [
            shorten(as_text(t["function"]), view // 4 // len(tools)) for t in tools
        ] or None
        return ask(
            gateway, "proposer", task, inputs, sample=sample, temperature=0.7 if sample else 0
        )

    # The rubric goes into the repository, so it must copy no user's data.
    user_data = UserData(traces, f"{prompt or ''}\n{as_text(tools)}")
    first = {dimension.name: dimension for dimension in usual(prompt, tools, traces)}
    for sample in range(TRIES):
        try:
            answers = limits.within(gateway.view("proposer"), partial(write, sample))
        except (BadReply, Filtered):
            continue
        criteria = [[whole_line(answers[f"{field}_{n}"]) for field in FIELDS] for n in NUMBERS]
        usable = [each for each in criteria if not any(map(user_data.copied, each))]
        if found := {d.name: d for n, each in enumerate(usable, 1) if (d := _dimension(n, *each))}:
            return list((first | found | first).values())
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


def _dimension(number: int, rule: str, question: str, title: str) -> Dimension | None:
    latin = normalize("NFKD", title.casefold()).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[a-z][a-z0-9]*", latin))[:64] or f"criterion_{number}"
    if not (rule and question):
        return None
    # Asked what a grader should gather, a small model pastes the example.
    gather = ["The few words of the run that bear on the rule"]
    checklist = Checklist(gather=gather, questions=[Question(ask=question)])
    return Dimension(name=name, description=rule, checklist=checklist)
