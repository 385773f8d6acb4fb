"""About what each piece of work costs, going by a few of the agent's traces."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from rsi_pipeline.config import Role
from rsi_pipeline.diagnose.causes import REGRADES
from rsi_pipeline.judge.checks import applies
from rsi_pipeline.judge.scoring import LONG_VIEW
from rsi_pipeline.records import Cost, Trace
from rsi_pipeline.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.workflow.session import Session

INSTRUCTION_TOKENS, REPLY_TOKENS = 200, 80
LABELLING_CALLS = 2  # for a diagnosis
UNITS = ("calls", "tokens", "dollars")
Amount = np.ndarray  # of each unit. Dollars are NaN where a price is unknown


@dataclass(frozen=True)
class Costs:
    rerun: Amount
    vote: Amount  # one, on each of a trace's dimensions that a model judges
    scoring: Amount  # of a trace, with all its votes
    low_score: Amount  # its diagnosis and its label
    wording: Amount

    @property
    def rollout(self) -> Amount:
        return self.rerun + self.scoring

    @property
    def pair(self) -> Amount:
        """With the scoring of production's own answer."""
        return 2 * self.rollout + self.scoring


def costs_of(
    session: Session, traces: list[Trace], rerun: Trace | None = None, *, priced: bool = False
) -> Costs:
    """`rerun` shows what a run of the user's own agent takes."""
    config, dimensions = session.config, session.agent.rubric.dimensions
    judged = [dimension for dimension in dimensions if not dimension.is_coded]

    def mean(numbers: Iterable[float]) -> float:
        return fmean(list(numbers) or [0])

    def tokens(values: Iterable[object]) -> float:
        most = config.judge.max_characters or LONG_VIEW
        return mean(min(size(as_text(value)), most) for value in values) / CHARACTERS_PER_TOKEN

    def call(role: Role, read: float, written: float = REPLY_TOKENS) -> Amount:
        price = session.gateway.prices[role] if priced or config.budget.dollars else None
        dollars = (read * price.input + written * price.output) / 1e6 if price else np.nan
        return np.array([1, read + written, dollars])

    prompt, question = tokens([session.baseline]), tokens(trace.input for trace in traces)
    answer = tokens(t.output for t in traces if t.output) or REPLY_TOKENS * len(dimensions)
    steps = tokens([[s.arguments, s.result] for s in t.history + t.steps] for t in traces)
    shown = INSTRUCTION_TOKENS + question + answer + steps
    short = min(shown, config.judge.short_view / CHARACTERS_PER_TOKEN)

    turns = mean(max(len(t.tool_calls) + 1, len(t.parts)) for t in ([rerun] if rerun else traces))
    run = call("agent", max(turns, 1) * (prompt + question + steps / 2), answer)
    if rerun and rerun.tokens:
        run = call("agent", rerun.tokens - (written := min(answer, rerun.tokens / 2)), written)
    run[0] = max(turns, 1)
    due = mean(sum(applies(d, trace) for d in judged) for trace in traces) or len(judged)
    vote = times(due, call("l1", shown))
    regrades = times(REGRADES * len(judged) / len(dimensions), call("l2", shown))
    labelling = LABELLING_CALLS * call("l2", INSTRUCTION_TOKENS)
    return Costs(
        rerun=run,
        vote=vote,
        scoring=config.judge.votes * vote,
        low_score=regrades + call("l2", short + prompt) + labelling,
        wording=call("proposer", prompt + 3 * short),
    )


def as_cost(amount: Amount) -> Cost:
    calls, tokens, dollars = map(float, amount)
    return Cost(
        calls=round(calls), tokens=round(tokens), dollars=None if np.isnan(dollars) else dollars
    )


def times(number: float, amount: Amount) -> Amount:
    """No work costs nothing, even at an unknown price."""
    return number * amount if number else np.zeros(3)
