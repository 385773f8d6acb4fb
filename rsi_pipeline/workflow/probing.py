"""Makes one real call of each role's kind, for `rsi check`."""

import uuid
from collections.abc import Callable
from functools import partial

from rsi_pipeline.config import Role
from rsi_pipeline.diagnose import causes
from rsi_pipeline.errors import BadReply, CallFailed, ModelDown
from rsi_pipeline.judge.evidence import evidence_for
from rsi_pipeline.judge.voting import FAILED
from rsi_pipeline.models.gateway import GREETING
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.optimize.rules import WriteRule
from rsi_pipeline.records import Cost, Trace
from rsi_pipeline.text import shorten
from rsi_pipeline.workflow.session import Session

TRIES = 3  # one trace may be filtered, and a small model's reply may be out of form
SHOWN = 4000  # characters
MISTAKE = "The answer may leave out something that was asked for."
MADE_UP_PROMPT = "Answer the questions of a shop's customers."
MADE_UP = Trace(id="check", subject="check", input="When do you open?", output="At nine.")


def probe(session: Session, traces: list[Trace], has_rerun: bool) -> dict[Role, Cost]:
    """What each cost. None of `traces` may be held out. Raises ModelDown for one that fails."""
    calls: dict[Role, Callable[[Session, Trace, str], None]] = {"l2": _diagnose, "proposer": _write}
    if not session.agent.rubric.is_coded:
        calls = {"l1": _judge, **calls}
    # The user's own agent may never call `models.agent`. If it does, its proof reaches that.
    if not (has_rerun or session.config.runner.is_own_agent):
        calls = {"agent": _answer, **calls}
    rows = [*traces[: TRIES - 1], *[MADE_UP] * TRIES][:TRIES]
    return {role: _try(session, role, partial(call, session), rows) for role, call in calls.items()}


def _try(
    session: Session, role: Role, call: Callable[[Trace, str], None], rows: list[Trace]
) -> Cost:
    work = session.ledger.work = f"check {role}"
    for trace in rows:
        try:
            call(trace, uuid.uuid4().hex)
            return session.ledger.spent(work)
        except (CallFailed, BadReply) as error:
            cause = str(error)
    raise ModelDown(
        f"The model {session.config.models.of(role).name} cannot be used: {cause}. "
        f"Check models.{role} in agent.yaml."
    )


def _answer(session: Session, _: Trace, scope: str) -> None:
    if not (reply := session.gateway.complete("agent", GREETING, scope=scope)).text.strip():
        raise BadReply(f"the reply was {'cut off' if reply.cut_off else 'empty'}")


def _judge(session: Session, trace: Trace, scope: str) -> None:
    dimension = next(each for each in session.agent.rubric.dimensions if not each.is_coded)
    evidence = evidence_for(dimension, trace, SHOWN)
    level, note = session.judge.voting.vote("l1", dimension, evidence, 0, scope)
    if level is None:
        raise BadReply(note.removeprefix(FAILED).rstrip("."))


def _diagnose(session: Session, trace: Trace, scope: str) -> None:
    dimension = session.agent.rubric.dimensions[0]
    inputs = evidence_for(dimension, trace, SHOWN).fields | {"finding": MISTAKE}
    inputs |= {"agent_prompt": shorten(session.baseline, SHOWN), "rule": dimension.description}
    ask(session.gateway, "l2", causes.task_for(("prompt", "model"), ()), inputs, scope=scope)


def _write(session: Session, trace: Trace, scope: str) -> None:
    failure = evidence_for(session.agent.rubric.dimensions[0], trace, SHOWN).fields
    # With no real issue to answer, a small model may recite a long prompt until it is cut off.
    prompt = MADE_UP_PROMPT if trace is MADE_UP else shorten(session.baseline, SHOWN)
    inputs = {"prompt": prompt, "mistake": MISTAKE, "failures": [failure]}
    ask(session.gateway, "proposer", WriteRule, inputs, scope=scope)
