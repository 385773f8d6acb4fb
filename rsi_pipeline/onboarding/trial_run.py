"""Tries the runner, for `rsi check`."""

from dataclasses import dataclass, field

from rsi_pipeline._util.text import one_line
from rsi_pipeline.config import AgentConfig
from rsi_pipeline.core.records import Trace
from rsi_pipeline.loop.judge.parts import may_run
from rsi_pipeline.loop.validate.reruns import unrunnable
from rsi_pipeline.runners.program import Program
from rsi_pipeline.runners.proof import prove
from rsi_pipeline.runners.rollout import roll_out
from rsi_pipeline.store import Store

MOST_TRACES = 24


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
        return Tried([], rerun=_prompt_alone(store, program, traces))
    if not traces:
        return Tried(["The runner was not tried: there is no train or dev trace to try it on."])
    names, baseline, own = list(config.prompts), program.baseline, program.own_agent
    size = MOST_TRACES if config.components else 2
    proofs = prove(own, baseline, {n: [t for t in traces if may_run(n, t)][:size] for n in names})
    warnings = [
        f"The component {name} ran on none of the traces tried, so its prompt is unproven."
        for name in names
        if name not in proofs
    ]
    rerun = roll_out(own, baseline, traces[0], "check")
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


def _prompt_alone(store: Store, program: Program, traces: list[Trace]) -> Trace | None:
    """None if it gives no answer. Then a plainer call shows whether the model does."""
    for trace in traces[:1]:
        rerun = roll_out(program.runner, program.baseline, trace, f"check {store.ledger.run}")
        return rerun if rerun and not rerun.error else None
    return None
