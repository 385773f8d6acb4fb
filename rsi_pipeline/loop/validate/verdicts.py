"""From a candidate's pairs to a verdict: the gate's statistics, and what else blocks an edit."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from statistics import fmean

from more_itertools import map_reduce

from rsi_pipeline._util.text import code_span
from rsi_pipeline.config import Gate
from rsi_pipeline.core.records import ALPHA, Candidate, Pair, Simulation, Usage, Verdict
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.loop.validate.betting import Differences
from rsi_pipeline.loop.validate.fidelity import beyond_chance
from rsi_pipeline.loop.validate.gate import Evidence, proven_of
from rsi_pipeline.loop.validate.levels import levels_of
from rsi_pipeline.loop.validate.lineup import Lineup

FEWEST_RECENT = 16
MOSTLY = 0.8  # if this share of the pairs has production's scores, the edit must provably beat them
FLAKY = "the edit's runs needed a second try more often than the baseline's"
# A rise below these amounts is ignored, since nobody notices if a short answer doubles.
SLIGHT = {"written": 50, "tokens": 200, "seconds": 0.5}
UNITS = {"written": "tokens written", "tokens": "tokens", "seconds": "seconds"}
# Production answered once, so repeats leave its noise in, and the boldest stakes would lose.
AGAINST_ONE_ANSWER = {0.2: 0.1, 0.5: 0.8, 0.85: 0.1}
CALLS_INSTEAD = "calls a tool where production spoke"
SUSPICION = 0.2  # laxer than a proof, since it only makes the gate stricter


class PairReader:
    """Reads pairs in order until they decide. If pairs were only added, it reads just those."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._basis = gate, ("", frozenset[str]())
        self._read: list[Pair] = []

    def evidence(self, candidate: Candidate, pairs: list[Pair], due: Collection[str]) -> Evidence:
        # A dimension with no fresh subjects left still counts, though its pairs may come late.
        due = {*due, *(name for pair in pairs for name in pair.dimensions)}
        basis, gate = (candidate.id, frozenset(due)), self._gate
        if basis != self._basis or pairs[: len(self._read)] != self._read:
            aim, bar = set(candidate.aim), (candidate.floor, candidate.alpha)
            self._evidence = Evidence(aim, gate.min_pairs, gate.harm_margin, due, *bar)
            self._basis, self._read = basis, []
        for pair in pairs[len(self._read) :]:
            if self._evidence.outcome()[0] != "undecided":
                break
            runs = ((run.baseline, run.candidate) for run in pair.runs)
            turns = _turns(pair, candidate)
            self._evidence.add(pair.subject, *runs, for_harm=bool(pair.only_for), turns=turns)
            self._read.append(pair)
        return self._evidence


def as_first_tried(pairs: Sequence[Pair]) -> list[Pair]:
    """Retries hide failures, so if the edit needs more, its retried runs count as unscored."""

    def unscored(run: Pair) -> Pair:
        is_retried = run.usage and run.usage[1].retried
        return run.but(candidate=dict.fromkeys(run.candidate), missing=FLAKY) if is_retried else run

    more = Differences()
    for before, after in (run.usage for run in _runs(pairs) if run.usage):
        more.add(after.retried - before.retried)
    if not more.proves_above(0, SUSPICION):
        return list(pairs)
    return [Pair.of(map(unscored, pair.runs)) for pair in pairs]


def _runs(pairs: Sequence[Pair]) -> list[Pair]:
    return [run for pair in pairs for run in pair.runs]


def with_invariants(
    verdict: Verdict, pairs: Sequence[Pair], rubric: Rubric, noisy: Collection[str]
) -> Verdict:
    passing = min(rubric.value_of(level) for level in rubric.levels if not rubric.is_low(level))
    for name in (d.name for d in rubric.dimensions if d.invariant and d.name not in noisy):
        for before, after in ((p.baseline.get(name), p.candidate.get(name)) for p in _runs(pairs)):
            if before is not None and after is not None and before >= passing > after:
                reason = f"It breaks the invariant {name}."
                return verdict.but(status="rejected", reason=reason, pairs_needed=None)
    return verdict


