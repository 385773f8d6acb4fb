"""Finds the cause of one low score, and the component at fault."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import dspy
from more_itertools import map_reduce

from rsi_pipeline._util.errors import BadReply, CallFailed, Filtered
from rsi_pipeline._util.text import as_text, digest, is_blank, shorten, strings, whole_line
from rsi_pipeline._util.words import quotes, sentences, words
from rsi_pipeline.core.prompts import within
from rsi_pipeline.core.records import Cause, Diagnosis, Score, Trace
from rsi_pipeline.core.turns import Turns
from rsi_pipeline.core.workspace import with_diffs
from rsi_pipeline.loop.judge.criteria import with_turn
from rsi_pipeline.loop.judge.evidence import Evidence, evidence_for
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Checklist, Dimension, Question
from rsi_pipeline.models import limits
from rsi_pipeline.models.tasks import ask

REGRADES = 2  # a small judge fails a good output far more often than it passes a bad one
COMPARED = ["What the rule asks for, from the input", "What the output has"]
MOST_PASSAGES, LONGEST_PASSAGE = 60, 400
SHARED = ("agent_prompt",)
CAUSES: dict[Cause, str] = {
    "prompt": "the agent's prompt does not explain how to handle this case",
    "model": "the prompt explains it, and the agent did not follow it",
    "tool": "a tool failed or gave a wrong result",
    "data": "the input is broken or empty, so nobody could answer it",
    "rubric": "the rule itself is unreasonable",
    "judge": "the output meets the rule, and was marked down by mistake",
}
CLEARED: tuple[Cause, ...] = ("judge",)  # a regrade passed it under the same rule
# L2 is asked for a general rule, since descriptions of single cases differ too much to group.
AS_A_RULE = (
    "One short sentence in the form 'When ..., the agent should ...': a general rule "
    "that would prevent this mistake for other users too."
)
NOT_THE_AGENTS = (
    "One short sentence in the form 'The judge marks down ..., although ...', on the kind of "
    "output that the first judge got wrong."
)


class Diagnose(dspy.Signature):
    """An agent's output was marked down under a rule. Find out why."""

    agent_prompt: str = dspy.InputField()
    rule: str = dspy.InputField()
    earlier_causes: list[dict[str, Any]] = dspy.InputField()
    input: Any = dspy.InputField()
    steps: list[str] = dspy.InputField()
    output: Any = dspy.InputField()
    finding: str = dspy.InputField()
    quotation: str = dspy.OutputField(
        desc="The few words of the input or output that show the problem, copied exactly."
    )
    mistake: str = dspy.OutputField(desc=AS_A_RULE)


class Blame(dspy.Signature):
    """An agent works in parts, in the order given. Its final answer was marked down. Find the
    first part that did wrong with what it was given."""

    parts: list[dict[str, Any]] = dspy.InputField()
    finding: str = dspy.InputField()
    reason: str = dspy.OutputField(desc="One short sentence: where the fault first shows.")


@cache
def task_for(
    causes: tuple[Cause, ...], guidance: tuple[str, ...], asks_turn: bool = False
) -> type[dspy.Signature]:
    meanings = "; ".join(f"'{cause}' if {CAUSES[cause]}" for cause in causes)
    task = Diagnose.with_instructions("\n- ".join([Diagnose.instructions, *guidance]))
    if causes == CLEARED:
        task = task.with_updated_fields("mistake", desc=NOT_THE_AGENTS)
    else:
        task = task.append("cause", dspy.OutputField(desc=f"{meanings}."), Literal[causes])
    return with_turn(task) if asks_turn else task


@dataclass(frozen=True)
class Case:
    """A low score that has been regraded."""

    trace: Trace
    score: Score
    finding: str
    regrade: int | None = None
    component: str = ""


def regrade(judge: Judge, trace: Trace, score: Score) -> Case | None:
    """Grades again without L1's note, which L2 would only repeat. None if the model failed."""
    dimension = judge.rubric.dimension(score.dimension)
    if dimension.is_coded or is_blank(dimension.narrowed(trace)[1].output):
        return Case(trace, score, score.note)
    evidence, found = judge.evidence_around(trace, dimension, score.turn), None
    for sample in range(1, REGRADES + 1):
        level, note, _ = judge.voting.vote("l2", dimension, evidence, sample, "regrade")
        if level is not None and not judge.rubric.is_low(level):
            if _fails_a_check(judge, dimension, evidence):
                return found or Case(trace, score, score.note)
            # L2 needs L1's note to name its mistake, and the note cannot sway a finished regrade.
            note = f"The first judge said: {score.note} A second judge found no fault: {note}"
            return Case(trace, score, note, level)
        found = found or (None if level is None else Case(trace, score, note, level))
    return found


def _fails_a_check(judge: Judge, dimension: Dimension, evidence: Evidence) -> bool:
    """Asks the rule as one question, since a model that picks a level passes many true faults."""
    if not dimension.levels:
        return False
    rubric = judge.rubric
    least, *higher = (dimension.levels[n] for n in rubric.levels if not rubric.is_low(n))
    asked = f"Is this true of the output{', or is it better' * bool(higher)}: {least}"
    checklist = Checklist(gather=COMPARED, questions=[Question(ask=asked)])
    check = dimension.model_copy(update={"levels": None, "checklist": checklist, "cutoffs": {}})
    voting = judge.of(rubric.model_copy(update={"dimensions": [check]})).voting
    return voting.vote("l2", check, evidence, 0, "regrade").level == rubric.levels[0]


