"""Takes back an edit under which quality fell, unless harder traffic is the cause."""

from statistics import fmean

from rsi_pipeline._util.text import count, digest
from rsi_pipeline.config.agent import Agent
from rsi_pipeline.core.edits import without_edits
from rsi_pipeline.core.records import Candidate, Change, FollowUp, Round, Trial, Verdict
from rsi_pipeline.loop.budget import Plan
from rsi_pipeline.loop.follow.edits import is_latest_change
from rsi_pipeline.loop.judge.judge import Judge
from rsi_pipeline.loop.validate import fidelity
from rsi_pipeline.loop.validate.heldout import MOST_TURNS
from rsi_pipeline.loop.validate.lineup import line_up
from rsi_pipeline.loop.validate.pairs import Pairing, scope_of
from rsi_pipeline.loop.validate.production import Production
from rsi_pipeline.loop.validate.reruns import SECOND_LOOK, unrunnable
from rsi_pipeline.loop.validate.retire import setup_of
from rsi_pipeline.loop.validate.trial import pool_of
from rsi_pipeline.loop.validate.verdicts import FEWEST_RECENT, gain_of
from rsi_pipeline.runners.program import Program
from rsi_pipeline.store import Store


def weigh_revert(
    agent: Agent, store: Store, judge: Judge, program: Program, plan: Plan, edits: list[FollowUp]
) -> Round | None:
    setup = setup_of(agent, judge, program)
    if not (revert := _revert(store, program, edits, setup)):
        return None
    store.rounds.save_trial(revert := _unless_refuted(agent, store, judge, program, plan, revert))
    why = "Quality fell after an earlier edit, so this round weighs taking that edit back."
    return Round(id=revert.candidate.round, reason=why, candidate_id=revert.candidate.id)


def _unless_refuted(
    agent: Agent, store: Store, judge: Judge, program: Program, plan: Plan, revert: Trial
) -> Trial:
    """Production proved the fall, so only reruns that match production can reject the revert."""
    pool, rubric = pool_of(store, None, program.reruns), agent.rubric
    cards = line_up(revert, rubric, pool, (), SECOND_LOOK).main.cards
    production = Production(agent, store, program, judge)
    traces = [trace for trace in pool.read(cards) if production.may_be_todays(trace)]
    if len(traces) < FEWEST_RECENT or unrunnable(agent.config, program, traces):
        return revert
    store.ledger.work, pairs = scope_of(revert.candidate), []
    with plan.share("gate"):
        changed = program.runner_with(revert.candidate.rewordings)
        pairs = Pairing(program.runner, judge, revert.candidate, changed, pool.reruns).sampled(
            traces, production.for_pair, MOST_TURNS if rubric.is_coded else 1
        )
    matches = fidelity.matches_in(pairs)
    gains = [gain for pair in pairs if (gain := gain_of(pair, rubric.names())) is not None]
    if len(gains) < FEWEST_RECENT or fidelity.mismatch(matches) or fmean(gains) > 0:
        return revert
    return revert.rejected(
        f"Quality fell in production, but on {count(len(gains), 'held-out subject')} of the new "
        "traffic the prompt does no better without the edit, so the edit is not the cause.",
        gain=None,
        dimensions={},
    )


def _revert(store: Store, program: Program, edits: list[FollowUp], setup: str) -> Trial | None:
    """Takes back the newest edit under which quality fell. Each edit is offered once."""
    baseline = program.baseline
    offered = {
        trial.candidate.reverts
        for trial in store.rounds.trials()
        if not (trial.proposal and trial.proposal.state == "stale")
    }
    for edit in reversed(edits):
        trial = store.rounds.trial(edit.candidate_id)
        if not (edit.fell and edit.quality and trial):
            continue
        merged = trial.candidate
        # A line that a reviewer reworded cannot be found, but the whole prompt can be put back.
        untouched = is_latest_change(store, trial)
        prompt = without_edits(baseline, merged) or (merged.baseline if untouched else None)
        today = program.filed_descriptions if merged.rewordings else {}
        stand = (p in today and (untouched or today[p] == new) for p, _, new in merged.rewordings)
        if merged.id in offered or not prompt or not all(stand):
            continue
        rules = [
            rule.but(text=rule.replaces, replaces=today.get(rule.describes, rule.text), weakens="")
            for rule in reversed(merged.rules)
        ]
        name = digest(store.name, "revert", merged.id, baseline, length=12)
        candidate = Candidate(
            id=name,
            round=f"with {name}",
            baseline=baseline,
            prompt=prompt,
            rules=rules,
            reverts=merged.id,
            setup=setup,
        )
        verdict = Verdict(
            status="accepted",
            reason=f"In production, {', '.join(edit.fell)} fell after edit {merged.id} was merged.",
            pairs_used=edit.quality.pairs,
            gain=_reversed(edit.quality),
            dimensions={name: _reversed(change) for name, change in edit.dimensions.items()},
        )
        return Trial(candidate=candidate, verdict=verdict)
    return None


def _reversed(change: Change) -> Change:
    return change.but(before=change.after, after=change.before, low=-change.high, high=-change.low)
