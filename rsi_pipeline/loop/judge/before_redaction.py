"""Runs the graders in code on a trace before it is redacted."""

from contextlib import suppress

from rsi_pipeline._util.errors import RsiError
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.config.components import with_components
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge import coded
from rsi_pipeline.runners.rollout import Ran
from rsi_pipeline.sdk.redaction.redactor import Found, Redactor


def checked_first(agent: Agent, redactor: Redactor, trace: Trace) -> Trace:
    """The trace, redacted, with what the checks in code made of it before."""
    found: Found = {}
    redacted = redactor.record(trace, found)
    if not found:
        return redacted
    raw = redactor.sealed(redactor.restored(trace))  # the recorder may have been there first
    return redacted.but(checked=_checked(agent, raw, redacted, found))


def rerun_checked_first(agent: Agent, redactor: Redactor, ran: Ran, asked: Trace | None) -> Ran:
    found: Found = {}
    redacted = redactor.record(ran, found)
    if found and asked:
        raw, after = asked.but(**dict(ran)), asked.but(**dict(redacted))
        redacted = redacted.but(checked=_checked(agent, raw, after, found))
    return with_components(agent.config.components, redacted)


def _checked(agent: Agent, raw: Trace, redacted: Trace, found: Found) -> coded.Checked:
    both = (with_components(agent.config.components, trace) for trace in (raw, redacted))
    with suppress(RsiError):  # a validator that cannot start is reported when it scores
        return coded.before_redaction(agent.rubric, next(both), next(both), found)
    return {}
