"""Splits a score's variance among subjects, the agent's runs and the judge's votes."""

import math
import random
from functools import cache

import numpy as np

from rsi_pipeline.config import AgentConfig
from rsi_pipeline.core.records import Record, Trace
from rsi_pipeline.core.subjects import HELDOUT_SHARE, one_per_subject
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Dimension
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.reruns import one_of_each
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.rollout import Runner, roll_out
from rsi_pipeline.store import Store

RUNS, VOTES = 3, 3
VOTE_SHARE = 0.1  # the share of a score's variance that the judge's noise may make up
ODD_VOTES = (1, 3, 5, 7, 9)
GAIN, POWER, SIMULATIONS, PAIRS_A_LOOK = 0.1, 0.8, 200, 4


class Components(Record):
    """Variances of a score from 0 to 1."""

    measured: int  # subjects with every run and vote
    subjects: float
    runs: float
    votes: float
    recommended_votes: int
    recommended_heldout: int


class Variance(Record):
    dimensions: dict[str, Components]
    gain: float = GAIN
    recommended_votes: int | None
    recommended_heldout: int | None
    recommended_subjects: int | None

    @property
    def wants_most_votes(self) -> bool:
        return self.recommended_votes == ODD_VOTES[-1]


def study_variance(config: AgentConfig, store: Store, judge: Judge, program: Program) -> Variance:
    traces = store.traces.between(*store.window(), heldout=False)
    traces = one_per_subject(traces, "variance")[: config.calibration.variance_subjects]
    traces = one_of_each(judge.rubric, program, traces)
    with store.working_on("score_variance"):
        found = _study(program.runner, judge, program.baseline, traces, config.gate.min_pairs)
        store.reviews.save_study(found)
    return found


def _study(runner: Runner, judge: Judge, prompt: str, traces: list[Trace], least: int) -> Variance:
    jobs = [(trace, f"variance run {run}") for trace in traces for run in range(RUNS)]

    def run(job: tuple[Trace, str]) -> dict[str, list[float]]:
        trace, scope = job
        rollout = roll_out(runner, prompt, trace, scope)
        return {d.name: _votes(judge, d, rollout, scope) for d in judge.rubric.dimensions}

    runs, splits = judge.gateway.map(run, jobs, "Rerunning agent and judge"), {}
    for name in judge.rubric.names():
        values = np.array([run[name] for run in runs]).reshape(len(traces), RUNS, VOTES)
        whole = values[~np.isnan(values).any(axis=(1, 2))]
        if len(whole) > 1:
            splits[name] = len(whole), *split(whole)
    # One number of votes serves all dimensions, so the noisiest decides.
    votes = max((votes_for(*parts) for _, *parts in splits.values()), default=1)
    dimensions = {
        name: Components(
            measured=measured,
            subjects=subjects,
            runs=of_runs,
            votes=of_votes,
            recommended_votes=votes_for(subjects, of_runs, of_votes),
            recommended_heldout=max(pairs_for(round(of_runs + of_votes / votes, 3)), least),
        )
        for name, (measured, subjects, of_runs, of_votes) in splits.items()
    }
    heldout = max((found.recommended_heldout for found in dimensions.values()), default=None)
    return Variance(
        dimensions=dimensions,
        recommended_votes=votes if dimensions else None,
        recommended_heldout=heldout,
        recommended_subjects=heldout and round(heldout / HELDOUT_SHARE),
    )


def split(values: np.ndarray) -> tuple[float, float, float]:
    """A nested analysis of variance, on an array by subject, run and vote."""
    _, runs, votes = values.shape
    within_runs = values.var(axis=2, ddof=1).mean()
    within_subjects = values.mean(axis=2).var(axis=1, ddof=1).mean()
    between_subjects = values.mean(axis=(1, 2)).var(ddof=1)
    parts = between_subjects - within_subjects / runs, within_subjects - within_runs / votes
    return max(float(parts[0]), 0), max(float(parts[1]), 0), float(within_runs)


def votes_for(subjects: float, runs: float, votes: float) -> int:
    enough = (n for n in ODD_VOTES if votes / n <= VOTE_SHARE * (subjects + runs + votes / n))
    return next(enough, ODD_VOTES[-1])


@cache
def pairs_for(noise: float) -> int:
    """The pairs within which the gate's test proves GAIN, in POWER of its simulated runs.

    The edit fixes a share of subjects outright. Noise of this variance on each side flips others.
    """
    rng, flips = random.Random(0), min(noise, (1 - GAIN) / 2)
    weights, lengths = [flips, 1 - 2 * flips - GAIN, flips + GAIN], []
    for _ in range(SIMULATIONS):
        seen = Differences()
        while not seen.proves_above(0):
            for difference in rng.choices([-1, 0, 1], weights, k=PAIRS_A_LOOK):
                seen.add(difference)
        lengths.append(len(seen))
    return math.ceil(np.quantile(lengths, POWER))


def _votes(judge: Judge, dimension: Dimension, rollout: Trace | None, scope: str) -> list[float]:
    if rollout is None or not dimension.applies(rollout):
        return [math.nan] * VOTES
    is_blank = rollout.output is None and not (rollout.turn and rollout.own_calls)
    if dimension.is_coded or is_blank or not dimension.has_run(rollout):
        levels = [judge.score(rollout, dimension).level] * VOTES
    elif (evidence := judge.evidence(rollout, dimension)).whole:
        # Vote 0 is the likeliest answer, not a draw, and would hide the noise.
        draws = range(1, VOTES + 1)
        levels = [judge.voting.vote("l1", dimension, evidence, n, scope)[0] for n in draws]
    else:
        return [math.nan] * VOTES
    return [math.nan if level is None else judge.rubric.value_of(level) for level in levels]