def checked(
    verdict: Verdict, candidate: Candidate, pairs: Sequence[Pair], gate: Gate, lineup: Lineup
) -> Verdict:
    """Completes the verdict, and withholds acceptance for what the statistics cannot see."""
    absent = {name: 0 for name in lineup.by_dimension if name not in verdict.dimensions}
    runs = _runs(pairs)
    lost = ([run.missing for run in pair.runs if not run.is_whole] for pair in pairs)
    turns = sum(len({run.turn for run in pair.runs}) for pair in pairs)
    verdict = verdict.but(
        runs=max((sum(r.turn == pair.turn for r in pair.runs) for pair in pairs), default=1),
        turns=turns if any(pair.turn for pair in pairs) else 0,
        simulation=_simulation(candidate, pairs),
        unrecorded=dict(Counter(name for run in runs for side in run.unrecorded for name in side)),
        missing=dict(Counter(causes[0] for causes in lost if causes)),
        untested=verdict.untested | absent,
        usage=_mean_usage(runs),
    )
    if not verdict.accepted:
        return verdict
    floor, proven = candidate.floor, proven_of(candidate.floor)
    growth = len(candidate.prompt) / max(len(candidate.baseline), 1)
    if verdict.usage and (rise := _rise(*verdict.usage, gate.max_rise, growth)):
        reason = f"{proven}, but {rise}, which is more than gate.max_rise allows."
        return verdict.but(status="rejected", reason=reason)
    # Such runs are unscored, and the new calls in them may be the edit's harm.
    more = sum(bool(after) - bool(before) for before, after in (run.unrecorded for run in runs))
    if more > gate.harm_margin * len(runs):
        reason = f"The edit makes calls that were never recorded, in {more} more runs."
        return verdict.but(status="undecided", reason=reason)
    if doubt := _swapped_unseen(runs, gate.harm_margin) or _unmeasured_customer(verdict, pairs):
        return verdict.but(status="undecided", reason=f"{proven}, but {doubt}.")
    recent = [d for p in pairs if p.recent and (d := gain_of(p, candidate.aim)) is not None]
    if len(recent) >= FEWEST_RECENT and fmean(recent) < min(-gate.harm_margin, floor):
        reason = f"{proven} over the window, but it loses on the traffic of the newest two weeks."
        return verdict.but(status="undecided", reason=reason)
    by_share = (lineup.shares.get(name, 0) * c.mean for name, c in verdict.dimensions.items())
    if lineup.wider and sum(by_share) < floor:
        reason = "It gains where it aims, but loses more on the rest of the traffic."
        return verdict.but(status="undecided", reason=reason)
    if not _holds_at_first_try(candidate, pairs):
        return verdict.but(status="undecided", reason=f"The gain may rest on retries: {FLAKY}.")
    if not _holds_without_dodges(candidate, pairs):
        reason = "The gain may rest on calling tools in place of the words that would have failed."
        return verdict.but(status="undecided", reason=reason)
    if not _beats_production(candidate, pairs):
        reason = f"{proven} against reruns, but not yet against production's own answers."
        return verdict.but(status="undecided", reason=reason)
    return verdict


def _simulation(candidate: Candidate, pairs: Sequence[Pair]) -> Simulation | None:
    def total(pair: Pair, count: str) -> int:
        return sum(getattr(side, count) for run in pair.runs for side in run.usage or ())

    real = (pair for pair in pairs if not (pair.only_for or total(pair, "simulated")))
    gains = [gain for pair in real if (gain := gain_of(pair, candidate.aim)) is not None]
    found = Simulation(
        customers=sum(bool(total(pair, "replies")) for pair in pairs),
        results=sum(total(pair, "results") for pair in pairs),
        simulated=sum(total(pair, "simulated") for pair in pairs),
        subjects_without=len(gains),
        gain_without=fmean(gains) if gains else None,
    )
    return found if found.customers or found.simulated else None


def _unmeasured_customer(verdict: Verdict, pairs: Sequence[Pair]) -> str | None:
    simulated = verdict.simulation.customers if verdict.simulation else 0
    compared = sum(bool(p.match and p.usage and p.usage[0].replies) for p in pairs)
    if compared >= min(simulated, FEWEST_RECENT):
        return None
    return (
        "too few of the conversations ran under today's prompt to show that simulated ones score "
        "as real ones do"
    )


def _swapped_unseen(runs: Sequence[Pair], margin: float) -> str | None:
    """Names a kind of good turn that the edit changes in a way that the rubric cannot judge."""
    for move, own in map_reduce((r for r in runs if r.move is not None), lambda r: r.move).items():
        more = [run.swapped[1] - run.swapped[0] for run in own]
        if sum(more) > 2 * margin * len(more) and beyond_chance(more, 2 * ALPHA):
            how = f"leaves out a call, such as {code_span(move)}" if move else CALLS_INSTEAD
            kind = "turns" if own[0].turn else "conversations"
            return (
                f"in {sum(more)} more of {len(more)} good {kind} the edit {how}, and no "
                "dimension can tell whether that is right. Add one that a model judges"
            )
    return None


def _mean_usage(pairs: Sequence[Pair]) -> tuple[Usage, Usage] | None:
    def mean(side: Sequence[Usage]) -> Usage:
        tokens = [usage.tokens for usage in side if usage.tokens is not None]
        return Usage(
            tokens=fmean(tokens) if tokens else None,
            written=fmean(usage.written for usage in side),
            seconds=fmean(usage.seconds for usage in side),
        )

    known = [pair.usage for pair in pairs if pair.usage and not pair.only_for]
    return (mean([old for old, _ in known]), mean([new for _, new in known])) if known else None


