"""The one way into the store for what was read or received: sampled, then redacted."""

import time
from collections.abc import Iterable
from dataclasses import replace

from more_itertools import map_reduce

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.components import with_components
from rsi_pipeline.core.prompts import UNKNOWN, parted, version_of
from rsi_pipeline.core.records import BadRow, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.loop.ingest.assembly.exchanges import read
from rsi_pipeline.loop.ingest.readers.files import ID_TAKEN, Read, run_of
from rsi_pipeline.loop.ingest.values import MISSHAPEN
from rsi_pipeline.loop.judge.before_redaction import all_checked_first, checked_first
from rsi_pipeline.sdk.redaction.redactor import KEY, Found
from rsi_pipeline.store import Store
from rsi_pipeline.store.spans import Arrival

RECEIVER, LANGFUSE = "The receiver", "Langfuse"
QUIET_SECONDS = 600  # after which a run with no root span is taken as it is
BATCH = 200


def is_sampled(config: AgentConfig, trace_id: str) -> bool:
    """By id, so that all spans of a run go the same way, wherever and whenever they arrive."""
    rate = config.sample_rate
    return rate == 1 or lottery("keep", trace_id) < rate


def keep(
    agent: Agent, store: Store, source: str, items: Iterable[tuple[int | None, Read]]
) -> list[BadRow]:
    """Gives the rows that were set aside. All else is stored, or left out by the sample."""
    require_same_key(store)
    rate, redactor = agent.config.sample_rate, store.redactor
    bad, traces, spans = [], [], []
    for row, item in items:
        if isinstance(item, BadRow):
            bad.append(item.but(cause=redactor.text(item.cause)))
        elif isinstance(item, Trace):
            traces += (
                [(row, item.but(sample_rate=rate))] if is_sampled(agent.config, item.id) else []
            )
        elif is_sampled(agent.config, item.trace_id):
            spans.append((row, item))
    if spans:
        store.spans.add(_without_the_erased(store, _arrivals(agent, store, source, spans)))
    # Known by their content before redaction, so that a new pattern makes no strangers of them.
    contents = [trace.content for _, trace in traces]
    redacted = all_checked_first(agent, redactor, [trace for _, trace in traces])
    for n in store.traces.add([_fitted(agent.config, trace) for trace in redacted], contents):
        bad.append(BadRow(file=source, row=traces[n][0], cause=ID_TAKEN))
    return bad


def settle(config: AgentConfig, store: Store) -> None:
    """Makes traces of the spans that have come, and makes again those that a late one joins."""
    with store.working_on("spans"):
        ready = store.spans.ready(time.time())
        for start in range(0, len(ready), BATCH):
            runs = store.spans.of(ready[start : start + BATCH])
            made = list(map(_assembled, runs))
            store.traces.replace([_fitted(config, t) for t in made if isinstance(t, Trace)])
            faults = [each.cause if isinstance(each, BadRow) else None for each in made]
            store.spans.settle(list(zip(runs, faults, strict=True)))
            erased = store.marks.erased((t.subject, t.id) for t in made if isinstance(t, Trace))
            erase_runs(store, [name for _, name in erased])
        store.spans.forget_old()


def require_same_key(store: Store) -> None:
    """Under another key a user would be two subjects, perhaps on both sides of the test."""
    first, now = store.marks.get(KEY), store.redactor.fingerprint
    if first != now:
        if first and (store.traces.per_week() or store.spans.waiting()):
            raise RsiError(
                f"{KEY} is not what it was when this agent's traces were first stored. "
                "Set it as it was then, or give the agent a new `name`."
            )
        store.marks.set(KEY, now)


def as_stored(agent: Agent, store: Store, trace: Trace) -> Trace:
    return with_components(agent.config.components, _redacted(agent, store, trace))


def _redacted(agent: Agent, store: Store, trace: Trace) -> Trace:
    return _fitted(agent.config, checked_first(agent, store.redactor, trace))


def _arrivals(
    agent: Agent, store: Store, source: str, spans: list[tuple[int | None, Span]]
) -> list[Arrival]:
    """Checks in code see as much of each run as has come together, before it is redacted."""
    arrivals = []
    is_coded = any(dimension.is_coded for dimension in agent.rubric.dimensions)
    for run in map_reduce(spans, lambda each: each[1].trace_id).values():
        found: Found = {}
        for row, raw in run:
            span = raw.but(prompt_version=_version(raw), sample_rate=agent.config.sample_rate)
            span, key = store.redactor.record(span, found), _key(raw)
            arrivals.append(Arrival(span, key, _due(raw, source), source, row))
        made = run_of((raw for _, raw in run), source, None) if found and is_coded else None
        if isinstance(made, Trace):
            span = span.but(checked=_redacted(agent, store, made).checked)
            arrivals[-1] = replace(arrivals[-1], span=span)
    return arrivals


def _key(span: Span) -> str:
    return digest(span.model_dump(mode="json", exclude={"checked", "shapes"}))


def _assembled(run: list[Arrival]) -> Trace | BadRow | None:
    spans = [each.span for each in run]
    if not isinstance(made := run_of(spans, run[0].source, run[0].row), Trace):
        return made
    return made.but(
        checked={key: result for span in spans for key, result in span.checked.items()},
        shapes={name: shape for span in spans for name, shape in span.shapes.items()},
    )


def _without_the_erased(store: Store, arrivals: list[Arrival]) -> list[Arrival]:
    """Often one span alone names the subject, and the rest of its run comes before or after it."""
    # Not by conversation, which is the subject only if no span of the run names a user.
    runs = ((arrival.span.user, arrival.span.trace_id) for arrival in arrivals)
    theirs = {name for _, name in store.marks.erased(runs)}
    erase_runs(store, list(theirs))
    return [arrival for arrival in arrivals if arrival.span.trace_id not in theirs]


def erase_runs(store: Store, ids: list[str]) -> None:
    store.marks.erase_runs(ids)
    store.spans.forget(ids)
    if stored := store.traces.by_id(ids):  # before any span said whose they are
        store.removal.erase(set(), list(stored))


def _fitted(config: AgentConfig, trace: Trace) -> Trace:
    if not config.components:
        return trace.but(parts=[]) if len(trace.parts) == 1 else trace  # it repeats the whole
    # One logged prompt says nothing of the other components'.
    is_one = trace.prompt and "" in parted(trace.prompt)
    return trace.but(prompt=None, prompt_version=UNKNOWN) if is_one else trace


def _due(span: Span, source: str) -> float:
    if span.ends_the_run or source not in (RECEIVER, LANGFUSE):
        return 0
    ended = span.end or span.start
    return (ended.timestamp() if ended and source == LANGFUSE else time.time()) + QUIET_SECONDS


def _version(span: Span) -> str:
    try:
        prompt = read(span).prompt
    except MISSHAPEN:  # reported with its trace
        return ""
    return version_of(prompt) if prompt else ""
