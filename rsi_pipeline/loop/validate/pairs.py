"""Runs one subject under both prompts, and scores both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from rsi_pipeline.core.records import Candidate, Match, Pair, Trace, Usage
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.runners.rollout import Runner, roll_out

REPEATS = 3
Values = dict[str, float | None]
Side = tuple[Trace | None, Values]
Produced = tuple[Values, bool]  # production's scores, and whether it may have used today's prompt
ScoreProduction = Callable[[Trace], Produced]

OUTAGE = "the agent or its model gave no answer"
CUT = "a reply was cut off at models.agent.max_tokens"
UNRECORDED = "the agent made a call that was never recorded"
UNJUDGED = "the judge gave no score"
SKIPPED = "a component ran only without the change"


def no_scores(_: Trace) -> Produced:
    return {}, False


def scope_of(candidate: Candidate) -> str:
    return f"validation {candidate.id}"


def rerun(
    runner: Runner, judge: Judge, prompt: str, trace: Trace, scope: str, judged_as: str = ""
) -> Side:
    rollout = roll_out(runner, prompt, trace, scope)
    return rollout, judge.values(trace, rollout, judged_as or f"{scope} {trace.id}")


def match_of(asked: Trace, production: Values, rerun: Trace | None, values: Values) -> Match | None:
    """Production's scores beside the rerun's, on the dimensions where both have one."""
    both = [name for name, old in production.items() if None not in (old, values.get(name))]
    if not (rerun and both):
        return None
    return Match(
        production={name: production[name] for name in both},
        baseline={name: values[name] for name in both},
        errors=(bool(asked.error), bool(rerun.error)),
    )


def why_missing(side: Side) -> str:
    rollout, values = side
    if None not in values.values():
        return ""
    if rollout is None:
        return OUTAGE
    return CUT if rollout.usage.cut else UNRECORDED if rollout.unrecorded else UNJUDGED


@dataclass(frozen=True)
class Pairing:
    runner: Runner
    judge: Judge
    candidate: Candidate
    changed: Runner | None = None  # the candidate's, if it has its own

    def run(
        self, traces: Sequence[Trace], production: ScoreProduction = no_scores, again: str = ""
    ) -> list[Pair]:
        """Hosted models drift, so the sides are interleaved and never reuse other work's cache."""
        candidate, scope = self.candidate, scope_of(self.candidate) + again
        judge = self.judge.of_edits_to(candidate.baseline)
        both = (self.runner, candidate.baseline), (self.changed or self.runner, candidate.prompt)
        jobs = [(runner, judge, prompt, trace) for trace in traces for runner, prompt in both]
        sides = judge.gateway.map(lambda job: rerun(*job, scope), jobs, "Held-out batch")
        produced = judge.gateway.map(production, traces, "Scoring production's answers")
        pairs = list(map(_pair, traces, sides[::2], sides[1::2], produced))
        return list(map(_with_skipped, pairs, sides[::2])) if candidate.tried else pairs

    def averaged(
        self, traces: Sequence[Trace], production: ScoreProduction, runs: int
    ) -> list[Pair]:
        """Each subject `runs` times on each side."""
        more = [self.run(traces, again=_again(number)) for number in range(1, runs)]
        return list(map(Pair.of, zip(self.run(traces, production), *more, strict=True)))

    def retried(self, pairs: Sequence[Pair], traces: Sequence[Trace]) -> list[Pair]:
        """Fills in only the missing scores, so that a bad score gets no second chance."""
        runs = [pair.runs for pair in pairs]
        for number in range(max(map(len, runs), default=0)):
            lost = [n for n, own in enumerate(runs) if own[number:] and not own[number].is_whole]
            fresh = self.run([traces[n] for n in lost], again=_again(number))
            for n, new in zip(lost, fresh, strict=True):
                runs[n][number] = _filled(runs[n][number], new)
        return list(map(Pair.of, runs))

    def repeated(self, pairs: Sequence[Pair], traces: Sequence[Trace], name: str) -> list[Pair]:
        """Scores one dimension by the mean of fresh runs, which removes chance but not harm."""
        runs = [self.run(traces, again=f" repeat {n}") for n in range(REPEATS)]
        found = []
        for pair, *fresh in zip(pairs, *runs, strict=True):
            sides = {"baseline": dict(pair.baseline), "candidate": dict(pair.candidate)}
            values = {side: [getattr(p, side).get(name) for p in fresh] for side in sides}
            if None not in (*values["baseline"], *values["candidate"]):
                for side, scores in sides.items():
                    scores[name] = fmean(values[side])
            found.append(pair.but(**sides, repeated=[*pair.repeated, name]))
        return found


def _again(number: int) -> str:
    return f" run {number}" if number else ""


def _filled(old: Pair, new: Pair) -> Pair:
    def filled(had: Values, got: Values) -> Values:
        return {name: got.get(name) if value is None else value for name, value in had.items()}

    pair = old.but(
        baseline=filled(old.baseline, new.baseline),
        candidate=filled(old.candidate, new.candidate),
        unrecorded=new.unrecorded,
        usage=old.usage or _after_an_outage(old, new),
    )
    return pair.but(missing="" if pair.is_whole else new.missing or old.missing)


def _pair(trace: Trace, before: Side, after: Side, produced: Produced) -> Pair:
    """A component that ran on one side only has nothing to be compared with."""
    (old, baseline), (new, candidate) = before, after
    names = [name for name in baseline if name in candidate]
    match, is_todays = match_of(trace, produced[0], old, baseline), produced[1]
    return Pair(
        subject=trace.subject,
        trace=trace.id,
        baseline={name: baseline[name] for name in names},
        candidate={name: candidate[name] for name in names},
        unrecorded=(old.unrecorded if old else [], new.unrecorded if new else []),
        missing=why_missing(after) or why_missing(before),
        usage=(old.usage, new.usage) if old and new else None,
        match=match if is_todays else None,
        earlier=None if is_todays else match,
    )


def _with_skipped(pair: Pair, before: Side) -> Pair:
    """A skipped component is unscored, or a change could pass as no worse by not running it."""
    if not (skipped := before[1].keys() - pair.baseline.keys()):
        return pair
    unscored = pair.candidate | dict.fromkeys(sorted(skipped))
    return pair.but(baseline=before[1], candidate=unscored, missing=pair.missing or SKIPPED)


def _after_an_outage(old: Pair, new: Pair) -> tuple[Usage, Usage] | None:
    """Marks the side that had no scores as retried, as if it had been retried at once."""
    if not new.usage:
        return None
    before, after = (
        usage.but(retried=usage.retried or set(scores.values()) == {None})
        for usage, scores in zip(new.usage, (old.baseline, old.candidate), strict=True)
    )
    return before, after
