"""Runs the graders on a trace before it is redacted, and keeps their results with it."""

from contextlib import suppress
from functools import partial

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline._util.progress import in_order
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge import coded
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.sdk.redaction.redactor import Found, Redactor

THREADS = 16


def checked_first(agent: Agent, redactor: Redactor, trace: Trace) -> Trace:
    """Redacts the trace, and adds what the graders found before that."""
    found: Found = {}
    redacted = redactor.record(trace, found)
    if not found:
        return redacted
    raw = redactor.sealed(redactor.restored(trace))  # the recorder may have redacted some of it
    return redacted.but(checked=_checked(agent, redactor, raw, redacted, found))


def all_checked_first(agent: Agent, redactor: Redactor, traces: list[Trace]) -> list[Trace]:
    check = partial(checked_first, agent, redactor)
    if not any(grader.is_slow for grader in agent.rubric.graders):
        return list(map(check, traces))
    for trace in traces:  # naming a subject may write to the store, so it is done in order
        redactor.subject(trace.subject)
    return in_order(check, traces, "Grading before redaction", THREADS)


def rerun_checked_first(agent: Agent, redactor: Redactor, ran: Ran, asked: Trace | None) -> Ran:
    found: Found = {}
    redacted = redactor.record(ran, found)
    if found and asked:
        raw, after = ran.on(asked), redacted.on(asked)
        redacted = redacted.but(checked=_checked(agent, redactor, raw, after, found))
    return agent.with_components(redacted)


def _checked(
    agent: Agent, redactor: Redactor, raw: Trace, redacted: Trace, found: Found
) -> coded.Checked:
    raw, redacted = (agent.with_components(each) for each in (raw, redacted))
    raw = coded.filled(raw, found)  # it may hold the stand-in of a value that it also spells out
    checked: coded.Checked = {}
    for dimension in agent.rubric.dimensions:
        if dimension.is_coded and dimension.applies(raw) and dimension.has_run(raw):
            with suppress(RsiError):  # a grader that cannot start is reported when it scores
                checked |= coded.before_redaction(dimension, raw, redacted, found, redactor.text)
    return checked
