"""Runs one subject under both prompts, and scores both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from more_itertools import split_into

from rsi_pipeline._util.text import one_line
from rsi_pipeline.core.records import Candidate, Match, Pair, Trace, Usage
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.runners.rollout import Reruns, Runner, at_turn, roll_out, whole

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
    reruns: Reruns = whole

    def run(
        self, traces: Sequence[Trace], production: ScoreProduction = no_scores, again: str = ""
    ) -> list[Pair]:
        """Takes what `reruns` gives, and runs each once on each side.

        Hosted models drift, so the sides are interleaved and never reuse other work's cache.
        """
        candidate, scope = self.candidate, scope_of(self.candidate) + again
        judge = self.judge.of_edits_to(candidate.baseline)
        both = (self.runner, candidate.baseline), (self.changed or self.runner, candidate.prompt)
        jobs = [(runner, judge, prompt, trace) for trace in traces for runner, prompt in both]
        sides = judge.gateway.map(lambda job: rerun(*job, scope), jobs, "Held-out batch")
        produced = judge.gateway.map(production, traces, "Scoring production's answers")
        pairs = list(map(_pair, traces, sides[::2], sides[1::2], produced))
        if judge.rubric.is_coded:
            pairs = list(map(_with_swaps, pairs, traces, sides[::2], sides[1::2], produced))
        return list(map(_with_skipped, pairs, sides[::2])) if candidate.tried else pairs

    def sampled(
        self, traces: Sequence[Trace], production: ScoreProduction, turns: int = 1, runs: int = 1
    ) -> list[Pair]:
        """A pair for each trace, of up to `turns` turns. With too few for `runs`, they repeat."""
        chosen = [own for trace in traces if (own := self._some(trace, turns))]
        found: list[list[Pair]] = [[] for _ in chosen]
        for number in range(runs):
            due = [own if number < max(runs // len(own), 1) else [] for own in chosen]
            scores = no_scores if number else production
            fresh = self.run([each for own in due for each in own], scores, _again(number))
            for made, more in zip(found, split_into(fresh, map(len, due)), strict=True):
                made += more
        return list(map(Pair.of, found))

    def _some(self, trace: Trace, most: int) -> list[Trace]:
        """For each dimension, the first of the turns that it applies to."""
        chosen, taken, dimensions = [], Counter[str](), self.judge.rubric.dimensions
        for each in self.reruns(trace):
            names = [dimension.name for dimension in dimensions if dimension.applies(each)]
            if not each.turn or any(taken[name] < most for name in names):
                chosen.append(each)
                taken.update(names)
        return chosen

    def afresh(self, pairs: Sequence[Pair], traces: Sequence[Trace], again: str) -> list[Pair]:
        """The first run of each pair, made again."""
        asked = zip(pairs, traces, strict=True)
        return self.run([self._asked(trace, pair) for pair, trace in asked], again=again)

    def retried(self, pairs: Sequence[Pair], traces: Sequence[Trace]) -> list[Pair]:
        """Fills in only the missing scores, so that a bad score gets no second chance."""
        runs, lost = [pair.runs for pair in pairs], defaultdict(list)
        for n, own in enumerate(runs):
            for place, run in enumerate(own):
                if not run.is_whole:
                    lost[sum(other.turn == run.turn for other in own[:place])].append((n, place))
        for number, places in lost.items():
            old = [runs[n][place] for n, place in places]
            fresh = self.afresh(old, [traces[n] for n, _ in places], _again(number))
            for (n, place), new in zip(places, fresh, strict=True):
                runs[n][place] = _filled(runs[n][place], new)
        return list(map(Pair.of, runs))

    def repeated(self, pairs: Sequence[Pair], traces: Sequence[Trace], name: str) -> list[Pair]:
        """Scores one dimension by the mean of fresh runs, which removes chance but not harm."""
        runs = [pair.runs for pair in pairs]
        places = [
            (n, place)
            for n, own in enumerate(runs)
            for place, run in enumerate(own)
            if run.baseline.get(name) != run.candidate.get(name)
        ]
        old, asked = [runs[n][place] for n, place in places], [traces[n] for n, _ in places]
        repeats = [self.afresh(old, asked, f" repeat {number}") for number in range(REPEATS)]
        for (n, place), run, *fresh in zip(places, old, *repeats, strict=True):
            sides = {"baseline": dict(run.baseline), "candidate": dict(run.candidate)}
            values = {side: [getattr(p, side).get(name) for p in fresh] for side in sides}
            if None not in (*values["baseline"], *values["candidate"]):
                for side, scores in sides.items():
                    scores[name] = fmean(values[side])
            runs[n][place] = run.but(**sides)
        return [(pair := Pair.of(own)).but(repeated=[*pair.repeated, name]) for own in runs]

    def _asked(self, trace: Trace, run: Pair) -> Trace:
        return (run.turn and at_turn(self.reruns(trace), run.turn)) or trace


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
    match, is_todays = match_of(trace, produced[0], old, baseline), produced[1]
    if trace.turn:  # a call breaks no rule on words, and the words in its place may
        baseline = dict.fromkeys(candidate, 1.0) | baseline
    names = [name for name in baseline if name in candidate]
    return Pair(
        subject=trace.subject,
        trace=trace.place[0],
        turn=trace.place[1],
        baseline={name: baseline[name] for name in names},
        candidate={name: candidate[name] for name in names},
        dodged={name: baseline[name] for name in baseline if trace.turn and name not in names},
        unrecorded=(old.unrecorded if old else [], new.unrecorded if new else []),
        missing=why_missing(after) or why_missing(before),
        usage=(old.usage, new.usage) if old and new else None,
        match=match if is_todays else None,
        earlier=None if is_todays else match,
    )


def _with_swaps(pair: Pair, trace: Trace, before: Side, after: Side, produced: Produced) -> Pair:
    """Rules in code say what is forbidden, so an agent can keep them all by never acting."""
    recorded = [call.name for call in (trace.turn.recorded if trace.turn else trace.tool_calls)]
    if not (trace.turn or (trace.is_conversation and recorded)) or set(produced[0].values()) - {1}:
        return pair

    def is_swapped(side: Side) -> bool:
        rollout, values = side
        if not rollout or set(values.values()) - {1}:
            return False
        made = {call.name for call in rollout.own_calls}
        return bool(set(recorded) - made if recorded else made)

    move = one_line(recorded[-1], 60) if recorded else ""
    return pair.but(move=move, swapped=(is_swapped(before), is_swapped(after)))


def _with_skipped(pair: Pair, before: Side) -> Pair:
    """A skipped component is unscored, or a change could pass as no worse by not running it."""
    if pair.turn or not (skipped := before[1].keys() - pair.baseline.keys()):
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
