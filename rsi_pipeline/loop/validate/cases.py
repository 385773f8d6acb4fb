"""The cases that every candidate must keep."""

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.core.records import Case, Trace
from rsi_pipeline.loop.judge.checks import applies
from rsi_pipeline.loop.judge.rubric import Rubric
from rsi_pipeline.store import Store


def cases_in_force(rubric: Rubric, store: Store) -> list[tuple[Case, Trace]]:
    """No round runs while a case's dimension is gone, until a person lets it go."""
    dimensions = {dimension.name: dimension for dimension in rubric.dimensions}
    cases = [c for c in store.cases.all() if not c.retired and c.dimension in dimensions]
    traces = store.traces.by_id([case.trace_id for case in cases])
    found = [(case, traces[case.trace_id]) for case in cases]
    return [(case, trace) for case, trace in found if applies(dimensions[case.dimension], trace)]


def change_cases(
    rubric: Rubric, store: Store, add: list[str], retire: list[str], dimension: str | None
) -> None:
    """Changes nothing unless every id is good."""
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
    store.cases.save(list({(case.trace_id, case.dimension): case for case in changed}.values()))


def _new_cases(rubric: Rubric, store: Store, trace_id: str, dimension: str | None) -> list[Case]:
    trace = store.traces.by_id([trace_id]).get(trace_id)
    if trace is None:
        raise RsiError(f"No trace has the id {trace_id}. Put it in a trace file, and run first.")
    if not store.traces.by_id([trace_id], heldout=False):
        raise RsiError(
            f"The subject of {trace_id} is held out, and the search reads regression cases. "
            "Choose another trace."
        )
    chosen = [d for d in rubric.dimensions if dimension in (None, d.name) and applies(d, trace)]
    if not chosen:
        raise RsiError(f"{trace_id} cannot be scored on that. Check its reference, and the rubric.")
    return [Case(trace_id=trace_id, dimension=d.name) for d in chosen]
