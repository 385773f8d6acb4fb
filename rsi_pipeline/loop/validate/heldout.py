"""Runs a candidate and its baseline on held-out subjects until the gate decides."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from more_itertools import chunked

from rsi_pipeline._util.progress import say
from rsi_pipeline.config import Gate
from rsi_pipeline.core.records import Pair, Trace, Trial, Verdict
from rsi_pipeline.core.subjects import Card, lottery
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate import fidelity, verdicts
from rsi_pipeline.loop.validate.gate import ENOUGH_FOR_HARM
from rsi_pipeline.loop.validate.levels import WORST_TURNS
from rsi_pipeline.loop.validate.lineup import Lineup, Pool, distinct
from rsi_pipeline.loop.validate.pairs import OUTAGE, Pairing, ScoreProduction, Values, no_scores
from rsi_pipeline.runners.rollout import Runner

BATCH = 16
BEARABLE_NOISE, MOST_RUNS = 0.04, 6  # below this variance of a difference, more runs save little
MOST_TURNS = 16  # of a subject
PLAIN_MISMATCH = 0.0005  # an alpha so small that testing after each batch adds few false alarms
SPOT_CHECK = 24  # earlier pairs that are run again, to see whether the agent has changed
ENOUGH_TO_TRUST = 32  # pairs of a dimension, below which those that differ are run again


@dataclass
class Validator:
    runner: Runner
    judge: Judge
    settings: Gate
    pool: Pool
    production: ScoreProduction = no_scores
    batch: int = BATCH  # smaller where the budget might not cover one
    noisy: Collection[str] = ()  # the invariants that the baseline also fails by chance
    changed: Runner | None = None  # the candidate's, if it has its own
    room: int = 0  # the pairs of runs that the budget can pay for
    left: Callable[[], int] | None = None  # those that it can still pay for

    def __post_init__(self) -> None:
        self._reader, self._made = verdicts.PairReader(self.settings), 0

    def run(self, trial: Trial, lineup: Lineup) -> Iterator[Trial]:
        """Yields the trial after each batch, for saving."""
        pairing = self._pairing(trial)
        for retried in self._retries(pairing, trial):
            yield (trial := trial.but(pairs=retried))
        verdict = self.decide(trial, lineup)
        while verdict.status == "undecided":
            if self.mismatch(trial, PLAIN_MISMATCH):
                return
            if not (pairs := self._more(pairing, trial, lineup)):
                return
            is_down = all(pair.missing == OUTAGE for pair in pairs[-BATCH:])
            verdict = self.decide(trial := trial.but(pairs=pairs), lineup)
            gain = f", {verdict.gain.mean * 100:+.1f} points" if verdict.gain else ""
            say(f"Held-out: {len(pairs)} subjects run{gain}, {verdict.status}.")
            yield trial
            if is_down:
                return

    def decide(self, trial: Trial, lineup: Lineup, *, is_last: bool = False) -> Verdict:
        """`is_last` says that no more pairs will come, though there may be subjects for them."""
        candidate, pairs = trial.candidate, verdicts.as_first_tried(trial.pairs)
        evidence = self._reader.evidence(candidate, pairs, lineup.due)
        enough = self.settings.min_pairs if is_last else ENOUGH_FOR_HARM
        used_up = [
            name
            for name, tally in evidence.dimensions.items()
            if len(tally.worst) >= enough or not _waiting(trial, lineup, name)
        ]
        verdict = evidence.verdict(used_up).but(not_rerun=lineup.not_rerun)
        verdict = verdicts.with_invariants(verdict, pairs, self.judge.rubric, self.noisy)
        return verdicts.checked(verdict, candidate, pairs, self.settings, lineup)

    def mismatch(self, trial: Trial, alpha: float = fidelity.ALPHA) -> str | None:
        return fidelity.mismatch(fidelity.matches_in(trial.pairs), alpha)

    def is_idle(self, trial: Trial) -> bool:
        """Whether nothing could be added to its evidence."""
        is_whole = all(pair.is_whole for pair in trial.pairs)
        return is_whole and not distinct(self.pool.cards, after=trial.pairs)

    def has_changed(self, trial: Trial, run: str) -> bool:
        """Whether earlier pairs score differently today, as after a change that no file shows."""
        aim = trial.candidate.aim
        old, traces = self._with_traces([p for p in trial.pairs if p.is_whole][:SPOT_CHECK])
        new = self._pairing(trial).afresh(old, traces, f" spot {run}")
        old = [pair.runs[0] if pair.turn else pair for pair in old]
        gains = ([verdicts.gain_of(p, aim) for p in both] for both in zip(old, new, strict=True))
        changes = [now - then for then, now in gains if then is not None and now is not None]
        return fidelity.beyond_chance(changes, 2 * fidelity.ALPHA)

    def _pairing(self, trial: Trial) -> Pairing:
        reruns = self.pool.reruns_of_subject
        return Pairing(self.runner, self.judge, trial.candidate, self.changed, reruns)

    def _retries(self, pairing: Pairing, trial: Trial) -> Iterator[list[Pair]]:
        """A retried pair keeps its place. If it went last, the gate would read only good pairs."""
        pairs = list(trial.pairs)
        lost = [pair for pair in pairs if not pair.is_whole]
        lost.sort(key=lambda pair: lottery(f"retry {trial.rounds}", pair.trace))
        for batch in chunked(lost, BATCH // 2):
            old, traces = self._with_traces(batch)
            new = pairing.retried(old, traces)
            yield (pairs := _replaced(pairs, old, new))
            if new and all(pair.missing == OUTAGE for pair in new):
                return

    def _more(self, pairing: Pairing, trial: Trial, lineup: Lineup) -> list[Pair] | None:
        """All the pairs, after the next batch. None if nothing is left to run."""
        pairs = verdicts.as_first_tried(trial.pairs)
        evidence = self._reader.evidence(trial.candidate, pairs, lineup.due)
        met = {pair.trace for pair in trial.pairs if not pair.only_for}
        main = [card for card in lineup.main.cards if card.id not in met][: self.batch]
        for name in evidence.in_doubt() if evidence.is_gain_proven else ():
            size, own = len(evidence.dimensions[name].worst), _waiting(trial, lineup, name)
            is_rare = not main or name in lineup.wider or 2 * size < len(met)
            if is_rare and own and size < ENOUGH_FOR_HARM:
                found = self._run(pairing, own[: self.batch])
                return [*trial.pairs, *(_only_for(name, pair) for pair in found)] if found else None
            if not own and name in evidence.down():
                return self._repeats(pairing, trial, name) if size < ENOUGH_TO_TRUST else None
        # The subjects that the edit aims at are not a fair sample for a wider dimension.
        each = self.room // max(len(lineup.main.cards), 1)
        waiting = sum(card.id not in met for card in lineup.main.cards)
        turns, runs = turns_for(trial, self._room_now() // max(waiting, 1)), runs_for(trial, each)
        found = self._run(pairing, main, self.production, turns, runs)
        self._made += len([run for pair in found for run in pair.runs])
        return [*trial.pairs, *(_without(lineup.wider, pair) for pair in found)] if found else None

    def _room_now(self) -> int:
        """Goes by what the runs so far have cost, since equal replies are judged only once."""
        left = self.left() if self.left else self.room
        return left * self._made // (self.room - left) if self._made and left < self.room else left

    def _run(
        self,
        pairing: Pairing,
        cards: list[Card],
        production: ScoreProduction = no_scores,
        turns: int = 1,
        runs: int = 1,
    ) -> list[Pair]:
        known, since = {card.id: card for card in cards}, self.pool.recent_since
        return [
            pair.but(question=known[pair.trace].question, recent=known[pair.trace].week >= since)
            for pair in pairing.sampled(list(self.pool.read(cards)), production, turns, runs)
        ]

    def _repeats(self, pairing: Pairing, trial: Trial, name: str) -> list[Pair] | None:
        """Reruns the pairs that differ, since in a few pairs one unlucky run is a large fall."""
        differing = (pair for pair in trial.pairs if verdicts.gain_of(pair, [name]))
        old, traces = self._with_traces([pair for pair in differing if name not in pair.repeated])
        if not old or name in trial.candidate.aim:  # the gain's own evidence is never redrawn
            return None
        return _replaced(trial.pairs, old, pairing.repeated(old, traces, name))

    def _with_traces(self, pairs: Sequence[Pair]) -> tuple[list[Pair], list[Trace]]:
        """The pairs whose traces are still in the pool, and those traces."""
        wanted = {pair.trace for pair in pairs}
        traces = {t.id: t for t in self.pool.read(c for c in self.pool.cards if c.id in wanted)}
        kept = [pair for pair in pairs if pair.trace in traces]
        return kept, [traces[pair.trace] for pair in kept]


def runs_for(trial: Trial, affordable: int) -> int:
    """How often to run the next subjects. Only earlier ones decide, so the test stays valid.

    Production's answer and the baseline's rerun are two runs of one agent, so their differences
    measure its noise, and the judge's, for free.
    """
    matches = [*trial.pilot, *filter(None, (pair.match or pair.earlier for pair in trial.pairs))]
    twice = (Pair(subject="", baseline=m.production, candidate=m.baseline) for m in matches)
    gaps = [gap for p in twice if (gap := verdicts.gain_of(p, trial.candidate.aim)) is not None]
    noise = fmean(gap**2 for gap in gaps) if gaps else 0
    return max(min(round(noise / BEARABLE_NOISE), MOST_RUNS, affordable), 1)


def turns_for(trial: Trial, affordable: int) -> int:
    """Few enough to hold about two faults. With many more, mending one would not show."""
    seen = [m.baseline for m in trial.pilot] + [r.baseline for p in trial.pairs for r in p.runs]
    scored = ([s for run in seen if (s := run.get(n)) is not None] for n in trial.candidate.aim)
    faulty = max((fmean([1, *(score < 1 for score in own)]) for own in scored if own), default=1)
    return max(min(max(round(2 / faulty), WORST_TURNS), MOST_TURNS, affordable), 1)


def _waiting(trial: Trial, lineup: Lineup, name: str) -> list[Card]:
    """The subjects that this dimension has not been tested on yet."""
    theirs = (pair for pair in trial.pairs if pair.was_for(name))
    return distinct(lineup.by_dimension[name].cards, after=theirs)


def _only_for(name: str, pair: Pair) -> Pair:
    return _without(pair.dimensions - {name}, pair).but(only_for=[name], recent=False)


def _without(names: Collection[str], pair: Pair) -> Pair:
    def rest(scores: Values) -> Values:
        return {name: value for name, value in scores.items() if name not in names}

    return Pair.of(r.but(baseline=rest(r.baseline), candidate=rest(r.candidate)) for r in pair.runs)


def _replaced(pairs: Sequence[Pair], old: Collection[Pair], new: Collection[Pair]) -> list[Pair]:
    changes = {id(before): after for before, after in zip(old, new, strict=True)}
    return [changes.get(id(pair), pair) for pair in pairs]
