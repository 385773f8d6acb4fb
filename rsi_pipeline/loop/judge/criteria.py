"""Dimensions that a model judges: the task that it is given, and how its answers become a level."""

from typing import Any, Literal

import dspy

from rsi_pipeline._util.text import one_line
from rsi_pipeline.loop.judge.rubric import Dimension, Rubric


class Grade(dspy.Signature):
    """You check an agent's output against its input. Look for what it left out, too."""

    input: Any = dspy.InputField()
    steps: list[str] = dspy.InputField()
    output: Any = dspy.InputField()
    reference: Any = dspy.InputField()


def task_for(dimension: Dimension, rubric: Rubric) -> type[dspy.Signature]:
    """Evidence is asked for before any verdict: a model that scores first misses omissions."""
    fields: dict[str, tuple[Any, str]] = {}
    rule = f"The rule: {dimension.description}"
    if dimension.against_original:
        rule += "\nThe reference is a right answer. Go by what was done, not by what is claimed."
    if dimension.checklist:
        for n, wanted in enumerate(dimension.checklist.gather, 1):
            fields[f"evidence_{n}"] = list[str], f"Copy out: {wanted}"
        for n, question in enumerate(dimension.checklist.questions, 1):
            fields[f"answer_{n}"] = Literal["yes", "no"], question.ask
    else:
        levels = sorted((dimension.levels or {}).items())
        rule += "".join(f"\nLevel {n} ({rubric.scale[n]}): {text}" for n, text in levels)
        fields["note"] = str, "One short sentence: what the output gets wrong or right, and why."
        fields["level"] = Literal[tuple(rubric.levels)], "The level that the note shows."
    rule += "".join(f"\n- {line}" for line in dimension.guidance)
    task = Grade.with_instructions(f"{Grade.instructions}\n{rule}")
    for name, (kind, description) in fields.items():
        task = task.append(name, dspy.OutputField(desc=description), kind)
    return task


def place_of(key: str) -> tuple[int, int]:
    """Sorts the keys of several dimensions so that evidence still comes first."""
    kind, _, number = key.partition("_")
    return ["evidence", "answer", "note", "level"].index(kind), int(number or 0)


def read_answers(dimension: Dimension, rubric: Rubric, answers: dict[str, Any]) -> tuple[int, str]:
    if (checklist := dimension.checklist) is None:
        return answers["level"], one_line(answers["note"], 600) or "The judge gave no reason."
    failed = [
        question
        for n, question in enumerate(checklist.questions, 1)
        if (answers[f"answer_{n}"] == "yes") != question.expect
    ]
    share = 0 if any(q.essential for q in failed) else 1 - len(failed) / len(checklist.questions)
    faults = [f"{q.ask} {'No' if q.expect else 'Yes'}." for q in failed]
    notes = faults or ["Every question passes."]
    for n, wanted in enumerate(checklist.gather, 1):
        notes.append(f"{wanted.rstrip('.')}: {', '.join(answers[f'evidence_{n}']) or 'none'}.")
    return rubric.level_for(share), one_line(" ".join(notes), 600)