def _rise(before: Usage, after: Usage, most: float, prompt_growth: float) -> str | None:
    """Describes too large a rise. The prompt's own growth is left to `search.max_growth`."""
    for unit, slight in SLIGHT.items():
        old, new = getattr(before, unit), getattr(after, unit)
        allowed = (1 + most) * (max(prompt_growth, 1) if unit == "tokens" else 1)
        if None not in (old, new) and new > max(old * allowed, old + slight):
            places = int(unit == "seconds")
            return f"a run goes from {old:,.{places}f} to {new:,.{places}f} {UNITS[unit]}"
    return None


def _holds_at_first_try(candidate: Candidate, pairs: Sequence[Pair]) -> bool:
    """Scores retried runs as 0, since a gain can be proven before more failures can be."""

    def at_first(run: Pair) -> Pair:
        retried = [usage.retried for usage in run.usage] if run.usage else [False, False]
        before, after = (
            {name: 0 if again else value or 0 for name, value in side.items()}
            for side, again in zip((run.baseline, run.candidate), retried, strict=True)
        )
        return run.but(baseline=before, candidate=after)

    main = [pair for pair in pairs if not pair.only_for]
    if sum(run.usage[1].retried - run.usage[0].retried for run in _runs(main) if run.usage) <= 0:
        return True
    return _is_proven(candidate, pairs, at_first)


def _holds_without_dodges(candidate: Candidate, pairs: Sequence[Pair]) -> bool:
    """Those turns must count as failed, or else their dimensions as unchanged."""
    names = {name for run in _runs(pairs) for name in run.dodged if name in candidate.aim}

    def failed(run: Pair) -> Pair:
        lowest = dict.fromkeys(run.dodged, 0)
        return run.but(baseline=run.baseline | run.dodged, candidate=run.candidate | lowest)

    def unchanged(run: Pair) -> Pair:
        return run.but(candidate=run.candidate | {n: run.baseline.get(n) for n in names})

    return not names or any(_is_proven(candidate, pairs, way) for way in (failed, unchanged))


def _is_proven(
    candidate: Candidate, pairs: Sequence[Pair], counted: Callable[[Pair], Pair]
) -> bool:
    gains = Differences()
    for pair in (pair for pair in pairs if not pair.only_for):
        if (gain := tested_gain(Pair.of(map(counted, pair.runs)), candidate)) is not None:
            gains.add(round(gain, 12))
    return gains.proves_above(candidate.floor, candidate.alpha)


def _beats_production(candidate: Candidate, pairs: Sequence[Pair]) -> bool:
    """Without this check, a gap between production and the baseline's reruns would be a gain."""
    over = Differences(AGAINST_ONE_ANSWER)
    found = ({r.turn: m for r in pair.runs if (m := r.match or r.earlier)} for pair in pairs)
    matched = [(pair, own) for pair, own in zip(pairs, found, strict=True) if own]
    errors = Counter(match.errors for _, own in matched for match in own.values())
    outages = left = max(errors[True, False] - errors[False, True], 0)  # production's, so not wins
    for pair, own in matched:
        for turn in [turn for turn, match in own.items() if match.errors == (True, False)][:left]:
            left -= 1
            del own[turn]
        against = [r.but(baseline=own[r.turn].production) for r in pair.runs if r.turn in own]
        if against and (gain := tested_gain(Pair.of(against), candidate)) is not None:
            over.add(round(gain, 12))
    scored = sum(gain_of(p, candidate.aim) is not None for p in pairs if not p.only_for)
    if len(over) + outages >= MOSTLY * scored:
        return over.proves_above(candidate.floor, 2 * ALPHA)
    return len(over) < FEWEST_RECENT or over.mean > candidate.floor


def gain_of(pair: Pair, names: Collection[str]) -> float | None:
    sides = [(r.baseline.get(name), r.candidate.get(name)) for r in pair.runs for name in names]
    known = [new - old for old, new in sides if old is not None and new is not None]
    return fmean(known) if known else None


def tested_gain(pair: Pair, candidate: Candidate) -> float | None:
    """The subject's gain as the gate's test counts it."""
    names, runs = candidate.aim, pair.runs
    sides = [(run.baseline.get(name), run.candidate.get(name)) for run in runs for name in names]
    found = levels_of(sides, [(name, turn) for turn in _turns(pair, candidate) for name in names])
    return found and found[1] - found[0]


def _turns(pair: Pair, candidate: Candidate) -> list[int]:
    """A test for being no worse is a test for harm, so it goes by the mean of all turns."""
    return [] if candidate.floor else [run.turn for run in pair.runs]
