"""Tries the runner, and makes one real call of each role's kind, for `rsi check`."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from rsi_pipeline._util.errors import BadReply, CallFailed, ModelDown
from rsi_pipeline._util.text import one_line, shorten
from rsi_pipeline.config import AgentConfig, Role
from rsi_pipeline.core.records import Cost, Trace
from rsi_pipeline.loop.diagnose import causes
from rsi_pipeline.loop.judge.evidence import evidence_for
from rsi_pipeline.loop.judge.graders import base
from rsi_pipeline.loop.judge.graders.python import Python
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.judge.votes import FAILED
from rsi_pipeline.loop.optimize.edits.rules import WriteRule
from rsi_pipeline.loop.validate.reruns import one_of_each, unrunnable
from rsi_pipeline.models.gateway import GREETING, Gateway
from rsi_pipeline.models.tasks import ask
from rsi_pipeline.onboarding.draft_setup import model_in
from rsi_pipeline.runners.conversation import first_message
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.proof import prove
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.store import Store

TRIES = 3  # one trace may be filtered, and a small model's reply may be out of form
MOST_TRACES = 24  # that the runner is tried on, for each component
SHOWN = 4000  # characters
MISTAKE = "The answer may leave out something that was asked for."
MADE_UP_PROMPT = "Answer the questions of a shop's customers."
MADE_UP = Trace(id="check", subject="check", input="When do you open?", output="At nine.")
Call = Callable[[Trace, str], None]  # takes a trace and a cache scope


@dataclass(frozen=True)
class Tried:
    warnings: list[str]
    proofs: dict[str, str] = field(default_factory=dict)
    rerun: Trace | None = None
    can_run: bool = True


def try_runner(config: AgentConfig, store: Store, program: Program, traces: list[Trace]) -> Tried:
    """None of `traces` may be held out."""
    if why_not := unrunnable(config, program, traces):
        return Tried([f"No round can run. {why_not}"], can_run=False)
    if not config.runner.is_own_agent:
        rows = one_of_each(program.agent.rubric, program, traces[:MOST_TRACES])
        return Tried(_other_models(config, traces), rerun=_prompt_alone(store, program, rows))
    if not traces:
        return Tried(["The runner was not tried: there is no train or dev trace to try it on."])
    first = list(map(first_message, traces))
    names, baseline, own = list(config.prompts), program.baseline, program.own_agent
    size = MOST_TRACES if config.components else 2
    proofs = prove(own, baseline, {n: [t for t in first if t.may_run(n)][:size] for n in names})
    warnings = [
        f"The component {name} ran on none of the traces tried, so its prompt is unproven."
        for name in names
        if name not in proofs
    ]
    rerun = roll_out(program.runner, baseline, traces[0], "check")
    if rerun and rerun.error:
        warnings.append(f"Under today's prompt, the agent fails: {one_line(rerun.error)}")
    elif rerun and rerun.unrecorded:
        calls = ", ".join(rerun.unrecorded)
        warnings.append(f"Under today's prompt, it calls {calls} otherwise than was recorded.")
    elif rerun and traces[0].tool_calls and not rerun.tool_calls:
        warnings.append("A rerun tells of no tool call. Wrap each tool with @rsi_pipeline.tool.")
    elif rerun and config.components and not rerun.parts:
        warnings.append("A rerun tells of no component. Wrap each in rsi_pipeline.part.")
    return Tried(warnings, {name or "prompt": how for name, how in proofs.items()}, rerun)


def _other_models(config: AgentConfig, traces: list[Trace]) -> list[str]:
    logged, ours = model_in(traces), config.models.agent.name
    if not logged or logged.rpartition("/")[2].startswith(ours.rpartition("/")[2]):
        return []
    return [f"The logs name the model {logged}, and reruns go to {ours}. Check models.agent."]


def _prompt_alone(store: Store, program: Program, traces: list[Trace]) -> Trace | None:
    """Reruns one trace. If that gives no answer, `probe` tries the model with a plainer call."""
    scope = f"check {store.ledger.run}"
    rerun = roll_out(program.runner, program.baseline, traces[0], scope) if traces else None
    return rerun if rerun and not rerun.error else None


def probe(
    config: AgentConfig, store: Store, judge: Judge, baseline: str, traces: list[Trace], ran: bool
) -> dict[Role, Cost]:
    """Gives each role's cost, or raises ModelDown. None of `traces` may be held out.

    `ran` says that a rerun has reached the agent's model already.
    """
    calls: dict[Role, Call] = {}
    # The user's own agent may never call `models.agent`. If it does, its proof reaches that.
    if not (ran or config.runner.is_own_agent):
        calls["agent"] = partial(_answer, judge.gateway)
    if not judge.rubric.is_coded:
        calls["l1"] = partial(_judge, judge)
    calls["l2"] = partial(_diagnose, judge, baseline)
    calls["proposer"] = partial(_write, judge, baseline)
    rows = [*traces[: TRIES - 1], *[MADE_UP] * TRIES][:TRIES]
    return {role: _try(config, store, role, call, rows) for role, call in calls.items()}


def try_graders(judge: Judge, traces: list[Trace]) -> list[str]:
    """A warning for each of the user's graders that fails on one of the first few traces."""
    warnings = []
    for dimension in judge.rubric.dimensions:
        if isinstance(dimension.grader, Python):
            due = [trace for trace in traces if dimension.applies(trace)][:TRIES]
            notes = [judge.score(trace, dimension).note for trace in due]
            if failed := [note for note in notes if note.startswith(base.FAILED)]:
                share = f"{len(failed)} of {len(due)} traces that were tried"
                warnings.append(f"{dimension.name} is unscored on {share}. {failed[0]}")
    return warnings