def at_fault(judge: Judge, case: Case, beside: list[Score], among: Collection[str]) -> str:
    """The first of the components `among` that erred, since later ones inherit its error.

    `beside` holds the trace's other scores. Raises as `ask` does.
    """
    trace, finding = case.trace, case.finding
    if own := judge.rubric.dimension(case.score.dimension).component:
        return own
    ran = list(dict.fromkeys(part.name for part in trace.parts if part.name in among))
    # A component is judged on its own input, so a low score shows a fault of its own.
    failing = {judge.rubric.dimension(score.dimension).component for score in beside if score.low}
    crashed = [part.name for part in reversed(trace.parts) if part.error and part.name in among]
    suspects = crashed[:1] or [name for name in ran if name in failing] or ran or list(among)
    if len(suspects) < 2:
        return "".join(suspects)
    field = dspy.OutputField(desc="The part at fault.")
    task = Blame.append("component", field, Literal[tuple(suspects)])

    def blame(view: int) -> str:
        room = view // (2 * len(trace.parts) + 1)
        parts = [
            {"part": part.name}
            | {key: shorten(as_text(getattr(part, key)), room) for key in ("input", "output")}
            for part in trace.parts
        ]
        return ask(judge.gateway, "l2", task, {"parts": parts, "finding": finding})["component"]

    return limits.within(judge.view("l2"), blame)


def alike(judge: Judge, cases: list[Case], prompt: str) -> list[list[Case]]:
    """Groups cases only if L2 would read the same text, since one finding can have many causes."""

    def key(case: Case) -> str:
        trace, rule = case.trace, [case.score.dimension, case.score.judge]
        read = [_source(trace), trace.reference, trace.steps_after, trace.prompt or prompt]
        return digest(rule, read, case.finding, case.regrade, case.component)

    return list(map_reduce(cases, key).values())


def diagnose_all(
    judge: Judge, group: list[Case], prompt: str, memory: list[dict[str, Any]]
) -> list[Diagnosis]:
    """One call for a group from `alike`. Empty on an outage, so that the next run tries again."""
    found = diagnose(judge, group[0], prompt, memory)
    return [found.but(trace_id=case.trace.id) for case in group] if found else []


def diagnose(
    judge: Judge, case: Case, prompt: str, memory: Sequence[dict[str, Any]] = (), scope: str = ""
) -> Diagnosis | None:
    try:
        work = partial(_diagnose, judge, case, prompt, memory, scope)
        return limits.within(judge.view("l2"), work)
    except CallFailed:
        return None


def _diagnose(
    judge: Judge, case: Case, prompt: str, memory: Sequence[dict[str, Any]], scope: str, view: int
) -> Diagnosis:
    trace, dimension = case.trace, judge.rubric.dimension(case.score.dimension)
    evidence, turn = evidence_for(dimension, trace, view), case.score.turn
    if turn and evidence.is_shortened:  # what came after the fault cannot be its cause
        evidence = evidence_for(dimension, Turns(trace).cut(turn), view)
    shown = evidence.fields
    prompt = within(trace.prompt or prompt, case.component)
    inputs = shown | {
        "agent_prompt": shorten(prompt, view // 2),
        "rule": dimension.description,
        "earlier_causes": memory or None,
        "finding": f"In turn {turn}: {case.finding}" if turn else case.finding,
    }
    asks_turn = evidence.form == "turns" and not (turn and dimension.is_coded)
    causes, guidance = _possible_causes(judge, case), tuple(judge.rubric.diagnosis_guidance)
    task = task_for(causes, guidance, asks_turn)
    about = case.score.model_dump(include={"trace_id", "dimension", "judge"})
    about |= {"regrade": case.regrade, "component": case.component}
    source = [*_source(trace), shown["steps"], shown["output"]]
    choices = _quotable(shown) if judge.gateway.models.l2.is_local else {}
    for attempt in ({"choices": choices}, {"sample": 1, "temperature": 0.7}):
        try:
            found = ask(judge.gateway, "l2", task, inputs, scope=scope, shared=SHARED, **attempt)
        except Filtered as error:  # no other run would get an answer either
            problem = str(error)
            break
        except BadReply as error:
            problem = str(error)
            continue
        sentence, quotation = whole_line(found["mistake"]), found["quotation"].strip()
        if sentence and quotes(source, quotation):
            about["turn"] = evidence.turn_in(found) or turn
            cause = found.get("cause", causes[0])
            return Diagnosis(**about, cause=cause, sentence=sentence, quotation=quotation)
        problem = "its quotation is not in the trace" if sentence else "it gave no reason"
    return Diagnosis(**about, cause=None, sentence=f"L2 failed: {problem}.")


def _source(trace: Trace) -> list[Any]:
    fields = {"input", "output", "error", "history", "steps", "parts"}
    return [trace.model_dump(include=fields), trace.context, with_diffs(trace).output]


def _quotable(shown: dict[str, Any]) -> dict[str, list[str]]:
    """A short trace's sentences as choices. Without them, a small model quotes the finding."""
    parts = (part for text in strings(shown) for part in sentences(text))
    passages = list(dict.fromkeys(filter(words, parts)))
    short = 0 < len(passages) <= MOST_PASSAGES and max(map(len, passages)) <= LONGEST_PASSAGE
    return {"quotation": passages} if short else {}


def _possible_causes(judge: Judge, case: Case) -> tuple[Cause, ...]:
    """Leaves out the causes that code can rule out."""
    if case.regrade is not None and not judge.rubric.is_low(case.regrade):
        return CLEARED
    grader, calls = judge.rubric.dimension(case.score.dimension).grader, case.trace.tool_calls
    # A grader that faults the agent's own actions rules the tools out, unless one of them failed.
    ruled_out = grader and grader.grades_conduct() and not any(call.error for call in calls)
    tool: tuple[Cause, ...] = ("tool",) if calls and not ruled_out else ()
    return ("prompt", "model", *tool, "data", "rubric")
