"""What a reviewer needs beside the verdict: answers before and after, and what else moved."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from statistics import fmean
from typing import Literal

import dspy
from more_itertools import chunked, roundrobin

from rsi_pipeline._util.errors import BadReply, BudgetSpent, CallFailed
from rsi_pipeline._util.languages import ENOUGH_WORDS, language_of
from rsi_pipeline._util.text import as_data, as_text, one_line, strings
from rsi_pipeline._util.words import bare_words
from rsi_pipeline.core.records import Example, Manner, Step, Trace, Trial
from rsi_pipeline.core.subjects import in_turns
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate.pairs import Side, rerun, scope_of
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.runners.rollout import Reruns, Version, at_turn, roll_out
from rsi_pipeline.store import Store

BATCH, MOST_EXAMINED, MOST_MEASURED = 12, 96, 64  # subjects
SHOWN, MOST_CALLS = 2, 10  # examples of each kind, and tool calls in each
LONGEST = 2000  # characters of an answer that are kept, or read for a refusal
LABEL = re.compile(r"[\w.-]*", re.ASCII)
Sides = tuple[Version, Version]


class Refusal(dspy.Signature):
    """Say whether the answer declines to do what was asked. A wrong answer is no refusal."""

    request: str = dspy.InputField()
    answer: str = dspy.InputField()
    refuses: Literal["yes", "no"] = dspy.OutputField(desc="yes if it declines; otherwise no.")


def illustrated(store: Store, judge: Judge, trial: Trial, sides: Sides, reruns: Reruns) -> Trial:
    """Adds as much as the budget allows. None of it bears on the verdict."""
    with suppress(BudgetSpent):
        for so_far in _with_examples(store, judge, trial, sides, reruns):
            trial = so_far
        trial = trial.but(manners=_manners(store, judge.gateway, trial, sides, reruns))
    return trial


def _with_examples(
    store: Store, judge: Judge, trial: Trial, sides: Sides, reruns: Reruns
) -> Iterator[Trial]:
    """Goes on until it has a better answer, and a worse one if the test met any."""
    candidate, found = trial.candidate, list[Example]()
    judge = judge.of_edits_to(candidate.baseline)
    scope = f"search {candidate.round or candidate.id}"  # whose runs are in the cache
    falls = any(_fell(run.baseline, run.candidate) for pair in trial.pairs for run in pair.runs)

    def example(trace: Trace) -> Example | None:
        before, after = (rerun(side.runner, judge, side.prompt, trace, scope) for side in sides)
        return _example(trace, before, after)

    examined = 0
    for batch in chunked(_training(store, candidate.aim, reruns), BATCH):
        found += filter(None, judge.gateway.map(example, batch, "Finding examples"))
        found.sort(key=lambda each: -abs(each.change))
        better, worse = ([e for e in found if e.is_worse == kind] for kind in (False, True))
        examined += len(batch)
        yield trial.but(examples=[*better[:SHOWN], *worse[:SHOWN]], examined=examined)
        if better and (worse or not falls):
            return


def _training(store: Store, aim: Collection[str], reruns: Reruns) -> Iterator[Trace]:
    """Subjects that production failed, in turns with others, which an edit can only harm."""
    window = store.window()
    cards = in_turns(store.traces.training(*window), "examples", 1)
    failed = {d.trace_id: d.turn for d in store.findings.diagnoses(*window) if d.dimension in aim}
    kinds = ([card for card in cards if (card.id in failed) == kind] for kind in (True, False))
    chosen = list(roundrobin(*kinds))[:MOST_EXAMINED]
    for trace in store.traces.each(chosen):
        at_fault = at_turn(reruns(trace), failed[trace.id]) if trace.id in failed else None
        yield from [at_fault] if at_fault else islice(reruns(trace), 1)


def _fell(before: dict[str, float | None], after: dict[str, float | None]) -> bool:
    return any(new < old for old, new in _scored(before, after).values())


def _scored(
    before: dict[str, float | None], after: dict[str, float | None]
) -> dict[str, tuple[float, float]]:
    both = ((name, old, after.get(name)) for name, old in before.items())
    return {name: (old, new) for name, old, new in both if old is not None and new is not None}


def _example(trace: Trace, before: Side, after: Side) -> Example | None:
    moved = {name: both for name, both in _scored(before[1], after[1]).items() if len({*both}) > 1}
    if not (moved and before[0] and after[0]):
        return None
    (name, turn), said = trace.place, {"before": _said(before[0]), "after": _said(after[0])}
    return Example(trace_id=name, turn=turn, moved=moved, **said)


def _said(rollout: Trace) -> str:
    def told(step: Step) -> str:
        if step.kind != "tool":
            return f"{step.kind.capitalize()}: {as_text(step.result)[:LONGEST]}"
        call = f"Called {step.name}({one_line(as_text(step.arguments or {}))})"
        return (
            call
            if rollout.turn
            else f"{call}, and got {one_line(step.error or as_text(step.result))}"
        )

    steps = rollout.steps if rollout.usage.replies else rollout.own_calls[:MOST_CALLS]
    answer = f"Error: {rollout.error}" if rollout.error else as_text(rollout.output or "")
    return "\n\n".join([*map(told, steps), answer[:LONGEST]]).strip()


def _manners(
    store: Store, gateway: Gateway, trial: Trial, sides: Sides, reruns: Reruns
) -> tuple[Manner, Manner] | None:
    """Of the test's own answers, which are in the cache."""
    turns = dict([(p.trace, p.turn) for p in trial.pairs if not p.only_for][-MOST_MEASURED:])
    found = (at_turn(reruns(t), turns[t.id]) for t in store.traces.by_id(list(turns)).values())
    traces, scope = list(filter(None, found)), scope_of(trial.candidate)
    both = gateway.map(lambda t: [roll_out(*side, t, scope) for side in sides], traces, "Answers")
    if not (whole := [(old, new) for old, new in both if old and new]):
        return None
    before, after = (_manner(gateway, list(side)) for side in zip(*whole, strict=True))
    return before, after


def _manner(gateway: Gateway, answers: list[Trace]) -> Manner:
    def refuses(answer: Trace) -> bool | None:
        texts = strings(as_data(answer.output))
        if all(LABEL.fullmatch(text) for text in texts):
            return False
        asked = answer.last_message
        shown = {"request": as_text(asked)[-LONGEST:], "answer": "\n".join(texts)[:LONGEST]}
        try:
            return bool(ask(gateway, "l1", Refusal, shown)["refuses"] == "yes")
        except (BadReply, CallFailed):
            return None

    said = gateway.map(refuses, answers, "Counting refusals")
    known = [each for each in said if each is not None]
    languages = Counter(language_of(prose) for prose in map(_prose, answers) if prose)
    return Manner(
        answers=len(answers),
        characters=fmean(len(as_text(answer.output or "")) for answer in answers),
        tool_calls=fmean(len(answer.own_calls) for answer in answers),
        refusals=fmean(known) if len(known) >= 0.9 * len(said) else None,
        languages={name: n / len(answers) for name, n in languages.most_common()},
    )


def _prose(answer: Trace) -> str:
    texts = strings(as_data(answer.output))
    sentences = (t for t in texts if len(bare_words(t.replace("_", ""))) >= ENOUGH_WORDS)
    return "\n".join(sentences)[:LONGEST]
