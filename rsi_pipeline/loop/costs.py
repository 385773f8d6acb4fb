"""Estimates what each piece of work costs, from a few of the agent's traces."""

from collections.abc import Iterable
from itertools import islice
from statistics import fmean

import numpy as np

from rsi_pipeline._util.text import CHARACTERS_PER_TOKEN, as_text, size
from rsi_pipeline.config import Role
from rsi_pipeline.core.records import Cost, Trace
from rsi_pipeline.loop.budget import Amount, Costs
from rsi_pipeline.loop.diagnose.causes import REGRADES
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.optimize.failures import EXAMPLES, PARTS_OF_A_VIEW
from rsi_pipeline.models.budget import cost_of
from rsi_pipeline.models.gateway import Gateway
from rsi_pipeline.models.limits import LONG_VIEW
from rsi_pipeline.models.replies import Reply
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store

INSTRUCTION_TOKENS, REPLY_TOKENS, LABELLING_TOKENS = 200, 80, 400
THINKING_TOKENS = 500  # for a model that reasons, until its replies have been seen
LEAST_CACHED = 1024  # the fewest tokens that a provider caches, where litellm does not know
SPLIT_BALLOTS = 1 / 3  # the share of scores that take all their votes
LABELLING_CALLS = 2  # for a diagnosis, if it fits no issue until the list is revised
FEW = 5  # traces that are read to estimate how much a narrowed dimension is shown


def costs_of(
    store: Store,
    judge: Judge,
    program: Program,
    traces: list[Trace],
    rerun: Trace | None,
    priced: bool,
) -> Costs:
    """`rerun` is a sample run of the agent. Unless `priced`, only the calls are accurate."""
    dimensions = judge.rubric.dimensions
    judged = [dimension for dimension in dimensions if not dimension.is_coded]

    def tokens(values: Iterable[object]) -> float:
        most = judge.settings.max_characters or LONG_VIEW
        return _mean(min(size(as_text(value)), most) for value in values) / CHARACTERS_PER_TOKEN

    def call(role: Role, read: float, written: float = REPLY_TOKENS) -> Amount:
        if not priced:
            return np.array([1, read + written, np.nan])
        return _priced(judge.gateway, role, read, written + _thinking(store, judge.gateway, role))

    def seen(role: Role, parts: int = 1) -> float:
        view = judge.view(role) if priced else LONG_VIEW
        return min(data, view / parts / CHARACTERS_PER_TOKEN)

    prompt, question = tokens([program.baseline]), tokens(trace.input for trace in traces)
    answered = [t for t in [*traces, rerun] if t and t.output]
    answer = tokens(t.output for t in answered) or REPLY_TOKENS * len(dimensions)
    steps = tokens([[s.arguments, s.result] for s in t.history + t.steps] for t in answered)
    data = question + answer + steps + tokens(t.context for t in traces)
    shown = INSTRUCTION_TOKENS + data

    ran = [rerun] if rerun else traces
    is_whole = not program.agent.config.runner.by_turns
    replies = (
        _mean(sum(s.kind == "user" for s in t.steps) + t.is_conversation for t in ran) * is_whole
    )
    turns = _mean(max(len(t.tool_calls) + max(replies, 1), len(t.parts)) for t in ran) * is_whole
    turns = max(turns, 1)
    tools = tokens(t.transcript.setups[0].tools for t in traces if t.transcript)
    run = turns * call("agent", prompt + tools + question + steps / 2, answer / turns)
    if rerun and rerun.tokens:
        written = min(rerun.usage.written or answer, rerun.tokens)
        run = _priced(judge.gateway, "agent", rerun.tokens - written, written)
        run[0] = turns
    run += times(replies, call("l2", INSTRUCTION_TOKENS + data))  # the simulated customer's

    vote, scoring = np.zeros(3), np.zeros(3)
    for dimension in judged:
        share, own = _mean(dimension.applies(trace) for trace in traces) if traces else 1, data
        if dimension.component and (parted := [t for t in answered if t.parts]):
            share *= _mean(dimension.has_run(trace) for trace in parted)
        if dimension.component or dimension.output or dimension.input:
            few = islice((dimension.narrowed(t) for t in answered if dimension.has_run(t)), FEW)
            own = tokens(evidence_for(*each, LONG_VIEW).fields for each in few) or data
        own += (prompt + tools) * dimension.policy
        vote += times(share, call("l1", INSTRUCTION_TOKENS + own))
        scoring += times(share, _ballot(store, judge, dimension, own))
    regrades = times(REGRADES * len(judged) / len(dimensions), call("l2", shown))
    labelling = LABELLING_CALLS * call("l2", LABELLING_TOKENS, REPLY_TOKENS / 2)
    return Costs(
        rerun=run,
        vote=vote,
        scoring=scoring,
        low_score=regrades + call("l2", INSTRUCTION_TOKENS + seen("l2") + prompt) + labelling,
        wording=call(
            "proposer", INSTRUCTION_TOKENS + prompt + EXAMPLES * seen("proposer", PARTS_OF_A_VIEW)
        ),
    )


def as_cost(amount: Amount) -> Cost:
    calls, tokens, dollars = map(float, amount)
    return Cost(
        calls=round(calls), tokens=round(tokens), dollars=None if np.isnan(dollars) else dollars
    )


def times(number: float, amount: Amount) -> Amount:
    """Multiplies an amount, so that zero times an unknown price is zero."""
    return number * amount if number else np.zeros(3)


def _ballot(store: Store, judge: Judge, dimension: Dimension, data: float) -> Amount:
    """The cost of one score. Voting stops at a majority, and a provider may cache the trace."""
    profile = judge.gateway.profile("l1")
    majority = judge.settings.votes // 2 + 1
    more = SPLIT_BALLOTS * (judge.settings.votes - majority)
    calls, readings = judge.voting.fewest_calls("l1") + more, judge.voting.readings(dimension, "l1")
    is_cached = data >= profile.listed.get("prompt_cache_min_tokens", LEAST_CACHED)
    cached = data * (1 - 1 / readings) * is_cached
    stored = (data - cached) * bool(cached and profile.cache_mark)
    written = (REPLY_TOKENS + _thinking(store, judge.gateway, "l1")) * (majority + more) / calls
    return calls * _priced(judge.gateway, "l1", INSTRUCTION_TOKENS + data, written, cached, stored)


def _priced(
    gateway: Gateway, role: Role, read: float, written: float, cached: float = 0, stored: float = 0
) -> Amount:
    usage = {"tokens_in": read, "tokens_out": written, "cached": cached, "stored": stored}
    reply = Reply("", **{name: round(number) for name, number in usage.items()})  # type: ignore[arg-type]
    dollars = cost_of(gateway.models.of(role), reply).dollars
    return np.array([1, read + written, np.nan if dollars is None else dollars])


def _thinking(store: Store, gateway: Gateway, role: Role) -> float:
    """The tokens that a reply's thinking takes, in this run or else in the last."""
    if seen := gateway.thinking.get(role):
        return fmean(seen)
    known = store.marks.thinking(role, gateway.models.of(role))
    return THINKING_TOKENS * gateway.profile(role).reasons if known is None else known


def _mean(numbers: Iterable[float]) -> float:
    return fmean(list(numbers) or [0])
