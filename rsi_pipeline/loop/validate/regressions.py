"""Checks that a candidate keeps the cases that earlier edits mended."""

from collections.abc import Sequence

from rsi_pipeline.core.records import Case, Regressions, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.runners.rollout import Runner, roll_out

REPEATS = 3


def check(
    runner: Runner,
    judge: Judge,
    baseline: str,
    prompt: str,
    cases: Sequence[tuple[Case, Trace]],
    scope: str,
) -> Regressions:
    """One failure may be chance, so a case is broken only if it goes on failing on repeats."""

    def passes(job: tuple[str, tuple[Case, Trace], int]) -> bool | None:
        text, (case, trace), repeat = job
        fresh = f"{scope} repeat {repeat}" if repeat else scope
        rollout = roll_out(runner, text, trace, fresh)
        dimension = judge.rubric.dimension(case.dimension)
        score = judge.score(rollout, dimension, fresh) if rollout else None
        return None if score is None or score.level is None else not score.low

    def repeated(text: str, among: list[tuple[Case, Trace]]) -> list[bool | None]:
        jobs = [(text, case, n) for case in among for n in range(1, REPEATS + 1)]
        runs = judge.gateway.map(passes, jobs, "Repeating regression cases")
        return [_majority(runs[n : n + REPEATS]) for n in range(0, len(runs), REPEATS)]

    first = judge.gateway.map(passes, [(prompt, case, 0) for case in cases], "Regression cases")
    suspects = [case for case, passed in zip(cases, first, strict=True) if not passed]
    after = repeated(prompt, suspects)
    failing = [case for case, passed in zip(suspects, after, strict=True) if passed is False]
    before = repeated(baseline, failing)
    return Regressions(
        cases=len(cases),
        unscored=after.count(None) + before.count(None),
        broken=[case for (case, _), passed in zip(failing, before, strict=True) if passed],
    )


def _majority(runs: list[bool | None]) -> bool | None:
    return next((side for side in (True, False) if 2 * runs.count(side) > len(runs)), None)
