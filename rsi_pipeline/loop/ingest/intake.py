"""The one way into the store for every source: rows are sampled, redacted and checked for erasure.

An origin names where a row came from: a file's path, or a source's name.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from more_itertools import chunked, map_reduce

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.text import digest, shorten
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.prompts import UNKNOWN, parted, version_of
from rsi_pipeline.core.records import BadRow, Feedback, Trace
from rsi_pipeline.core.spans import Span
from rsi_pipeline.core.subjects import lottery
from rsi_pipeline.loop.ingest.assembly.exchanges import read
from rsi_pipeline.loop.ingest.readers.files import ID_TAKEN, Read, read_rows, run_of
from rsi_pipeline.loop.ingest.values import MISSHAPEN
from rsi_pipeline.loop.judge.before_redaction import all_checked_first, checked_first
from rsi_pipeline.sdk.redaction.redactor import KEY, Found
from rsi_pipeline.store import Store
from rsi_pipeline.store.spans import Arrival

QUIET_SECONDS = 600  # a run with no root span is taken as it is, this long after its last span
BATCH, LONGEST_COMMENT = 200, 4000
Clock = Callable[[Span], float]  # gives the time from which those seconds count


def is_sampled(config: AgentConfig, trace_id: str) -> bool:
    """By id, so that all spans of a run go the same way, wherever and whenever they arrive."""
    return config.sample_rate == 1 or lottery("keep", trace_id) < config.sample_rate


def keep(
    agent: Agent,
    store: Store,
    origin: str,
    items: Iterable[tuple[int | None, Read]],
    clock: Clock | None = None,
) -> list[BadRow]:
    """Stores numbered rows, and returns those set aside. With no `clock`, no run waits."""
    require_same_key(store)
    bad, traces, arrivals, feedback = [], [], [], []
    for row, item in items:
        if isinstance(item, BadRow):
            bad.append(item.but(cause=store.redactor.text(item.cause)))
        elif isinstance(item, Trace):
            if is_sampled(agent.config, item.id):
                traces.append((row, item.but(sample_rate=agent.config.sample_rate)))
        elif isinstance(item, Feedback):
            if is_sampled(agent.config, item.trace_id) or store.traces.contents([item.trace_id]):
                own = store.redactor.record(item)  # before it is cut, or half a value would stay
                feedback.append((row, own.but(comment=shorten(own.comment, LONGEST_COMMENT))))
        elif is_sampled(agent.config, item.trace_id):
            due = clock(item) + QUIET_SECONDS if clock and not item.ends_the_run else 0
            unkeyed = {"checked", "shapes"} | (set() if item.setup else {"setup"})
            key = digest(item.model_dump(mode="json", exclude=unkeyed))
            arrivals.append(Arrival(item, key, due, origin, row))
    if arrivals:
        runs = map_reduce(arrivals, lambda each: each.span.trace_id).values()
        arrivals = [each for run in runs for each in _redacted_run(agent, store, run)]
        # Not by conversation, which is the subject only if no span of the run names a user.
        erased = drop_erased(store, [(each.span.user, each.span.trace_id) for each in arrivals])
        store.spans.add([each for each in arrivals if each.span.trace_id not in erased])
    # Taken before redaction, so that a row is still recognised after the patterns have changed.
    contents = [trace.content for _, trace in traces]
    redacted = all_checked_first(agent, store.redactor, [trace for _, trace in traces])
    for n in store.traces.add([_fitted(agent.config, trace) for trace in redacted], contents):
        bad.append(BadRow(file=origin, row=traces[n][0], cause=ID_TAKEN))
    # A row whose id is taken has its feedback on another run than the stored one.
    taken = {each.row for each in bad if each.cause == ID_TAKEN} - {None}
    store.feedback.add([each for row, each in feedback if row not in taken])
    return bad


def keep_rows(agent: Agent, store: Store, origin: str, rows: Any, clock: Clock) -> list[BadRow]:
    """As `keep`, for JSON rows that come from no file, and so have no number."""
    bad = keep(agent, store, origin, ((None, item) for item in read_rows(origin, rows)), clock)
    return [each.but(row=None, cause=f"{origin}: {each.cause}") for each in bad]


def settle(config: AgentConfig, store: Store) -> None:
    """Makes a trace of each run whose spans are ready, and again when a late span joins it."""
    with store.working_on("spans"):
        for runs in map(store.spans.of, chunked(store.spans.ready(time.time()), BATCH)):
            made = list(map(_assembled, runs))
            traces = [each for each in made if isinstance(each, Trace)]
            store.traces.replace([_fitted(config, trace) for trace in traces])
            faults = [each.cause if isinstance(each, BadRow) else None for each in made]
            store.spans.settle(list(zip(runs, faults, strict=True)))
            drop_erased(store, [(trace.subject, trace.id) for trace in traces])
        store.spans.forget_old()
        store.feedback.forget_strays()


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
    return agent.with_components(_fitted(agent.config, checked_first(agent, store.redactor, trace)))


def drop_erased(store: Store, runs: list[tuple[str, str]]) -> set[str]:
    """Takes (subject, id) pairs, and erases the runs of erased subjects. Returns their ids."""
    ids = {name for _, name in store.marks.erased(runs)}
    erase_runs(store, list(ids))
    return ids


def erase_runs(store: Store, ids: list[str]) -> None:
    store.marks.erase_runs(ids)
    store.spans.forget(ids)
    if stored := store.traces.by_id(ids):  # stored before their subject was known
        store.removal.erase(set(), list(stored))


def _redacted_run(agent: Agent, store: Store, run: list[Arrival]) -> list[Arrival]:
    """Checks in code first see the spans that came together. The last span carries the result."""
    raw, rate, found = [each.span for each in run], agent.config.sample_rate, Found()
    spans = [span.but(prompt_version=_prompt_version(span), sample_rate=rate) for span in raw]
    spans = [store.redactor.record(span, found) for span in spans]
    is_coded = any(dimension.is_coded for dimension in agent.rubric.dimensions)
    if found and is_coded and isinstance(made := run_of(raw, "", None), Trace):
        spans[-1] = spans[-1].but(checked=checked_first(agent, store.redactor, made).checked)
    return [replace(each, span=span) for each, span in zip(run, spans, strict=True)]


def _assembled(run: list[Arrival]) -> Trace | BadRow | None:
    spans = [each.span for each in run]
    if not isinstance(made := run_of(spans, run[0].source, run[0].row), Trace):
        return made
    return made.but(
        checked={key: result for span in spans for key, result in span.checked.items()},
        shapes={name: shape for span in spans for name, shape in span.shapes.items()},
    )


def _fitted(config: AgentConfig, trace: Trace) -> Trace:
    """Without what does not fit the agent: a lone part, or one prompt for several components."""
    if not config.components:
        return trace.but(parts=[]) if len(trace.parts) == 1 else trace
    is_one = trace.prompt and "" in parted(trace.prompt)
    return trace.but(prompt=None, prompt_version=UNKNOWN) if is_one else trace


def _prompt_version(span: Span) -> str:
    with suppress(*MISSHAPEN):  # reported when its trace is assembled
        if prompt := read(span).prompt:
            return version_of(prompt)
    return ""
