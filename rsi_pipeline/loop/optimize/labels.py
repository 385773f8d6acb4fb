"""Defines the labels that a prompt offers, from the training traces whose answer they are."""

from collections import Counter, defaultdict
from typing import Any

import dspy

from rsi_pipeline._util.text import as_text, one_line, pick, words
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.checks import label_of
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask

LEAST_TEXTS, MOST_TEXTS, TEXT_CHARACTERS = 2, 10, 600
LONGEST_MEANING = 200


class DefineLabel(dspy.Signature):
    """All the texts have one label. Say what they are about."""

    label: str = dspy.InputField()
    texts: list[str] = dspy.InputField()
    do_not_use: list[str] = dspy.InputField()
    meaning: str = dspy.OutputField(desc="A phrase of at most twelve words that covers the texts.")


def traces_by_label(
    dimension: Dimension, traces: list[Trace], prompt: str
) -> dict[str, list[Trace]]:
    """The labels that production confused most come first, in case there is no room for all."""
    found: dict[str, list[Trace]] = defaultdict(list)
    confusions: Counter[str] = Counter()
    for trace in traces:
        if label := label_of(dimension, trace, prompt):
            found[label].append(trace)
            pair = {words(label), words(as_text(pick(trace.output, dimension.output)))}
            confusions.update(pair if len(pair) == 2 else ())
    order = sorted(found, key=lambda label: (-confusions[words(label)], label))
    return {label: found[label] for label in order if len(found[label]) >= LEAST_TEXTS}


def define(
    gateway: Gateway,
    dimension: Dimension,
    label: str,
    traces: list[Trace],
    scope: str,
    sample: int,
    avoid: list[str],
) -> str:
    texts = []
    for trace in traces[:MOST_TEXTS]:
        shown = evidence_for(dimension, trace, TEXT_CHARACTERS).fields["input"]
        alone = isinstance(shown, dict) and len(shown) == 1
        texts.append(next(iter(shown.values())) if alone else shown)
    call: dict[str, Any] = {"temperature": 0.9 if sample else 0, "sample": sample, "scope": scope}
    inputs = {"label": label, "texts": texts, "do_not_use": avoid or None}
    answer = ask(gateway, "proposer", DefineLabel, inputs, **call)
    return one_line(answer["meaning"], LONGEST_MEANING)