def _try(config: AgentConfig, store: Store, role: Role, call: Call, rows: list[Trace]) -> Cost:
    work = store.ledger.work = f"check {role}"
    for trace in rows:
        try:
            call(trace, uuid.uuid4().hex)
            return store.ledger.spent(work)
        except (CallFailed, BadReply) as error:
            cause = str(error)
    raise ModelDown(
        f"The model {config.models.of(role).name} cannot be used: {cause}. "
        f"Check models.{role} in agent.yaml."
    )


def _answer(gateway: Gateway, _: Trace, scope: str) -> None:
    if not (reply := gateway.complete("agent", GREETING, scope=scope)).text.strip():
        raise BadReply(f"the reply was {'cut off' if reply.cut_off else 'empty'}")


def _judge(judge: Judge, trace: Trace, scope: str) -> None:
    dimension = next(each for each in judge.rubric.dimensions if not each.is_coded)
    evidence = evidence_for(dimension, trace, SHOWN)
    level, note, _ = judge.voting.vote("l1", dimension, evidence, 0, scope)
    if level is None:
        raise BadReply(note.removeprefix(FAILED).rstrip("."))


def _diagnose(judge: Judge, baseline: str, trace: Trace, scope: str) -> None:
    dimension = judge.rubric.dimensions[0]
    inputs = evidence_for(dimension, trace, SHOWN).fields | {"finding": MISTAKE}
    inputs |= {"agent_prompt": shorten(baseline, SHOWN), "rule": dimension.description}
    ask(judge.gateway, "l2", causes.task_for(("prompt", "model"), ()), inputs, scope=scope)


def _write(judge: Judge, baseline: str, trace: Trace, scope: str) -> None:
    failure = evidence_for(judge.rubric.dimensions[0], trace, SHOWN).fields
    # With no real issue to answer, a small model may recite a long prompt until it is cut off.
    prompt = MADE_UP_PROMPT if trace is MADE_UP else shorten(baseline, SHOWN)
    inputs = {"prompt": prompt, "mistake": MISTAKE, "failures": [failure]}
    ask(judge.gateway, "proposer", WriteRule, inputs, scope=scope)
