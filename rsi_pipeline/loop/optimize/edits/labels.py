"""Defines the labels that a prompt offers, from the training traces whose answer they are."""

from collections import Counter, defaultdict
from functools import partial

import dspy

from rsi_pipeline._util.text import as_text, one_line, pick
from rsi_pipeline._util.words import quotes, words
from rsi_pipeline.core.lines import lines_in
from rsi_pipeline.core.prompts import rules_in
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.graders.check import Check
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft
from rsi_pipeline.loop.optimize.race import UNOPPOSED

MANY_LABELS = 6
LEAST_TEXTS, MOST_TEXTS, TEXT_CHARACTERS = 2, 10, 600
LONGEST_MEANING = 200


class DefineLabel(dspy.Signature):
    """All the texts have one label. Say what they are about."""

    label: str = dspy.InputField()
    texts: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    meaning: str = dspy.OutputField(desc="A phrase of at most twelve words that covers the texts.")


def drafts_for_many(brief: Brief) -> list[Draft]:
    """No rule competes: among many labels, a rule that names one draws the others' inputs to it."""
    lines = _lines(brief)
    return [Draft(lines, UNOPPOSED, covers=brief.own)] if len(lines) >= MANY_LABELS else []


def drafts_for_few(brief: Brief) -> list[Draft]:
    """Only for a classifier. If the label is one field of several, its inputs share no topic."""
    lines, classifies = _lines(brief), len(brief.problem.rubric.dimensions) == 1
    return [Draft(lines)] if classifies and 1 < len(lines) < MANY_LABELS else []


def traces_by_label(
    dimension: Dimension, traces: list[Trace], prompt: str
) -> dict[str, list[Trace]]:
    """The labels that production confused most come first, in case there is no room for all."""
    found: dict[str, list[Trace]] = defaultdict(list)
    confusions: Counter[str] = Counter()
    for trace in traces:
        if label := _label_of(dimension, trace, prompt):
            found[label].append(trace)
            pair = {words(label), words(as_text(pick(trace.output, dimension.output)))}
            confusions.update(pair if len(pair) == 2 else ())
    order = sorted(found, key=lambda label: (-confusions[words(label)], label))
    return {label: found[label] for label in order if len(found[label]) >= LEAST_TEXTS}


def _label_of(dimension: Dimension, trace: Trace, prompt: str) -> str | None:
    """The right answer, if it is one of the labels that the prompt offers."""
    check = dimension.grader
    wanted = check.expected(trace) if isinstance(check, Check) and check.kind == "equals" else None
    return wanted if isinstance(wanted, str) and quotes(prompt, wanted) else None


def _lines(brief: Brief) -> list[partial[Rule]]:
    """A definition for each label that has none. They are tried once in a search."""
    if not brief.is_first:
        return []
    problem, dimension, present = brief.problem, brief.dimension, rules_in(brief.prompt)
    prefix = f"{dimension.name} " if len(problem.rubric.dimensions) > 1 else ""
    labels = traces_by_label(dimension, problem.rows.train, brief.prompt)
    named = ([n for n in labels if quotes(line.text, n)] for line in lines_in(brief.prompt))
    explained = {own[0] for own in named if len(own) == 1}  # the author gave it a line of its own
    return [
        partial(_define, brief, label, f"{prefix}{label}: ", traces)
        for label, traces in labels.items()
        if not any(rule.startswith(f"{prefix}{label}: ") for rule in present)
        if label not in explained or 2 * len(explained) <= len(labels) or _is_a_list(brief, label)
    ]


def _is_a_list(brief: Brief, label: str) -> bool:
    """Whether the label's line is only its name."""
    return any(words(line.text) == words(label) for line in lines_in(brief.prompt))


def _define(brief: Brief, label: str, head: str, traces: list[Trace]) -> Rule:
    """A label that is left undefined loses inputs to the others, so a refusal is tried again."""
    texts = []
    for trace in traces[:MOST_TEXTS]:
        shown = evidence_for(brief.dimension, trace, TEXT_CHARACTERS).fields["input"]
        alone = isinstance(shown, dict) and len(shown) == 1
        texts.append(next(iter(shown.values())) if alone else shown)

    def write(sample: int, avoid: list[str] | None) -> str:
        inputs = {"label": label, "texts": texts, "do_not_use": avoid}
        return head + one_line(brief.ask(DefineLabel, inputs, sample)["meaning"], LONGEST_MEANING)

    return brief.rule(brief.until_allowed(write), defines=label)
