"""Adds the line for a right answer that the prompt lacks, where other answers have one each."""

from functools import partial

import dspy

from rsi_pipeline._util.errors import BadReply
from rsi_pipeline._util.text import as_text, one_line, whole_line
from rsi_pipeline._util.words import quotes
from rsi_pipeline.core.lines import Line, marker_of
from rsi_pipeline.core.records import Rule, Trace
from rsi_pipeline.core.subjects import one_per_subject
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.optimize.edits.insert import anchors
from rsi_pipeline.loop.optimize.edits.kind import Brief, Draft, examples_for
from rsi_pipeline.loop.optimize.failures import by_right_answer
from rsi_pipeline.loop.optimize.likeness import most_like

LEAST_SUBJECTS, MODELS, WORDINGS = 3, 3, 2
OF_A_MODEL, OF_THE_NEW, CHARACTERS = 2, 5, 300  # inputs that are shown, and their length


class WriteAlike(dspy.Signature):
    """Write the line of an agent's instructions that tells it to give the right answer to all
    such inputs. Name their topic."""

    inputs: list[str] = dspy.InputField()
    right_answer: str = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    analogous_line: str = dspy.OutputField(desc="One sentence, in the form of the earlier lines.")


def drafts(brief: Brief) -> list[Draft]:
    answers, lines = by_right_answer(brief.dimension, brief.problem.rows.train), anchors(brief)
    named = {line: [text for text in answers if quotes(line.text, text)] for line in lines}
    models = {own[0]: line for line, own in named.items() if len(own) == 1}
    missed = by_right_answer(brief.dimension, brief.target.rows)
    answer = max(missed, key=lambda text: len(missed[text]), default="")
    rows = one_per_subject(answers.get(answer, []), "train")
    if len(rows) < LEAST_SUBJECTS or len(models) < MODELS or quotes(brief.prompt, answer):
        return []
    write = partial(_write, brief, answer, rows, [(t, answers[t], models[t]) for t in models])
    return [Draft([partial(write, n)]) for n in range(min(WORDINGS, brief.room))]


def _write(
    brief: Brief,
    answer: str,
    rows: list[Trace],
    models: list[tuple[str, list[Trace], Line]],
    sample: int,
) -> Rule:
    def shown(traces: list[Trace]) -> list[str]:
        given = (evidence_for(brief.dimension, t, CHARACTERS * 4).fields["input"] for t in traces)
        return [one_line(as_text(each), CHARACTERS) for each in given]

    inputs = shown(examples_for(sample, rows, OF_THE_NEW))
    texts = [" ".join([line.text, *shown(own[:OF_A_MODEL])]) for _, own, line in models]
    nearest = [models[n] for n in most_like(texts, inputs)[:MODELS]]
    demos = [  # as earlier turns. Shown them as data, a small model copies one
        {"inputs": shown(own[:OF_A_MODEL]), "right_answer": text, "analogous_line": line.text}
        for text, own, line in nearest
    ]

    def write(avoid: list[str] | None, view: int) -> str:
        given = {"do_not_use": avoid, "inputs": inputs, "right_answer": answer}
        return whole_line(brief.ask(WriteAlike, given, sample, demos=demos)["analogous_line"])

    if not quotes(text := brief.without_copies(write), answer):
        raise BadReply("the line lacks the right answer")
    neighbour = nearest[0][2]
    return brief.rule(text[len(marker_of(text)) :], after=neighbour.text, near=neighbour.number)
