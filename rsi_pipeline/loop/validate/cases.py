"""Regression cases: the traces on which every candidate must keep passing a dimension."""

from more_itertools import chunked

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Case, Regressions, Trace
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.runners.rollout import Reruns, Version, roll_out
from rsi_pipeline.store import Store

REPEATS = 3
Cases = list[tuple[Case, Trace]]


def cases_in_force(rubric: Rubric, store: Store) -> Cases:
    """Skips a case whose dimension is gone. `orphans` holds the rounds until a person decides."""
    dimensions = {dimension.name: dimension for dimension in rubric.dimensions}
    cases = [c for c in store.cases.all() if not c.retired and c.dimension in dimensions]
    traces = store.traces.by_id([case.trace_id for case in cases])
    found = [(case, traces[case.trace_id]) for case in cases]
    return [(case, trace) for case, trace in found if dimensions[case.dimension].applies(trace)]


def as_rerun(rubric: Rubric, cases: Cases, reruns: Reruns) -> Cases:
    """A case that names no turn holds for each."""
    return [
        (case.but(turn=own.place[1]), own)
        for case, trace in cases
        for own in reruns(trace)
        if not own.turn or case.turn in (0, own.turn.number)
        if rubric.dimension(case.dimension).applies(own)
    ]


def change_cases(
    rubric: Rubric, store: Store, add: list[str], retire: list[str], dimension: str | None
) -> None:
    """Changes nothing unless every id is valid."""
    known = store.cases.all()
    if dimension not in {case.dimension for case in known}:
        rubric.names(dimension)  # refuses an unknown one
    changed = []
    for trace_id in add:
        changed += _new_cases(rubric, store, trace_id, dimension)
    for trace_id in retire:
        found = [c for c in known if c.trace_id == trace_id and dimension in (None, c.dimension)]
        if not found:
            raise RsiError(f"{trace_id} is no regression case. `rsi regressions DIR` lists them.")
        changed += [case.but(retired=True) for case in found]
    store.cases.save(list({case.key: case for case in changed}.values()))


def _new_cases(rubric: Rubric, store: Store, trace_id: str, dimension: str | None) -> list[Case]:
    trace = store.traces.by_id([trace_id]).get(trace_id)
    if trace is None:
        raise RsiError(f"No trace has the id {trace_id}. Put it in a trace file, and run first.")
    if not store.traces.by_id([trace_id], heldout=False):
        raise RsiError(
            f"The subject of {trace_id} is held out, and the search reads regression cases. "
            "Choose another trace."
        )
    chosen = [d for d in rubric.dimensions if dimension in (None, d.name) and d.applies(trace)]
    if not chosen:
        raise RsiError(f"{trace_id} cannot be scored on that. Check its reference, and the rubric.")
    return [Case(trace_id=trace_id, dimension=d.name) for d in chosen]


def check_cases(
    judge: Judge, baseline: Version, edited: Version, cases: Cases, scope: str
) -> Regressions:
    """One failure may be chance, so a case is broken only if it goes on failing on repeats."""

    def passes(job: tuple[Version, tuple[Case, Trace], int]) -> bool | None:
        version, (case, trace), repeat = job
        fresh = f"{scope} repeat {repeat}" if repeat else scope
        rollout = roll_out(*version, trace, fresh)
        dimension = judge.rubric.dimension(case.dimension)
        score = judge.score(rollout, dimension, fresh) if rollout else None
        if score and score.level is None and version is edited and score.applies:
            return False if dimension.is_coded else None  # code has no outages to blame
        return None if score is None or score.level is None else not score.low

    def repeated(version: Version, among: Cases) -> list[bool | None]:
        jobs = [(version, case, n) for case in among for n in range(1, REPEATS + 1)]
        runs = judge.gateway.map(passes, jobs, "Repeating regression cases")
        return [_majority(own) for own in chunked(runs, REPEATS)]

    first = judge.gateway.map(passes, [(edited, case, 0) for case in cases], "Regression cases")
    suspects = [case for case, passed in zip(cases, first, strict=True) if not passed]
    after = repeated(edited, suspects)
    failing = [case for case, passed in zip(suspects, after, strict=True) if passed is False]
    before = repeated(baseline, failing)
    return Regressions(
        cases=len(cases),
        unscored=after.count(None) + before.count(None),
        broken=[case for (case, _), passed in zip(failing, before, strict=True) if passed],
    )


def _majority(runs: list[bool | None]) -> bool | None:
    return next((side for side in (True, False) if 2 * runs.count(side) > len(runs)), None)
